import { GO, type Rule } from "./facts.js";

/** Apple blocks a line that starts too many conversations. */
export const newChats: Rule = ({ mayStartChatAt: until = 0, now }) =>
  until > now ? { hold: "new_chats_per_day", until } : GO;
