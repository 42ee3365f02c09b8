/** Exports, and erases, all that a tenant holds on a person. */

import { buffer } from "node:stream/consumers";
import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Account } from "../accounts/context.js";
import { addressesOf, identityOf } from "../conversations/chat-id.js";
import { runsMadeFor, sessionsMadeFor } from "../conversations/sessions.js";
import type { ExportPersonResponseSchema } from "../gen/talon_imessage/admin/v1/admin_pb.js";
import { parseAddress } from "../provider/address.js";
import { idsOf } from "../store/account-tables.js";
import { getBinding } from "../store/bindings.js";
import { decisionOn, flagsOf, saveFlags } from "../store/contact-flags.js";
import type { BindingId, ChatId } from "../store/ids.js";
import { findLinkedFile, readLinkedFile } from "../store/linked-files.js";
import { eraseFromOldCopies } from "../store/old-copies.js";
import type { Person } from "../store/personal-data.js";
import {
  chatIdsOf,
  deletePersonalData,
  personAt,
  rowsOf,
  storedFilesOf,
  theirRows,
  uploadsOf,
} from "../store/personal-data.js";
import { listMessages } from "../store/reports.js";
import type { ShownEntry } from "../store/search.js";
import { shownEntries } from "../store/search.js";
import { inPieces } from "../store/sql.js";
import { scrub } from "../store/sqlite.js";
import type { RecentConsumer } from "../store/turns.js";
import { recentConsumers } from "../store/turns.js";
import { isUploadOfOthers, unlistUpload } from "../store/uploads.js";
import { shortHash } from "../support/crypto.js";
import { messageOf, UserError } from "../support/errors.js";
import { limits, MIB } from "../support/limits.js";
import { redact } from "../support/redact.js";
import { deleteFile, readByUri } from "../talon/files.js";
import type { TalonLink } from "../talon/link.js";
import { deleteSession } from "../talon/sessions.js";
import type { SessionRef } from "../talon/transcript.js";
import { cancelRun, hasEnded } from "../talon/workflows.js";
import { describeChat } from "./chats.js";
import { describeEntry } from "./entries.js";
import { type Described, describeMessages } from "./messages.js";
import type { Methods } from "./requests.js";
import { accountNamed, pageSize } from "./requests.js";
import { describeSchedule } from "./schedules.js";
import { describeSender } from "./senders.js";
import type { AdminServices } from "./services.js";

const isInTalon = (ref: string): boolean => ref.includes("://");
/** An export has these two lists, one after the other. They are what can be long. */
const LISTS = ["entries", "messages"] as const;

export function peopleMethods({ directory }: AdminServices): Methods<"exportPerson" | "erasePerson"> {
  const { journal, shared } = directory.store;
  const { sql } = journal;

  /** The account names the tenant, and says how a national number is read. */
  async function personNamed(accountId: string, typed: string): Promise<{ person: Person; accounts: Account[] }> {
    const [first, ...others] = directory.accounts();
    const isOneTenant = first && others.every(({ binding }) => binding.tenant === first.binding.tenant);
    const { binding, settings } = !accountId && isOneTenant ? first : accountNamed(directory, accountId);
    const address = parseAddress(identityOf(settings, typed).subject) ?? /^\s*(\d{3,6})\s*$/.exec(typed)?.[1];
    if (!address)
      throw new UserError("That is not a number with + and its country code, a short code, or an e-mail address.");
    const accounts = directory.accounts().filter((account) => account.binding.tenant === binding.tenant);
    const addresses = [...new Set(accounts.flatMap((account) => addressesOf(account.settings, address)))];
    return { person: await personAt(sql, binding.tenant, addresses), accounts };
  }

  async function linkOf(binding: BindingId): Promise<TalonLink> {
    const link = directory.link(await getBinding(sql, binding));
    if (!link) throw new UserError("Talon has not registered");
    return link;
  }

  async function filesOf(person: Person): Promise<{ name: string; content?: Buffer; problem?: string }[]> {
    const files = [];
    let room = limits.exportedFileBytes;
    const stored = (await storedFilesOf(sql, person)).map((ref) => ({ ref, name: "", binding: 0 }));
    for (const { ref, name, binding } of [...(await uploadsOf(sql, person)), ...stored]) {
      const linked = await findLinkedFile(sql, ref);
      try {
        if (!isInTalon(ref) && !linked) throw new Error("it is no longer kept");
        if (room <= 0)
          throw new Error(
            `one export holds ${limits.exportedFileBytes / MIB} MiB of files. This one is ${isInTalon(ref) ? "at " : "under /files/"}${ref}`,
          );
        const content = await buffer(
          linked ? readLinkedFile(sql, ref) : (await readByUri(await linkOf(binding), ref)).content,
        );
        room -= content.length;
        files.push({ name: linked?.name ?? name, content });
      } catch (error) {
        files.push({ name: linked?.name ?? name, problem: redact(messageOf(error)) });
      }
    }
    return files;
  }

  /** All but the two lists. It is on an export's first page. */
  async function summaryOf(
    person: Person,
    accounts: Account[],
  ): Promise<MessageInitShape<typeof ExportPersonResponseSchema>> {
    const { addresses, dms } = person;
    const senders = await theirRows(sql, person, "senders");
    const schedules = await theirRows(sql, person, "schedules");
    const summary = { addresses, name: "", optedOut: false, files: await filesOf(person) };
    const parts = [];
    for (const account of accounts) {
      const { binding, settings } = account;
      const isHere = (row: { binding: BindingId }): boolean => row.binding === binding.id;
      for (const address of addresses) {
        summary.name ||= settings.personAt.get(address)?.name ?? "";
        summary.optedOut ||= Boolean((await flagsOf(sql, binding.id, address)).optedOut);
      }
      parts.push({
        decisions: senders.filter(isHere).map((sender) => describeSender(sender, account)),
        chats: await Promise.all(dms.filter(isHere).map(({ id }) => describeChat(sql, account, id))),
        schedules: schedules
          .filter(isHere)
          .flatMap(({ dueAt, ...rest }) => (dueAt ? describeSchedule({ ...rest, dueAt }, settings.id) : [])),
      });
    }
    return {
      ...summary,
      decisions: parts.flatMap((part) => part.decisions),
      chats: parts.flatMap((part) => part.chats),
      schedules: parts.flatMap((part) => part.schedules),
    };
  }

  /** The ids on one page of the two lists, and where the next page begins. */
  async function pageOf(person: Person, after: string, limit: number) {
    const [, from = LISTS[0], id = "0"] = /^(entries|messages)-(\d{1,15})$/.exec(after) ?? [];
    if (after && after !== `${from}-${id}`) throw new UserError("`after` must be the `next` of an earlier answer.");
    const page = { entries: [] as number[], messages: [] as number[], next: "" };
    for (const list of LISTS.slice(LISTS.indexOf(from as (typeof LISTS)[number]))) {
      for await (const ids of idsOf(sql, list, rowsOf(person, list), list === from ? Number(id) : 0)) {
        const room = limit - page.entries.length - page.messages.length;
        page[list].push(...ids.slice(0, room));
        if (ids.length > room) return { ...page, next: `${list}-${page[list].at(-1) ?? 0}` };
      }
    }
    return page;
  }

  /** Counts into `done` as it goes, since it may be cut short. */
  async function eraseInTalon(
    person: Person,
    used: Map<Account, RecentConsumer[]>,
    done: { sessions: number; files: number; inChannels: number; runs: number },
  ): Promise<void> {
    const { tenant, addresses } = person;
    for (const [account, consumers] of used) {
      const link = await linkOf(account.binding.id);
      const isTheirs = (chat: ChatId): boolean =>
        chatIdsOf(person).includes(chat) || addresses.includes(identityOf(account.settings, chat).subject);
      // In a group, a Channel's Session and a Workflow's run are each for one person's message.
      const isWanted = (chat: ChatId, { sender = "", isChannels = true }): boolean =>
        isTheirs(chat) || (isChannels && addresses.includes(sender));
      const sessions = await sessionsMadeFor(link, account, { isWanted, used: consumers });
      done.inChannels += sessions.filter(({ isChannels }) => isChannels).length;
      const deleted: SessionRef[] = sessions;
      for await (const { workflow, run } of runsMadeFor(link, account, { isWanted, used: consumers })) {
        if (!hasEnded(run)) await cancelRun(link, workflow, run.id);
        deleted.push(...run.steps.flatMap(({ session }) => session ?? []));
        done.runs++;
      }
      for (const session of deleted) {
        await deleteSession(link, session);
        done.sessions++;
      }
    }
    const senders = addresses.map(shortHash);
    for (const { ref, binding } of new Map(
      (await uploadsOf(sql, person)).map((upload) => [upload.ref, upload]),
    ).values()) {
      if (isInTalon(ref) && !(await isUploadOfOthers(sql, { tenant, ref }, senders)))
        await deleteFile(await linkOf(binding), ref);
      await journal.write((tx) => unlistUpload(tx, { tenant, ref }, senders));
      done.files++;
    }
  }

  return {
    async exportPerson({ accountId, address, limit, after }) {
      const { person, accounts } = await personNamed(accountId, address);
      const page = await pageOf(person, after, limit ? pageSize(limit) : limits.unpagedExport);
      // A caller that knows nothing of pages would take the first for the whole.
      if (page.next && !limit)
        throw new UserError(
          `This person has over ${limits.unpagedExport} entries and messages. Give \`limit\`, and follow \`next\`.`,
          { kind: "too_large" },
        );
      const entries: ShownEntry[] = [];
      const messages: Described[] = [];
      for (const ids of inPieces(page.entries))
        entries.push(
          ...(await shownEntries(
            sql,
            ids.map((id) => ({ id })),
          )),
        );
      for (const ids of inPieces(page.messages))
        messages.push(
          ...(await describeMessages(sql, await listMessages(sql, { ids, afterId: 0, limit: ids.length }))),
        );
      return Object.assign(after ? {} : await summaryOf(person, accounts), {
        entries: entries.map(describeEntry),
        messages,
        next: page.next,
      });
    },

    async erasePerson({ accountId, address }) {
      const { person, accounts } = await personNamed(accountId, address);
      // First, so that nothing of theirs is read in behind the sweep.
      await journal.write(async (tx) => {
        for (const { binding } of accounts)
          for (const subject of person.addresses) {
            const isBlocked = (await decisionOn(tx, binding.id, subject)) === "blocked";
            await saveFlags(tx, binding.id, subject, { erasedAt: Date.now(), decision: isBlocked ? "blocked" : null });
          }
      });
      const used = new Map<Account, RecentConsumer[]>();
      for (const account of accounts) {
        const conversations = person.dms
          .filter(({ binding }) => binding === account.binding.id)
          .map((dm) => dm.conversation);
        if (conversations.length > 0 || directory.link(account.binding))
          used.set(account, await recentConsumers(sql, account.binding.id, conversations));
      }
      const { groups, ...counts } = await deletePersonalData(journal, person);
      const done = { sessions: 0, files: counts.files, inChannels: 0, runs: 0 };
      const failure = await eraseInTalon(person, used, done).catch((error: unknown) => redact(messageOf(error)));
      await scrub(sql);
      await eraseFromOldCopies(directory.config.dataDir, person, { isInUse: !shared });
      const isInSettings = ({ settings: { allowFrom, owner, personAt } }: Account): boolean =>
        person.addresses.some((each) => allowFrom.includes(each) || owner.includes(each) || personAt.has(each));
      const unreached = [
        failure && `Their Sessions and uploads in Talon (${failure}). Erase them again once it can be reached.`,
        done.inChannels > 0 &&
          `${done.inChannels} message(s) in Talon's Channels, and the answers to them. Talon deletes those only with the Channel.`,
        done.runs > 0 && `The input and output of ${done.runs} run(s) of Workflows, which Talon cannot delete.`,
        groups > 0 && `The Sessions of ${groups} group(s) that they wrote in, and what others said there.`,
        directory.config.embedded?.agents.some(({ sharedNotes }) => sharedNotes) &&
          "Anything about them in the agents' shared notes. Ask an agent to take it out.",
        accounts.some(isInSettings) && "The account's settings, which name them.",
        shared && "PostgreSQL's free pages and write-ahead log, until it reuses them. VACUUM FULL rewrites the tables.",
        "The provider's own history, any backups, and files that went to Talon before version 0.2.0.",
      ].filter((each) => typeof each === "string");
      return { ...counts, sessions: done.sessions, files: done.files, unreached };
    },
  };
}
