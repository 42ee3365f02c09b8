import { fromJson, type MessageInitShape } from "@bufbuild/protobuf";
import type { AccountSettings } from "../config/account.js";
import { ObjectRefSchema } from "../gen/talon/data/data_pb.js";
import {
  type ConnectorMessageEventSchema,
  ConnectorMessageEventKind as Kind,
} from "../gen/talon/external/connectors_pb.js";
import { localTime, timeZoneOf } from "../policy/local-time.js";
import { describeDuration, MINUTE } from "../support/time.js";
import { eventId } from "../talon/event-id.js";
import type { Registration } from "../talon/registration.js";
import { note, person, quoted } from "../text/notes.js";
import type { TurnRow } from "./turn.js";

const LATE_MS = 15 * MINUTE;

interface Destination {
  settings: AccountSettings;
  registration: Registration;
  thread: string | undefined;
}

export function eventIdOf({ key, progress: turn }: TurnRow): string {
  return eventId(turn.accountId, key, turn.phase.generation);
}

export function eventOf(
  row: TurnRow,
  { settings, registration, thread }: Destination,
): MessageInitShape<typeof ConnectorMessageEventSchema> {
  const { change } = row.body;
  const turn = row.progress;
  const { chat, sender } = change;
  const routed = turn.joinedTo ?? change;
  const revises = settings.edits === "events" && (change.kind === "edit" || change.kind === "unsend");
  const displayName = chat.name || (chat.type === "dm" && turn.senderName);
  return {
    eventId: eventIdOf(row),
    eventKind: revises ? (change.kind === "edit" ? Kind.UPDATED : Kind.DELETED) : Kind.CREATED,
    registrationId: registration.registrationId,
    connectorClass: registration.connectorClass,
    matchFields: {
      ...routed.chat.matchFields,
      accountId: settings.id,
      chatGuid: routed.chat.guid,
      conversationType: chat.type,
      sender: routed.sender,
    },
    externalConversationId: routed.chat.id,
    externalThreadId: thread,
    externalMessageId: "target" in change ? change.target : change.id,
    conversationType: chat.type,
    sender: { externalId: sender, address: sender, displayName: turn.senderName, kind: "user" },
    text: [...timeNotes(row, settings), turn.text].join("\n").toWellFormed(),
    attachments: turn.attachments.map((object) => fromJson(ObjectRefSchema, object)),
    eventTimeMs: BigInt(change.at),
    labels: displayName ? { conversationDisplayName: displayName } : {},
  };
}

/** Added when the call is made, not when the turn is fixed: an outage can come between the two. */
function timeNotes(
  { body: { change, byOwner }, progress: turn, subject }: TurnRow,
  settings: AccountSettings,
): string[] {
  const age = Date.now() - change.at;
  const zone = timeZoneOf(settings, change.sender || subject);
  const who = person(change.sender, turn.senderName);
  const place =
    change.chat.type === "group" ? `. In the group${change.chat.name ? ` ${quoted(change.chat.name, 80)}` : ""}` : "";
  const writer = change.sender ? `. ${change.kind === "prompt" || byOwner ? "With" : "Writing"}: ${who}` : "";
  return [
    ...(settings.briefing ? [note("Local time", `: ${localTime(Date.now(), zone)}, ${zone}${place}${writer}`)] : []),
    ...(age > LATE_MS && change.kind !== "prompt" ? [note("Sent", ` ${describeDuration(age)} ago`)] : []),
  ];
}
