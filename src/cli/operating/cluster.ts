import { Option } from "commander";
import { SCOPES } from "../../admin/access.js";
import * as api from "../../gen/talon_imessage/admin/v1/admin_pb.js";
import { HOUR } from "../../support/time.js";
import { table, time } from "../format.js";
import { forAccount, type Operator, positiveNumber, settingsIn, withLimit } from "./operator.js";

function howItFared({ name, changed, error }: api.ReloadedReplica): string {
  const replica = name ? `The replica on ${name}` : "Another replica";
  return error ? `${replica} has not reloaded: ${error}` : `${replica} changed ${changed.join(", ") || "nothing"}.`;
}

export function upkeepCommands(cli: Operator): void {
  cli
    .command(
      "reload",
      "Have every replica read its config again; exit 1 if one fails, or a changed account cannot hear",
      "",
    )
    .action(async () => {
      const result = await (await cli.admin()).reload({});
      const { changed, accounts, needsRestart, otherReplicas } = result;
      const lines = [
        ...changed.map((what) => `Changed: ${what}.`),
        ...accounts.map(({ id, change, detail }) => `Account ${id} (${change}): ${detail}`),
        ...needsRestart.map((key) => `Needs a restart: ${key}.`),
      ];
      const report = [lines.join("\n") || "Nothing has changed.", ...otherReplicas.map(howItFared)];
      cli.show(api.ReloadResponseSchema, result, report.join("\n"));
      const isDeaf = accounts.some(({ change, hears }) => change !== "removed" && !hears);
      if (isDeaf || otherReplicas.some(({ error }) => error)) cli.run.exitCode = 1;
    });
  cli
    .command("reseal", "Seal all stored credentials with the current secretKey", "")
    .action(async () =>
      cli.counted(
        await (await cli.admin()).reseal({}),
        "previousSecretKeys can now go, but for old backups. Records sealed",
      ),
    );

  withLimit(cli.command("audit", "Show who changed or exported what, newest first", "", "--before 120"))
    .option("--before <id>", "only those older than this record")
    .option("--tenant <id>", "only this tenant's")
    .action(async (page) => {
      const list = await (await cli.admin()).listAudit(page);
      const rows = list.records.map((each) => [
        each.id,
        time(each.at),
        each.actor,
        each.tenant,
        each.action,
        each.target,
      ]);
      cli.show(
        api.ListAuditResponseSchema,
        list,
        table(["ID", "TIME", "WHO", "TENANT", "ACTION", "TARGET"], rows, "Nothing is on record."),
      );
    });
  forAccount(
    cli.command(
      "usage",
      "Count messages and tokens by day, and tokens by person and agent",
      "",
      "--tenant home --days 90",
    ),
  )
    .option("--days <count>", "how many, up to today", positiveNumber, 30)
    .option("--tenant <id>", "only this tenant's")
    .action(async ({ account, ...filter }) => {
      const usage = await (await cli.admin()).getUsage({ accountId: account, ...filter });
      const rows = usage.days.map((each) => [
        each.day,
        each.tenant,
        each.accountId,
        each.received,
        each.turns,
        each.sent,
        each.tokens,
      ]);
      const shares = usage.shares.map(({ accountId, name, person, agent, tokens }) => [
        accountId,
        name || person || "(the owner)",
        agent,
        tokens,
      ]);
      const total = (count: "received" | "turns" | "sent" | "tokens" | "unreported"): number =>
        usage.days.reduce((sum, day) => sum + day[count], 0);
      if (rows.length > 0)
        rows.push(["Total", "", "", total("received"), total("turns"), total("sent"), total("tokens")]);
      const unreported = total("unreported");
      const parts = [
        table(["DAY (UTC)", "TENANT", "ACCOUNT", "RECEIVED", "TURNS", "SENT", "TOKENS"], rows, "No messages."),
        table(["ACCOUNT", "PERSON", "AGENT", "TOKENS"], shares, ""),
        unreported > 0 &&
          `The model reported no tokens for ${unreported} turn(s). Those are not counted, and no cap on tokens limits them.`,
      ];
      cli.show(api.GetUsageResponseSchema, usage, parts.filter(Boolean).join("\n\n"));
    });
}

export function tenantCommands(cli: Operator): void {
  const tenants = cli.command(
    "tenants",
    "List, add, change and remove tenants",
    "add globex.yaml",
    "remove globex --purge",
  );
  tenants
    .command("list", { isDefault: true })
    .description("List the tenants")
    .action(async () => {
      const list = await (await cli.admin()).listTenants({});
      const rows = list.tenants.map((each) => [
        each.id,
        each.fromConfig ? "config" : "added",
        each.allowedHosts.join(" "),
        each.previousKeysUsedAt.map(time).join(", "),
      ]);
      cli.show(
        api.ListTenantsResponseSchema,
        list,
        table(["TENANT", "FROM", "ALLOWED HOSTS", "PREVIOUS KEYS LAST USED"], rows, ""),
      );
    });
  tenants
    .command("add <file>")
    .description("Add the tenant in a YAML or JSON file")
    .action(async (file) => {
      const tenant = await (await cli.admin()).addTenant({ tenant: settingsIn(file) });
      cli.show(
        api.TenantSchema,
        tenant,
        `Added ${tenant.id}. Next: \`accounts add\`, and \`connect --tenant ${tenant.id}\`.`,
      );
    });
  tenants
    .command("update <file>")
    .description("Replace the keys that the file gives, of the tenant whose id it has")
    .action(async (file) => {
      const tenant = await (await cli.admin()).updateTenant({ tenant: settingsIn(file) });
      cli.show(api.TenantSchema, tenant, `Updated ${tenant.id}.`);
    });
  tenants
    .command("remove <id>")
    .description("Remove a tenant, with its accounts and tokens")
    .option("--purge", "also delete its messages and record, for good")
    .action(async (id, { purge }) =>
      cli.counted(
        await (await cli.admin(HOUR)).removeTenant({ id, purge }),
        `Removed ${id}. Messages and entries purged`,
      ),
    );

  const tokens = cli.command(
    "tokens",
    "List, create and revoke tokens for the admin API and the console",
    'create "Order system" --scope send --tenant home',
    "list",
  );
  tokens
    .command("list", { isDefault: true })
    .description("List the tokens")
    .action(async () => {
      const list = await (await cli.admin()).listTokens({});
      const rows = list.tokens.map((each) => [
        each.id,
        each.name,
        each.scope,
        each.tenant || "(all)",
        time(each.createdAt),
      ]);
      cli.show(
        api.ListTokensResponseSchema,
        list,
        table(["ID", "NAME", "SCOPE", "TENANT", "CREATED"], rows, "There are no tokens but the adminToken."),
      );
    });
  tokens
    .command("create <name>")
    .description("Make one, and show it this once")
    .addOption(new Option("--scope <scope>", "what it may do").choices(SCOPES).makeOptionMandatory())
    .option("--tenant <id>", "the only tenant that it may see")
    .action(async (name, options) => {
      const made = await (await cli.admin()).createToken({ name, ...options });
      cli.show(api.CreateTokenResponseSchema, made, made.token);
      // Apart from the token, so that the output can be saved as a file of secrets.
      cli.run.warn(`Made the token ${made.id}. It is not shown again.`);
    });
  tokens
    .command("revoke <id>")
    .description("End one at once")
    .action(async (id) => cli.changed(await (await cli.admin()).revokeToken({ id }), "Revoked."));
}
