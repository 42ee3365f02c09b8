/** Only a catch-up moves the cursor: a live event's sequence could skip events that were not replayed yet. */
import type { Message, MessageListPage } from "@photon-ai/advanced-imessage/grpc";
import { type Change, type Page, ProviderError, type PullRequest } from "../../src/provider/index.js";
import type { Client, Line } from "./client.js";
import { isValidationError, problemWith } from "./errors.js";
import { translate, translateMessage } from "./translate.js";

interface Cursor {
  log: string;
  /** Absent when the log is to be replayed from its start. */
  sequence?: number;
  /** Until a replay from the start is complete: events before this time are history. */
  from?: number;
  /** The time of the newest event that was read. */
  at: number;
}

const PAGE = 500;
/** A catch-up has no deadline of its own, and Photon's streams can go mute without closing. */
const DEADLINE = { silenceMs: 20_000, firstSilenceMs: 90_000, totalMs: 120_000 };
/** How far before the last event to read again when a cursor is lost. GUIDs weed out the repeats. */
const BACKFILL_OVERLAP_MS = 10 * 60_000;

export async function pull(client: Client, { line, cursor: stored, since }: PullRequest): Promise<Page> {
  try {
    return await client.call(line, async (open) => {
      const cursor: Cursor = stored ? JSON.parse(stored) : { log: open.log, from: since, at: since };
      const page = cursor.log === open.log ? await catchUp(open, line, cursor) : undefined;
      return page ?? backfill(open, line, Math.max(since, cursor.at - BACKFILL_OVERLAP_MS));
    });
  } catch (error) {
    throw new ProviderError(problemWith(error));
  }
}

/** Undefined when Photon does not know the cursor. */
async function catchUp({ sdk, log }: Line, line: string, cursor: Cursor): Promise<Page | undefined> {
  const stream = sdk.events.catchUp(cursor.sequence);
  const silence = setTimeout(
    () => stream.close(),
    cursor.sequence === undefined ? DEADLINE.firstSilenceMs : DEADLINE.silenceMs,
  );
  const total = setTimeout(() => stream.close(), DEADLINE.totalMs);
  const changes: Change[] = [];
  let { at } = cursor;
  let read = 0;
  try {
    for await (const event of stream) {
      silence.refresh();
      if (event.type === "catchup.complete") {
        if (event.headSequence < (cursor.sequence ?? 0)) return undefined;
        return { changes, cursor: JSON.stringify({ log, sequence: event.headSequence, at } satisfies Cursor) };
      }
      const time = event.occurredAt.getTime();
      at = Math.max(at, Math.min(time, Date.now()));
      const change = time >= (cursor.from ?? 0) ? translate(line, log, event) : undefined;
      if (change) changes.push(change);
      // A replay is in order, so a long one can be stored in pieces. Gaps in the sequence are normal.
      if (++read >= PAGE)
        return { changes, cursor: JSON.stringify({ ...cursor, sequence: event.sequence, at }), more: true };
    }
    throw new ProviderError({ reason: "catch_up_incomplete", detail: "Photon's catch-up stalled or ended early." });
  } catch (error) {
    if (cursor.sequence !== undefined && isValidationError(error)) return undefined;
    throw error;
  } finally {
    clearTimeout(silence);
    clearTimeout(total);
    await stream.close();
  }
}

/** Fills the gap from the message list, then starts the log afresh. Tapbacks and edits that it no longer holds are lost. */
async function backfill({ sdk, log }: Line, line: string, after: number): Promise<Page> {
  const messages: Message[] = [];
  let page: MessageListPage | undefined;
  do {
    page = await sdk.messages.listRecent({
      after: new Date(after),
      isFromMe: false,
      pageSize: 100,
      pageToken: page?.nextPageToken,
    });
    messages.push(...page.messages);
  } while (page.nextPageToken);

  // The list is newest first, and reversing it keeps messages of one instant in order.
  const inOrder = messages.reverse().sort((a, b) => a.dateCreated.getTime() - b.dateCreated.getTime());
  return {
    changes: inOrder.flatMap(
      (message) => translateMessage(line, message.chatGuids[0] ?? `any;-;${message.sender?.address}`, message) ?? [],
    ),
    cursor: JSON.stringify({ log, from: after, at: after } satisfies Cursor),
    more: true,
    notice: {
      reason: "cursor_rejected",
      detail: "Photon no longer knew our place in a line's log. Its messages were backfilled from the list.",
    },
  };
}
