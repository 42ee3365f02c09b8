import type { Directory } from "../accounts/directory.js";
import type { Enrolment } from "../accounts/enrol.js";
import type { Monitor } from "../monitor/monitor.js";

export interface AdminServices {
  directory: Directory;
  enrolment: Enrolment;
  monitor: Monitor;
  spoolDir: string;
  isReady(): Promise<boolean>;
}
