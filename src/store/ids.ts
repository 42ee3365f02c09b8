/** A plain value fits any of these, and none of them fits another. */
type Id<Value, Of extends string> = Value & { readonly idOf?: Of };

export type BindingId = Id<number, "binding">;
export type MessageId = Id<number, "message">;
export type EntryId = Id<number, "entry">;
export type ConversationId = Id<number, "conversation">;
export type TurnId = Id<number, "turn">;
export type ScheduleId = Id<number, "schedule">;
/** A provider's id for a chat, or a bare address for which there is no chat yet. Only its plugin reads it. */
export type ChatId = Id<string, "chat">;
/** Whom a decision is about: an address, or a group's id as its plugin spells it. */
export type Subject = Id<string, "subject">;
