/** The core keeps a chat's id as it is, and asks the account's plugin what it means. */

import type { AccountSettings } from "../config/account.js";
import { normaliseAddress, parseAddress } from "../provider/address.js";
import type { Chat, ChatIdentity } from "../provider/changes.js";
import { parseAppleChatId } from "../provider/imessage.js";
import type { Subject } from "../store/ids.js";

export function identityOf({ plugin, region }: AccountSettings, id: string): ChatIdentity & { isOpaque?: boolean } {
  const parsed = (plugin.parseChatId ?? parseAppleChatId)(id);
  if (parsed) return parsed.type === "dm" ? { ...parsed, subject: normaliseAddress(parsed.subject, region) } : parsed;
  const address = parseAddress(id, region);
  return { key: address ?? id, type: "dm", subject: address ?? id, isOpaque: !address };
}

/** Who must be allowed for a message to get in: the sender of a DM, or a group as a whole. */
export function subjectOf(settings: AccountSettings, { chat, sender }: { chat: Chat; sender: string }): Subject {
  return chat.type === "group" ? identityOf(settings, chat.guid).subject : sender;
}

/** All of the addresses that `people` lists for someone. */
export function addressesOf({ personAt }: AccountSettings, subject: Subject): Subject[] {
  return personAt.get(subject)?.addresses ?? [subject];
}

/** The addresses that are one conversation with this one. */
export function joinedSubjects(settings: AccountSettings, subject: Subject): Subject[] {
  return settings.joinDms ? addressesOf(settings, subject) : [subject];
}
