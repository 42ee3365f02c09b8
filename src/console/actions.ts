/** The actions that several pages offer. */

import type { Chat } from "../gen/talon_imessage/admin/v1/admin_pb.js";
import { admin } from "./api.js";
import type { Action } from "./feedback.js";

export interface Who {
  accountId: string;
  subject: string;
  /** As a person would know them. */
  title: string;
  /** What was decided before. */
  decision?: string;
}

export function forgetting({ accountId, subject, title }: Who): Action {
  return { run: () => admin.forgetDecision({ accountId, subject }), done: `Undid the decision on ${title}.` };
}

export function allowing(who: Who): Action {
  const { accountId, subject, title } = who;
  return {
    run: () => admin.decideSender({ accountId, subject, allow: true }),
    done: `Allowed ${title}.`,
    undo: forgetting(who),
  };
}

export function blocking(who: Who): Action {
  const { accountId, subject, title, decision } = who;
  return {
    ask: {
      title: `Block ${title}?`,
      detail:
        "You can unblock them under People. But their waiting texts, unsent replies and reminders are discarded for good.",
      verb: "Block",
    },
    run: () => admin.decideSender({ accountId, subject, allow: false }),
    done: `Blocked ${title}.`,
    undo: decision === "allowed" ? { ...allowing(who), undo: undefined } : forgetting(who),
  };
}

export function settingMode({ accountId, id }: Chat, mode: string, answer = false): Action {
  return { run: () => admin.setChatMode({ accountId, chat: id, mode, answer }) };
}

export function pausing({ accountId, id }: Chat, paused: boolean): Action {
  return { run: () => admin.pauseChat({ accountId, chat: id, paused }) };
}

export function approving(id: string, text = ""): Action {
  return { run: () => admin.decideDraft({ id, approve: true, text }) };
}

export function discarding(id: string): Action {
  return {
    ask: { title: "Discard this draft?", detail: "It is never sent, and the agent is told so.", verb: "Discard" },
    run: () => admin.decideDraft({ id, approve: false }),
  };
}

export function retrying(id: string): Action {
  return { run: () => admin.retryMessages({ ids: [id] }), done: `Message ${id} is queued again.` };
}

export function dropping(id: string): Action {
  return {
    ask: { title: `Drop message ${id}?`, detail: "It can never be retried after that.", verb: "Drop" },
    run: () => admin.dropMessages({ ids: [id], state: "dead" }),
    done: `Dropped message ${id}.`,
  };
}
