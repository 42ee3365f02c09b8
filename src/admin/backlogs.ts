import type { Directory } from "../accounts/directory.js";
import { type Backlog, backlog } from "../store/reports.js";

/** Brings the directory up to date, and counts. Undefined while the store fails, when status is needed most. */
export async function readBacklogs(directory: Directory): Promise<{ queued: Backlog[]; dead: Backlog[] } | undefined> {
  const { journal } = directory.store;
  try {
    await directory.refresh();
    return { queued: await backlog(journal.sql, "queued"), dead: await backlog(journal.sql, "dead") };
  } catch (error) {
    if (await journal.canWrite()) throw error;
    return undefined;
  }
}
