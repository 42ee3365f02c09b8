/** Erases all that a tenant holds on a person, here and in Talon. */

import type { Account } from "../accounts/context.js";
import { identityOf } from "../conversations/chat-id.js";
import { runsMadeFor, sessionsMadeFor } from "../conversations/sessions.js";
import { decisionOn, saveFlags } from "../store/contact-flags.js";
import type { ChatId } from "../store/ids.js";
import { eraseFromOldCopies } from "../store/old-copies.js";
import type { Person } from "../store/personal-data.js";
import { chatIdsOf, deletePersonalData, uploadsOf } from "../store/personal-data.js";
import { scrub } from "../store/sqlite.js";
import type { RecentConsumer } from "../store/turns.js";
import { recentConsumers } from "../store/turns.js";
import { isUploadOfOthers, unlistUpload } from "../store/uploads.js";
import { shortHash } from "../support/crypto.js";
import { messageOf } from "../support/errors.js";
import { redact } from "../support/redact.js";
import { deleteFile } from "../talon/files.js";
import { deleteSession } from "../talon/sessions.js";
import type { SessionRef } from "../talon/transcript.js";
import { cancelRun, hasEnded } from "../talon/workflows.js";
import { isInTalon, linkOf, personNamed } from "./people.js";
import type { Methods } from "./requests.js";
import type { AdminServices } from "./services.js";
import type { View } from "./view.js";

export function eraseMethods({ directory, talon }: AdminServices): Methods<"erasePerson"> {
  const { journal, shared } = directory.store;
  const { sql } = journal;
  return {
    async erasePerson({ accountId, address }) {
      const { person, accounts } = await personNamed(directory, accountId, address);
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
      const failure = await eraseInTalon(directory, person, used, done).catch((error: unknown) =>
        redact(messageOf(error)),
      );
      await scrub(sql);
      const isEmbedded = directory.tenants.some(({ id, embedded }) => embedded && id === person.tenant);
      if (isEmbedded && !failure) talon?.scrub();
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
        done.sessions > 0 && !isEmbedded && "The free pages of Talon's database, until it reuses them.",
        "The provider's own history, texts on other people's phones, any backups, and files that went to Talon before version 0.2.0.",
      ].filter((each) => typeof each === "string");
      return { ...counts, sessions: done.sessions, files: done.files, unreached };
    },
  };
}

/** Counts into `done` as it goes, since it may be cut short. */
async function eraseInTalon(
  directory: View,
  person: Person,
  used: Map<Account, RecentConsumer[]>,
  done: { sessions: number; files: number; inChannels: number; runs: number },
): Promise<void> {
  const { journal } = directory.store;
  const { sql } = journal;
  const { tenant, addresses } = person;
  for (const [account, consumers] of used) {
    const link = await linkOf(directory, account.binding.id);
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
      await deleteFile(await linkOf(directory, binding), ref);
    await journal.write((tx) => unlistUpload(tx, { tenant, ref }, senders));
    done.files++;
  }
}
