import { ResourceService } from "../gen/talon/v1/resources_pb.js";
import { SessionService } from "../gen/talon/v1/sessions_pb.js";
import { MINUTE, SECOND, sleep } from "../support/time.js";
import type { TalonLink } from "./link.js";
import { type Agent, LABEL, type SessionRef } from "./transcript.js";

export interface SessionOrigin extends SessionRef {
  /** The event that created it. */
  firstEvent: string | undefined;
  replyMode: string;
}

type ByChat = Map<string, SessionOrigin[]>;

const LIST_TIMEOUT_MS = 10 * SECOND;
/** The rest after a listing, for each Session in it. So the work grows with time, and not with chats times Sessions. */
const REST_MS_PER_SESSION = 1;
const LONGEST_REST_MS = 10 * SECOND;

/** Talon lists an agent's Sessions only all at once, so one listing serves everyone who asks. */
class Listing {
  latest: ByChat | undefined;
  private next: Promise<ByChat> | undefined;
  private rested: Promise<unknown> = Promise.resolve();
  private expiry: NodeJS.Timeout | undefined;

  constructor(
    private readonly link: TalonLink,
    private readonly agent: Agent,
  ) {}

  /** A listing that begins after this call. */
  fresh(): Promise<ByChat> {
    this.next ??= this.rested.then(() => {
      this.next = undefined;
      const listing = this.list();
      const restMs = ({ size }: ByChat): number => Math.min(size * REST_MS_PER_SESSION, LONGEST_REST_MS);
      this.rested = listing.then((byChat) => sleep(restMs(byChat))).catch(() => {});
      return listing;
    });
    return this.next;
  }

  private async list(): Promise<ByChat> {
    const { namespace, agent } = this.agent;
    const { sessions } = await this.link.call(SessionService.method.list, { ns: namespace, agent }, LIST_TIMEOUT_MS);
    const byChat: ByChat = new Map();
    for (const { sessionId: id, labels } of sessions.sort((a, b) => Number(b.updatedAt - a.updatedAt))) {
      const chat = labels[`${LABEL}external-conversation`];
      if (chat === undefined || `${LABEL}channel-trigger` in labels) continue;
      const origin = {
        firstEvent: labels[`${LABEL}connector-event`],
        replyMode: labels[`${LABEL}connector-reply-mode`] ?? "",
      };
      const ofChat = byChat.get(chat) ?? [];
      ofChat.push({ namespace, agent, id, ...origin });
      byChat.set(chat, ofChat);
    }
    this.latest = byChat;
    clearTimeout(this.expiry);
    this.expiry = setTimeout(() => {
      this.latest = undefined;
    }, MINUTE).unref();
    return byChat;
  }
}

const listings = new WeakMap<TalonLink, Map<string, Listing>>();

function listingOf(link: TalonLink, { namespace, agent }: Agent): Listing {
  const ofLink = listings.get(link) ?? new Map<string, Listing>();
  const key = `${namespace}/${agent}`;
  const listing = ofLink.get(key) ?? new Listing(link, { namespace, agent });
  listings.set(link, ofLink.set(key, listing));
  return listing;
}

export function sessionsByChat(link: TalonLink, agent: Agent): Promise<ByChat> {
  return listingOf(link, agent).fresh();
}

/** An agent's Sessions that Talon made for this conversation, newest first. A Channel's private ones are left out. */
export async function sessionsOfChat(link: TalonLink, agent: Agent, chat: string): Promise<SessionOrigin[]> {
  return (await sessionsByChat(link, agent)).get(chat) ?? [];
}

/** Undefined unless Talon made this Session for this conversation. That never changes, so an old listing may say so. */
export async function originOf(link: TalonLink, session: SessionRef, chat: string): Promise<SessionOrigin | undefined> {
  const isIt = ({ id }: SessionRef): boolean => id === session.id;
  return (
    listingOf(link, session).latest?.get(chat)?.find(isIt) ?? (await sessionsOfChat(link, session, chat)).find(isIt)
  );
}

export async function connectorAgents(link: TalonLink): Promise<Agent[]> {
  const { namespace } = link.registration;
  const { resources } = await link.call(
    ResourceService.method.list,
    { ns: namespace, kind: "Connector" },
    LIST_TIMEOUT_MS,
  );
  return resources.flatMap(({ spec }) => {
    const agent = spec?.kind.case === "connector" ? spec.kind.value.consumer?.session?.agent : undefined;
    return agent ? { namespace: agent.namespace || namespace, agent: agent.name } : [];
  });
}

export function requestFor({ id, agent, namespace }: SessionRef): { sessionId: string; agent: string; ns: string } {
  return { sessionId: id, agent, ns: namespace };
}

/** It works during a turn too, and the conversation's next event makes a new one. */
export async function deleteSession(link: TalonLink, session: SessionRef): Promise<void> {
  await link.call(SessionService.method.delete, requestFor(session), LIST_TIMEOUT_MS);
}
