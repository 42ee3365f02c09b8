import type { Directory } from "../accounts/directory.js";
import type { Enrolment } from "../accounts/enrol.js";
import type { Monitor } from "../monitor/monitor.js";
import type { Acceptor } from "../outbound/accept.js";

export interface AdminServices {
  directory: Directory;
  enrolment: Enrolment;
  acceptor: Acceptor;
  monitor: Monitor;
  isReady(): Promise<boolean>;
}
