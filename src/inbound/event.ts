import { fromJson, type MessageInitShape } from "@bufbuild/protobuf";
import type { AccountSettings } from "../config/account.js";
import { ObjectRefSchema } from "../gen/talon/data/data_pb.js";
import {
  type ConnectorMessageEventSchema,
  ConnectorMessageEventKind as Kind,
} from "../gen/talon/external/connectors_pb.js";
import { eventId } from "../talon/event-id.js";
import type { Registration } from "../talon/registration.js";
import { withAge } from "./describe.js";
import type { TurnRow } from "./turn.js";

interface Destination {
  settings: AccountSettings;
  registration: Registration;
  thread: string | undefined;
}

export function eventIdOf({ key, progress: turn }: TurnRow, settings: AccountSettings): string {
  return eventId(turn.accountId ?? settings.id, key, turn.phase.generation);
}

export function eventOf(
  row: TurnRow,
  { settings, registration, thread }: Destination,
): MessageInitShape<typeof ConnectorMessageEventSchema> {
  const [{ change }, turn] = [row.body, row.progress];
  const { chat, sender } = change;
  const revises = settings.edits === "events" && (change.kind === "edit" || change.kind === "unsend");
  const displayName = chat.name || (chat.type === "dm" && turn.senderName);
  return {
    eventId: eventIdOf(row, settings),
    eventKind: revises ? (change.kind === "edit" ? Kind.UPDATED : Kind.DELETED) : Kind.CREATED,
    registrationId: registration.registrationId,
    connectorClass: registration.connectorClass,
    matchFields: {
      ...chat.matchFields,
      accountId: settings.id,
      chatGuid: chat.guid,
      conversationType: chat.type,
      sender,
    },
    externalConversationId: chat.id,
    externalThreadId: thread,
    externalMessageId: "target" in change ? change.target : change.id,
    conversationType: chat.type,
    sender: { externalId: sender, address: sender, displayName: turn.senderName, kind: "user" },
    text: withAge(turn.text, change.at).toWellFormed(),
    attachments: turn.attachments.map((object) => fromJson(ObjectRefSchema, object)),
    eventTimeMs: BigInt(change.at),
    labels: displayName ? { conversationDisplayName: displayName } : {},
  };
}
