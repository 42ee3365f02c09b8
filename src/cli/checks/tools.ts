import type { Directory } from "../../accounts/directory.js";
import { mcpServerFor } from "../../accounts/talon-specs.js";
import type { Resource } from "../../gen/talon/resources/resources_pb.js";
import type { RegistrationKey } from "../../store/bindings.js";
import { messageOf } from "../../support/errors.js";
import { keysOf } from "../../talon/caller.js";
import type { TalonLink } from "../../talon/link.js";
import { findResource, lacksTools, MCP_SERVER, resourcesOf } from "../../talon/resources.js";
import { type Check, failed, passed } from "./check.js";

/** `agents` are those that the account's texts reach. */
export async function checkTools(
  directory: Directory,
  { link, owner }: { link: TalonLink; owner: RegistrationKey },
  agents: Resource[],
): Promise<Check> {
  const fails = (detail: string): Check => failed("tools", { detail, remedy: "Run `talon-imessage connect`." });
  const name = { kind: "McpServer", namespace: link.registration.namespace, name: MCP_SERVER };
  const server = (await findResource(resourcesOf(link), name))?.spec?.kind;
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
          detail: `Talon's public keys cannot be read, so tool calls cannot be verified: ${messageOf(error)}`,
          remedy: "Let this host fetch /.well-known/jwks.json from Talon's gateway.",
        }),
    );
}
