import type { Directory } from "../../accounts/directory.js";
import { mcpServerFor } from "../../accounts/talon-specs.js";
import type { Resource } from "../../gen/talon/resources/resources_pb.js";
import { ResourceService } from "../../gen/talon/v1/resources_pb.js";
import type { RegistrationKey } from "../../store/bindings.js";
import { messageOf } from "../../support/errors.js";
import { SECOND } from "../../support/time.js";
import { keysOf } from "../../talon/caller.js";
import type { TalonLink } from "../../talon/link.js";
import { lacksTools, MCP_SERVER } from "../../talon/resources.js";
import { type Check, failed, passed } from "./check.js";

/** `agents` are those that the account's texts reach. */
export async function checkTools(
  directory: Directory,
  { link, owner }: { link: TalonLink; owner: RegistrationKey },
  agents: Resource[],
): Promise<Check> {
  const fails = (detail: string): Check => failed("tools", { detail, remedy: "Run `talon-imessage connect`." });
  const { resources } = await link.call(
    ResourceService.method.list,
    { ns: link.registration.namespace, kind: "McpServer" },
    10 * SECOND,
  );
  const server = resources.find(({ metadata }) => metadata?.name === MCP_SERVER)?.spec?.kind;
  if (server?.case !== "mcpServer" || server.value.disabled)
    return fails(`Talon has no McpServer ${MCP_SERVER} that is enabled.`);

  const accounts = directory.accounts().map(({ binding, settings }) => ({ ...binding, tools: settings.offeredTools }));
  const { target, authBroker } = mcpServerFor(directory.config, owner, accounts);
  if (server.value.target !== target || server.value.authBroker?.url !== authBroker?.url)
    return fails(`The McpServer ${MCP_SERVER} has another address, or was applied for another list of tools.`);
  const without = agents.find(lacksTools);
  if (without) return fails(`The agent "${without.metadata?.name}" does not have ${MCP_SERVER} in its mcpServerRefs.`);

  return keysOf(link)
    .reload()
    .then(
      () => passed("tools", "The agent has them."),
      (error: unknown) =>
        failed("tools", {
          detail: `Talon's public keys cannot be read, so no call of a tool can be believed: ${messageOf(error)}`,
          remedy: "Let this host fetch /.well-known/jwks.json from Talon's gateway.",
        }),
    );
}
