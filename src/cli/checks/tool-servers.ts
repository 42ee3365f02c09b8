import type { AccountSettings } from "../../config/account.js";
import { messageOf } from "../../support/errors.js";
import { askForTools, needsApproval, unknownIn } from "../../tool-servers/catalog.js";
import { type Check, failed, passed } from "./check.js";

export function checkToolServers(settings: AccountSettings): Promise<Check[]> {
  const checks = settings.toolServers.map(async (server) => {
    const name = `tool server ${server.name}`;
    try {
      const tools = await askForTools(settings, server);
      const unknown = unknownIn(server, tools);
      if (unknown.length > 0)
        return failed(name, {
          detail: `needsApproval names ${unknown.join(", ")}, which it does not have. So every tool that is not read-only waits.`,
          remedy: `Its tools are: ${tools.map((tool) => tool.name).join(", ")}.`,
        });
      const waiting = tools.filter((tool) => needsApproval(server, tool, tools)).map((tool) => tool.name);
      return passed(name, `It has ${tools.length} tool(s). These need approval: ${waiting.join(", ") || "none"}.`);
    } catch (error) {
      return failed(name, {
        detail: `It does not answer: ${messageOf(error)}`,
        remedy: "Start it, and check its url and headers.",
      });
    }
  });
  return Promise.all(checks);
}
