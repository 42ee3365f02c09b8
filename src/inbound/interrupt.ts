/** The part of `/stop` and `/new` that is in Talon. The command heads its chat's queue, so later texts wait for it. */

import type { AccountContext } from "../accounts/context.js";
import { type Conversation, conversationOf, rulesOf } from "../conversations/conversation.js";
import { chatsIn } from "../conversations/joining.js";
import { changeMode, LONGEST_TURN_MS } from "../conversations/modes.js";
import { sendNotice } from "../conversations/notices.js";
import { enqueue, FORGOTTEN } from "../conversations/outbox.js";
import { sessionsMadeFor } from "../conversations/sessions.js";
import { SessionService } from "../gen/talon/v1/sessions_pb.js";
import { updateMessage } from "../store/messages.js";
import { contextIn } from "../store/queues.js";
import { forgetSessions, sessionsIn } from "../store/sessions.js";
import type { Next } from "../support/lanes.js";
import { SECOND } from "../support/time.js";
import { TalonError } from "../talon/failure.js";
import type { TalonLink } from "../talon/link.js";
import { deleteSession, requestFor } from "../talon/sessions.js";
import { readTranscript } from "../talon/transcript.js";
import type { Confirmer } from "./confirm.js";
import type { InboxRow } from "./turn.js";

const CALL_TIMEOUT_MS = 10 * SECOND;
const FORGOTTEN_KEPT = 5;

export class Interrupter {
  constructor(
    private readonly context: AccountContext,
    private readonly confirmer: Confirmer,
  ) {}

  async step(link: TalonLink, row: InboxRow): Promise<Next> {
    const conversation = conversationOf(this.context, row);
    try {
      return await (row.body.command === "new"
        ? this.startAfresh(link, row, conversation)
        : this.stop(link, row, conversation));
    } catch (error) {
      if (!(error instanceof TalonError)) throw error;
      if (!error.isPassing && !error.isOutage)
        return this.finish(
          row,
          conversation,
          { reason: "command_failed", detail: error.message },
          "That did not work. Please try again.",
        );
      this.context.health.setTalon(error.problem);
      return "outage";
    }
  }

  /** Talon cuts only an answer that is streaming, and delivers the part so far. So this goes on until the turn is over. */
  private async stop(link: TalonLink, row: InboxRow, conversation: Conversation): Promise<Next> {
    const { binding, sql, timings, write } = this.context;
    const [session] = await sessionsIn(sql, binding.id, await chatsIn(sql, conversation));
    if (!session || session.continuity === "pinned") return this.finish(row, conversation);
    await write((tx) => changeMode(tx, conversation, { stoppingUntil: Date.now() + LONGEST_TURN_MS }));
    if (await this.confirmer.isBusy(link, session, { chat: row.chat, since: row.createdAt })) {
      await link.call(SessionService.method.stopGeneration, requestFor(session), CALL_TIMEOUT_MS);
      return { waitMs: 2 * timings.retryBaseMs };
    }
    // Its post may still be on the way, and will be a repeat of this.
    const { entries } = await readTranscript(link, session, () => true);
    await write(async (tx) => {
      for (const { id: key, createdAt, reply } of entries)
        if (reply?.finished && !reply.withheld && createdAt / 1000 > session.writtenAt - LONGEST_TURN_MS)
          await enqueue(tx, conversation, "agent", { key, text: reply.text });
    });
    return this.finish(row, conversation);
  }

  private async startAfresh(link: TalonLink, row: InboxRow, conversation: Conversation): Promise<Next> {
    const { binding, sql, write } = this.context;
    const chats = await chatsIn(sql, conversation);
    const sessions = await sessionsMadeFor(sql, link, this.context, (chat) => chats.includes(chat));
    await write(async (tx) => {
      const earlier = (await rulesOf(tx, conversation)).forgotten?.split(" ") ?? [];
      const forgotten = [...new Set([...sessions.map(({ id }) => id), ...earlier])].slice(0, FORGOTTEN_KEPT).join(" ");
      await changeMode(tx, conversation, { forgotten, forgottenAt: row.createdAt });
      await forgetSessions(tx, binding.id, chats);
      for (const chat of chats)
        for (const line of await contextIn(tx, { binding: binding.id, direction: "in", chat }))
          if (line.id < row.id) await updateMessage(tx, line, { state: "skipped", ...FORGOTTEN });
    });
    for (const session of sessions) await deleteSession(link, session);
    return this.finish(row, conversation, undefined, "Done. We are starting afresh.");
  }

  private async finish(
    row: InboxRow,
    conversation: Conversation,
    cause: { reason: string; detail?: string } = { reason: "command" },
    text?: string,
  ): Promise<Next> {
    await this.context.write(async (tx) => {
      await updateMessage(tx, row, { state: "skipped", ...cause });
      await changeMode(tx, conversation, { stoppingUntil: 0 });
      if (text) await sendNotice(tx, conversation, { key: row.key, text });
    });
    this.context.wake("out", row.chat);
    return "more";
  }
}
