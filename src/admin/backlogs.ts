import { type Backlog, backlog } from "../store/reports.js";
import { atMost, SECOND } from "../support/time.js";
import type { View } from "./view.js";

type Backlogs = { queued: Backlog[]; dead: Backlog[] };

/** Brings the directory up to date, and counts. Undefined while the store fails, when status is needed most. */
export async function readBacklogs(directory: View): Promise<Backlogs | undefined> {
  const { journal } = directory.store;
  const count = async (state: keyof Backlogs): Promise<Backlog[]> =>
    (await backlog(journal.sql, state)).filter(directory.sees);
  const counting = directory.refresh().then(async () => ({ queued: await count("queued"), dead: await count("dead") }));
  const quickly = await atMost(
    2 * SECOND,
    counting.catch(() => undefined),
  );
  return quickly ?? (!journal.isFailing && (await journal.canWrite()) ? counting : undefined);
}
