/** Exports, and erases, all that is held on a person. */

import { existsSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import type { Account } from "../accounts/context.js";
import { sessionsMadeFor } from "../conversations/sessions.js";
import { parseAddress } from "../provider/address.js";
import { peerOf, subjectOfChat } from "../provider/imessage.js";
import { chatsWith } from "../store/chats.js";
import type { ChatId } from "../store/ids.js";
import { findLinkedFile, readLinkedFile } from "../store/linked-files.js";
import {
  bindingsOfAccount,
  blankTurnsIn,
  deletePersonalData,
  inPieces,
  type Person,
  type PersonalData,
  personalDataOf,
} from "../store/personal-data.js";
import { listMessages } from "../store/reports.js";
import { decisionOn, rulesFor, saveMark } from "../store/rules.js";
import { type ShownEntry, shownEntries } from "../store/search.js";
import { scrub } from "../store/sqlite.js";
import { isUploadOfOthers, unlistUpload } from "../store/uploads.js";
import { shortHash } from "../support/crypto.js";
import { messageOf, UserError } from "../support/errors.js";
import { limits, MIB } from "../support/limits.js";
import { redact } from "../support/redact.js";
import { deleteFile, readByUri } from "../talon/files.js";
import type { TalonLink } from "../talon/link.js";
import { deleteSession } from "../talon/sessions.js";
import { describeChat } from "./chats.js";
import { describeEntry } from "./entries.js";
import { type Described, describeMessages } from "./messages.js";
import { accountNamed, type Methods } from "./requests.js";
import { describeSchedule } from "./schedules.js";
import { describeSender } from "./senders.js";
import type { AdminServices } from "./services.js";

const isInTalon = (ref: string): boolean => ref.includes("://");

export function peopleMethods({ directory }: AdminServices): Methods<"exportPerson" | "erasePerson"> {
  const { journal, shared } = directory.store;
  const { sql } = journal;

  async function personAt({ binding, settings }: Account, typed: string): Promise<Person> {
    const address = parseAddress(peerOf(typed) || typed, settings.region) ?? /^\s*(\d{3,6})\s*$/.exec(typed)?.[1];
    if (!address)
      throw new UserError("That is not a number with + and its country code, a short code, or an e-mail address.");
    return {
      tenant: binding.tenant,
      bindings: await bindingsOfAccount(sql, binding),
      addresses: settings.personAt.get(address)?.addresses ?? [address],
    };
  }

  function linkOf({ binding }: Account): TalonLink {
    const link = directory.link(binding);
    if (!link) throw new UserError("Talon has not registered");
    return link;
  }

  async function filesOf(
    account: Account,
    { uploads, stored }: PersonalData,
  ): Promise<{ name: string; content?: Buffer; problem?: string }[]> {
    const files = [];
    let room = limits.exportedFileBytes;
    for (const { ref, name } of [...uploads, ...stored.map((token) => ({ ref: token, name: "" }))]) {
      const linked = await findLinkedFile(sql, ref);
      try {
        if (!isInTalon(ref) && !linked) throw new Error("it is no longer kept");
        if (room <= 0)
          throw new Error(
            `one export holds ${limits.exportedFileBytes / MIB} MiB of files. This one is ${isInTalon(ref) ? "at " : "under /files/"}${ref}`,
          );
        const content = await buffer(
          linked ? readLinkedFile(sql, ref) : (await readByUri(linkOf(account), ref)).content,
        );
        room -= content.length;
        files.push({ name: linked?.name ?? name, content });
      } catch (error) {
        files.push({ name: linked?.name ?? name, problem: redact(messageOf(error)) });
      }
    }
    return files;
  }

  /** Counts into `done` as it goes, since it may be cut short. */
  async function eraseInTalon(
    account: Account,
    { tenant, addresses }: Person,
    { dms, uploads }: PersonalData,
    done: { sessions: number; files: number },
  ): Promise<void> {
    const senders = addresses.map(shortHash);
    const isTheirs = (chat: ChatId): boolean => dms.includes(chat) || addresses.includes(subjectOfChat(chat));
    for (const session of await sessionsMadeFor(sql, linkOf(account), account, isTheirs)) {
      await deleteSession(linkOf(account), session);
      done.sessions++;
    }
    for (const ref of new Set(uploads.map((upload) => upload.ref))) {
      if (isInTalon(ref) && !(await isUploadOfOthers(sql, { tenant, ref }, senders)))
        await deleteFile(linkOf(account), ref);
      await journal.write((tx) => unlistUpload(tx, { tenant, ref }, senders));
      done.files++;
    }
  }

  return {
    async exportPerson({ accountId, address }) {
      const account = accountNamed(directory, accountId);
      const { binding, settings } = account;
      const person = await personAt(account, address);
      const traces = await personalDataOf(sql, person);
      const entries: ShownEntry[] = [];
      for (const piece of inPieces(traces.entries.map((id) => ({ id }))))
        entries.push(...(await shownEntries(sql, piece)));
      const messages: Described[] = [];
      for (const ids of inPieces(traces.messages))
        messages.push(
          ...(await describeMessages(sql, await listMessages(sql, { ids, afterId: 0, limit: ids.length }))),
        );
      const [subject = ""] = person.addresses;
      return {
        name: settings.personAt.get(subject)?.name,
        addresses: person.addresses,
        decisions: traces.senders.map((sender) => describeSender(sender, settings.id)),
        optedOut: Boolean((await rulesFor(sql, { binding: binding.id, subject })).optedOut),
        chats: await Promise.all(
          (await chatsWith(sql, binding.id, ...person.addresses)).map((chat) => describeChat(sql, account, chat)),
        ),
        entries: entries.map(describeEntry),
        messages,
        schedules: traces.schedules.flatMap(({ dueAt, ...schedule }) =>
          dueAt ? describeSchedule({ ...schedule, dueAt }, settings.id) : [],
        ),
        files: await filesOf(account, traces),
      };
    },

    async erasePerson({ accountId, address }) {
      const account = accountNamed(directory, accountId);
      const person = await personAt(account, address);
      // First, so that nothing of theirs is read in behind the sweep.
      await journal.write(async (tx) => {
        for (const subject of person.addresses) {
          const isBlocked = (await decisionOn(tx, account.binding.id, subject)) === "blocked";
          await saveMark(tx, account.binding.id, subject, {
            erasedAt: Date.now(),
            decision: isBlocked ? "blocked" : null,
          });
        }
      });
      const traces = await personalDataOf(sql, person);
      await deletePersonalData(journal, person, traces);
      await blankTurnsIn(journal, person.bindings, traces.groups);
      const done = { sessions: 0, files: traces.stored.length };
      const failure = await eraseInTalon(account, person, traces, done).catch((error: unknown) =>
        redact(messageOf(error)),
      );
      await scrub(sql);

      const { allowFrom, owner, personAt: listed } = account.settings;
      const formerCopy = join(directory.config.dataDir, "format-1");
      const unreached = [
        failure && `Their Sessions and uploads in Talon (${failure}). Erase them again once it can be reached.`,
        traces.groups.length > 0 &&
          `The Sessions of ${traces.groups.length} group(s) that they wrote in, and what others said there.`,
        person.addresses.some((each) => allowFrom.includes(each) || owner.includes(each) || listed.has(each)) &&
          "The account's settings, which name them.",
        shared && "PostgreSQL's free pages and write-ahead log, until it reuses them. VACUUM FULL rewrites the tables.",
        !directory.tenant &&
          existsSync(formerCopy) &&
          `The copy of the store from before its upgrade, in ${formerCopy}, and files that went to Talon before then.`,
        "The provider's own history, and any backups.",
      ].filter((each) => typeof each === "string");
      const counts = {
        entries: traces.entries.length,
        messages: traces.messages.length,
        schedules: traces.schedules.length,
      };
      return { ...counts, ...done, unreached };
    },
  };
}
