import type { Directory } from "../accounts/directory.js";
import type { Enrolment } from "../accounts/enrol.js";
import type { Monitor } from "../monitor/monitor.js";
import type { Connection } from "../provider/contract.js";
import type { BindingId } from "../store/ids.js";

export interface AdminServices {
  directory: Directory;
  enrolment: Enrolment;
  monitor: Monitor;
  spoolDir: string;
  /** Undefined unless this replica is working the account. */
  connectionOf(binding: BindingId): Connection | undefined;
  isReady(): Promise<boolean>;
}
