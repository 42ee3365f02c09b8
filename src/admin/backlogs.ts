import type { Directory } from "../accounts/directory.js";
import { type Backlog, backlog } from "../store/reports.js";

import { atMost, SECOND } from "../support/time.js";

type Backlogs = { queued: Backlog[]; dead: Backlog[] };

/** Brings the directory up to date, and counts. Undefined while the store fails, when status is needed most. */
export async function readBacklogs(directory: Directory): Promise<Backlogs | undefined> {
  const { journal } = directory.store;
  const counting = directory
    .refresh()
    .then(async () => ({ queued: await backlog(journal.sql, "queued"), dead: await backlog(journal.sql, "dead") }));
  const quickly = await atMost(
    2 * SECOND,
    counting.catch(() => undefined),
  );
  return quickly ?? (!journal.isFailing && (await journal.canWrite()) ? counting : undefined);
}
