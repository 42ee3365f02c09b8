/** A plain value fits any of these, and none of them fits another. */
type Id<Value, Of extends string> = Value & { readonly idOf?: Of };

export type BindingId = Id<number, "binding">;
export type MessageId = Id<number, "message">;
export type EntryId = Id<number, "entry">;
export type ScheduleId = Id<number, "schedule">;
/** Talon's conversation id, or a bare address for which there is no chat yet. */
export type ChatId = Id<string, "chat">;
/** Whom a decision is about: an address, or a group's GUID without its service. */
export type Subject = Id<string, "subject">;
