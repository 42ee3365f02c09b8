/** Finds, and deletes, everything that the journal holds on one person. */

import { sql as raw } from "kysely";
import { withoutService } from "../provider/imessage.js";
import { shortHash } from "../support/crypto.js";
import { redactInAudit } from "./audit.js";
import type { Binding } from "./bindings.js";
import type { BindingId, ChatId, EntryId, MessageId, Subject } from "./ids.js";
import type { Journal } from "./journal.js";
import { deleteExpiredFiles, expireLinkedFiles, storedIn } from "./linked-files.js";
import { updateMessage } from "./messages.js";
import { listMessages } from "./reports.js";
import type { StoredSchedule } from "./schedules.js";
import type { StoredSender } from "./senders.js";
import { forgetSessions } from "./sessions.js";
import { query, run, type Sql } from "./sql.js";
import type { Tables } from "./tables.js";
import { noteUpload } from "./uploads.js";

export interface Person {
  tenant: string;
  /** The account's own, and the tenant's retired ones, which no other request could name. */
  bindings: BindingId[];
  addresses: Subject[];
}

export interface PersonalData {
  dms: ChatId[];
  /** Those that they have written in. */
  groups: ChatId[];
  messages: MessageId[];
  entries: EntryId[];
  schedules: StoredSchedule[];
  senders: StoredSender[];
  uploads: Tables["uploads"][];
  /** Files in the journal that were to be sent to them. */
  stored: string[];
}

const AT_ONCE = 200;

export function inPieces<Item>(items: Item[]): Item[][] {
  return Array.from({ length: Math.ceil(items.length / AT_ONCE) }, (_unused, index) =>
    items.slice(index * AT_ONCE, (index + 1) * AT_ONCE),
  );
}

export async function bindingsOfAccount(sql: Sql, { accountId, tenant }: Binding): Promise<BindingId[]> {
  const tenants = query.selectFrom("bindings").select("id").where("tenant", "=", tenant);
  const rows = await run(
    sql,
    tenants.where((is) => is.or([is("accountId", "=", accountId), is("retiredAt", "is not", null)])),
  );
  return rows.map(({ id }) => id);
}

export async function personalDataOf(sql: Sql, { bindings, addresses }: Person): Promise<PersonalData> {
  const messages = await run(
    sql,
    query
      .selectFrom("messages")
      .select([
        "id",
        "chat",
        "subject",
        raw<string | null>`case when direction = 'out' and body like '%"stored"%' then body end`.as("body"),
      ])
      .where("binding", "in", bindings)
      .where((is) => is.or([is("subject", "in", addresses), is("sender", "in", addresses)]))
      .orderBy("id"),
  );
  const chats = await run(
    sql,
    query.selectFrom("chats").select("id").where("binding", "in", bindings).where("subject", "in", addresses),
  );
  const theirs = messages.filter(({ subject }) => addresses.includes(subject));
  const dms = [...new Set([...addresses.map(String), ...chats.map(({ id }) => id), ...theirs.map(({ chat }) => chat)])];
  const entries = await run(
    sql,
    query
      .selectFrom("entries")
      .select(["id", "chat"])
      .where("binding", "in", bindings)
      .where((is) => is.or([is("chat", "in", dms), is("sender", "in", addresses)]))
      .orderBy("at")
      .orderBy("id"),
  );
  const schedules = await run(
    sql,
    query.selectFrom("schedules").selectAll().where("binding", "in", bindings).where("subject", "in", addresses),
  );
  const outgoing = [...theirs.map(({ body }) => body), ...schedules.map(({ content }) => content)];
  return {
    dms,
    groups: [...new Set(entries.map(({ chat }) => chat))].filter((chat) => !dms.includes(chat)),
    messages: messages.map(({ id }) => id),
    entries: entries.map(({ id }) => id),
    schedules,
    senders: await run(
      sql,
      query.selectFrom("senders").selectAll().where("binding", "in", bindings).where("key", "in", addresses),
    ),
    uploads: await run(
      sql,
      query
        .selectFrom("uploads")
        .selectAll()
        .where("binding", "in", bindings)
        .where("sender", "in", [...addresses, ...addresses.map(shortHash)]),
    ),
    stored: outgoing.flatMap(storedIn),
  };
}

/** Their uploads stay listed, without a name or an address, until Talon has deleted each. */
export async function deletePersonalData(journal: Journal, person: Person, traces: PersonalData): Promise<void> {
  const { tenant, bindings, addresses } = person;
  const mentions = await mentionsOf(journal.sql, person);
  for (const ids of inPieces([...traces.entries, ...mentions.map(({ id }) => id)]))
    await journal.write((tx) => run(tx, query.deleteFrom("entries").where("id", "in", ids)));
  for (const ids of inPieces([...traces.messages, ...mentions.flatMap(({ message }) => message ?? [])]))
    await journal.write((tx) => run(tx, query.deleteFrom("messages").where("id", "in", ids)));
  for (const tokens of inPieces([...traces.stored, ...traces.uploads.map(({ ref }) => ref)]))
    await journal.write((tx) => expireLinkedFiles(tx, tokens));
  await deleteExpiredFiles(journal);
  await journal.write(async (tx) => {
    for (const address of addresses) await redactInAudit(tx, tenant, address);
    for (const binding of bindings) await forgetSessions(tx, binding, traces.dms);
    await run(
      tx,
      query.deleteFrom("modes").where("binding", "in", bindings).where("chat", "in", traces.dms.map(withoutService)),
    );
    await run(tx, query.deleteFrom("chats").where("binding", "in", bindings).where("subject", "in", addresses));
    await run(tx, query.deleteFrom("schedules").where("binding", "in", bindings).where("subject", "in", addresses));
    await run(tx, query.deleteFrom("senders").where("binding", "in", bindings).where("key", "in", addresses));
    await run(tx, query.deleteFrom("tallies").where("binding", "in", bindings).where("sender", "in", addresses));
    await run(tx, query.deleteFrom("uploads").where("binding", "in", bindings).where("sender", "in", addresses));
    for (const { binding, sender, ref } of traces.uploads.filter((each) => addresses.includes(each.sender)))
      await noteUpload(tx, { binding, chat: "", sender: shortHash(sender), ref, name: "" });
  });
}

/** Our notices about them, and their being added to a group. */
function mentionsOf(sql: Sql, { bindings, addresses }: Person): Promise<{ id: EntryId; message: MessageId | null }[]> {
  const spaced = raw`' ' || replace(replace(text, ':', ' '), '. ', ' ') || ' '`;
  const named = addresses.map(
    (address) => raw<boolean>`replace(${spaced}, ${` ${address} `}, '') != ${spaced} or text like ${`% ${address}.`}`,
  );
  return run(
    sql,
    query
      .selectFrom("entries")
      .select(["id", "message"])
      .where("binding", "in", bindings)
      .where((is) => is.or([is("author", "=", "system"), is("kind", "=", "group")]))
      .where(raw<boolean>`(${raw.join(named, raw` or `)})`),
  );
}

/** Any turn in a group may quote them. One that has not gone yet is made again. */
export async function blankTurnsIn(journal: Journal, bindings: BindingId[], groups: ChatId[]): Promise<void> {
  const turns = query
    .selectFrom("messages")
    .select("id")
    .where("binding", "in", bindings)
    .where("direction", "=", "in")
    .where("chat", "in", ["", ...groups])
    .where("progress", "is not", null);
  for (const piece of inPieces(await run(journal.sql, turns))) {
    await journal.write(async (tx) => {
      for (const row of await listMessages(tx, { ids: piece.map(({ id }) => id), limit: AT_ONCE })) {
        const body =
          row.state === "queued" || row.state === "dead" ? { ...(row.body as object), revised: true } : row.body;
        await updateMessage(tx, row, { body, progress: { ...(row.progress as object), text: "", attachments: [] } });
      }
    });
  }
}
