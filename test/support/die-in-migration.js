// Loaded into the program: it is killed when an upgrade has rewritten every row, and has not yet committed.
import { format2 } from "../../dist/src/store/formats/2.js";

const { upgrade } = format2;
format2.upgrade = (...args) => upgrade(...args).then(() => process.kill(process.pid, "SIGKILL"));
