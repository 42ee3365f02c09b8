import { existsSync } from "node:fs";
import type { Embedded } from "../../config/embedded.js";
import { checkModel } from "../../embedded/check-model.js";
import { thisMachine, whyNoBuild } from "../../embedded/install.js";
import type { GetStatusResponse } from "../../gen/talon_imessage/admin/v1/admin_pb.js";
import type { Check } from "./check.js";
import { failed, passed, warned } from "./check.js";

/** `status` is undefined while the host is not running. */
export async function checkEmbedded(
  { agents, binary }: Embedded,
  status: GetStatusResponse | undefined,
): Promise<Check[]> {
  const name = "embedded Talon";
  const unfit = binary
    ? !existsSync(binary) && `talon.binary names ${binary}, which does not exist.`
    : whyNoBuild(thisMachine());
  const checks: Check[] = [];
  if (unfit) checks.push(failed(name, { detail: unfit, remedy: "Correct the `talon` section." }));
  else if (status?.talon?.problem) checks.push(failed(name, status.talon.problem));
  else if (status?.talon) checks.push(passed(name, "It is running."));

  for (const model of new Map(agents.map((agent) => [JSON.stringify(agent.model), agent.model])).values()) {
    const { fault, warnings } = await checkModel(model);
    checks.push(fault ? failed("model", fault) : passed("model", `${model.name} answers.`));
    checks.push(...warnings.map((detail) => warned("model", { detail })));
  }
  return checks;
}
