import { z } from "zod";
import { isRegion } from "../provider/address.js";
import { choice, count, flag, list, secret, text, url } from "../provider/settings.js";
import { keyword } from "../support/text.js";
import { DAY, MINUTE } from "../support/time.js";
import type { Embedded } from "./embedded.js";
import { agentSchema, talonSchema } from "./embedded.js";
import { openingHours } from "./opening-hours.js";
import { routeSchema } from "./routes.js";
import { toolServersSchema } from "./tool-servers.js";
import { dailyRange, guardedUrl, identifier, namesNotSwitch, timeZone, toolNames } from "./values.js";
import { webhooksSchema } from "./webhooks.js";

const listen = text().transform((value, context) => {
  const [, host, port] = /^(?:\[?(.*?)\]?:)?(\d{1,5})$/.exec(value.trim()) ?? [];
  if (port && Number(port) <= 65535 && !host?.includes("/")) return { host: host || "127.0.0.1", port: Number(port) };
  context.addIssue({ code: "custom", message: "must be host:port, such as 127.0.0.1:8787" });
  return z.NEVER;
});

/** An entry of a list is taken exactly as it is, as the key itself would be. */
const secrets = (): z.ZodType<string[]> => z.union([z.array(secret()), list()], "must be a list of keys");

/** People paste the URL that they know the host by. */
const hosts = list().transform((entries) =>
  entries.map((entry) => entry.replace(/^[a-z]+:\/\//i, "").replace(/\/.*$/, "")),
);

export const tenantSchema = z.strictObject({
  id: identifier().describe("A name for one Talon cluster or operator."),
  apiKey: secret().describe("The key that this tenant's ConnectorClasses present."),
  previousApiKeys: secrets()
    .default([])
    .describe("Still accepted, while Talon is given the new one. `status` says when each was last used."),
  callbackTransport: choice(["auto", "grpc", "grpc-web", "json"])
    .default("auto")
    .describe("How to call Talon: `grpc`, `grpc-web`, `json`, or `auto` for the first of these that works."),
  callbackUrl: url()
    .optional()
    .describe("Where this host reaches the tenant's Talon, if not at the address that Talon registers."),
  allowedHosts: hosts
    .default([])
    .describe("Confines callback and file URLs to these hosts (`host`, `host:port` or `*.domain`). Empty allows any."),
  webhooks: webhooksSchema.default([]).describe("Other programs that are sent this tenant's [events](events.md)."),
});

const transcribeSchema = z
  .strictObject({
    url: guardedUrl().optional().describe("The base URL of an OpenAI-style API, such as `https://api.openai.com/v1`."),
    model: text().default("whisper-1").describe("The model to ask that API for."),
    apiKey: secret().optional().describe("Its key, if it needs one."),
    command: z
      .array(text(), 'must be a list, such as [program, "{file}"]. It is run without a shell')
      .refine(
        (words) => words.slice(1).some((word) => word.includes("{file}")),
        'must have "{file}", in quotes, among its arguments',
      )
      .optional()
      .describe(
        "In place of `url`: a program and its arguments. It gets a 16 kHz mono WAV as `{file}`, and prints the words.",
      ),
  })
  .refine(({ url, command }) => !url !== !command, "needs either `url` or `command`");

export type Transcribe = z.output<typeof transcribeSchema>;

export const hostSchema = z.strictObject({
  $schema: text().optional().describe("For editors; not used."),
  listen: listen.prefault("127.0.0.1:8787").describe("The address and port to serve on."),
  publicUrl: url()
    .optional()
    .describe("How Talon reaches this host, for manifests and file links. Defaults to `listen`."),
  dataDir: text()
    .default("./data")
    .describe("Holds the embedded store and generated keys. Relative to the config file."),
  database: secret()
    .refine((value) => /^postgres(ql)?:\/\//.test(value), "must start with postgres://")
    .optional()
    .describe("A `postgres://` URL. It replaces the embedded store, and replicas can share it."),
  secretKey: secret()
    .optional()
    .describe("Seals stored credentials. Generated in `dataDir` if absent; required with `database`."),
  previousSecretKeys: secrets()
    .default([])
    .describe("They open what was sealed before `secretKey` changed, until `reseal` has run."),
  adminToken: secret()
    .optional()
    .describe("For the admin API, the console and metrics. Generated in `dataDir` if absent."),
  alertUrl: guardedUrl().optional().describe("Gets a JSON POST when something needs the operator."),
  alertSecret: secret()
    .refine(
      (value) => !value.startsWith("whsec_") || /^whsec_[A-Za-z0-9+/]+=*$/.test(value),
      "must be base64 after whsec_",
    )
    .optional()
    .describe("Signs alerts as Standard Webhooks: `whsec_` and base64, or any other text as it is."),
  logLevel: choice(["debug", "info", "warn", "error", "silent"])
    .default("info")
    .describe("`debug`, `info`, `warn`, `error` or `silent`."),
  retentionDays: count(7, 3650)
    .default(7)
    .describe("How long finished messages and linked files are kept. At least 7."),
  historyDays: count(0, 36_500)
    .optional()
    .describe(
      "How long the texts of the record are kept. Defaults to `retentionDays`; 0 wipes each once it has been handed on.",
    ),
  talon: talonSchema
    .optional()
    .describe("With this, `serve` runs and connects a Talon of its own. Leave it out to use yours."),
  agents: z
    .array(agentSchema, "must be a list: start each agent with `- name:`")
    .optional()
    .describe("The agents of that Talon. The first answers by default. Without any, there is one called `assistant`."),
  transcribe: transcribeSchema
    .optional()
    .describe("Turns voice notes into words. It is read from the config file only."),
  maxQueuedPerTenant: count(1).default(250_000).describe("Deliveries are refused while a tenant has this many unsent."),
  plugins: list()
    .default([])
    .describe("Further provider modules: package names, or paths relative to the config file."),
  tenants: z
    .array(tenantSchema, "is required: a list in which each tenant has an `id` and an `apiKey`")
    .min(1, "needs at least one tenant")
    .describe("One per Talon cluster or operator. With a `talon` section, this and its `apiKey` can be left out."),
  accounts: z
    .array(z.unknown(), "must be a list: start each account with `- id:`")
    .default([])
    .describe("The iMessage accounts. May be empty."),
});

const groupsSchema = z.strictObject({
  allow: namesNotSwitch('["*"] is every group, and [] is none')
    .default([])
    .describe('Chat GUIDs of the groups that are let in, with all their members, or `"*"`.'),
  wakeWords: namesNotSwitch("[] needs no wake word")
    .default([])
    .describe("Only a message with one of these, or a reply to the agent, starts a turn. Empty means every message."),
});

const dmsSchema = z.strictObject({
  wakeWords: namesNotSwitch("[] needs no wake word")
    .default([])
    .describe("As for groups. The note-to-self chat needs none."),
});

export const OPT_IN_WORDS = ["start", "unstop"];
export const OPT_OUT_CONFIRMATION = "You will get no more texts from us. Text START to undo this.";
export const OPT_IN_CONFIRMATION = "You will get texts from us again. Text STOP to end them.";

const optOutSchema = z.strictObject(
  {
    words: namesNotSwitch("give words such as [STOP, UNSUBSCRIBE]")
      .refine(
        (words) => words.length > 0 && words.every((word) => !["", ...OPT_IN_WORDS].includes(keyword(word))),
        "needs at least one word, and START and UNSTOP are what end an opt-out",
      )
      .default(["STOP", "STOP ALL", "UNSUBSCRIBE", "CANCEL", "END", "QUIT", "REVOKE", "OPT OUT"])
      .describe("Each counts as a whole message, in any letter case and spacing, also with please or thanks."),
    confirmation: text().default(OPT_OUT_CONFIRMATION).describe("The last text that they get."),
    optInConfirmation: text().default(OPT_IN_CONFIRMATION).describe("The answer to START."),
  },
  "must be a mapping, such as { words: [STOP] }",
);

const personSchema = z.strictObject({
  name: text().describe("What the agent calls them. It beats the provider's contacts."),
  addresses: list()
    .refine((items) => items.length > 0, "needs at least one")
    .describe("Their numbers and e-mail addresses."),
  timeZone: timeZone().optional().describe("Theirs, if it is not the account's."),
});

/** The keys that every account has. No plugin may have a setting of one of these names. */
export const accountSchema = z.strictObject({
  id: identifier().describe("The account's name, and its `accountId` match field."),
  provider: text()
    .transform((value) => value.trim().toLowerCase())
    .describe("The provider plugin's name."),
  tenant: identifier().optional().describe("The tenant that owns it. Optional with one tenant."),
  namespace: text()
    .optional()
    .describe("The Talon namespace of its ConnectorClass. Required, unless there is a `talon` section."),
  connectorClass: text().optional().describe("The ConnectorClass's name. Defaults to `imessage-<provider>`."),
  agent: identifier()
    .optional()
    .describe("The agent that answers by default. Without it, that is the one that `connect` was given."),
  routes: z
    .array(routeSchema, "must be a list, such as [{ person: Tom, agent: kids }]")
    .default([])
    .describe("Sends some chats [elsewhere](routes.md). The first route that matches counts."),
  allowFrom: list()
    .default([])
    .describe('Who may send DMs: numbers, e-mail addresses, or `"*"` for everyone. Empty is nobody.'),
  region: text()
    .transform((value) => value.toUpperCase())
    .refine(isRegion, "must be a two-letter country code, such as US or GB")
    .optional()
    .describe("The country of numbers that are written without `+`, such as `US`."),
  groups: groupsSchema.prefault({}).describe("Which groups are let in, and when the agent speaks there."),
  mergeWindowMs: count()
    .default(2500)
    .describe("Texts from one sender this close together are one turn, up to 10 s. 0 is off."),
  sendsPerMinute: count().default(30).describe("The most bubbles that one line sends in a minute. 0 is off."),
  turnsPerMinute: count()
    .default(20)
    .describe("A chat that goes back and forth faster than this, or like a machine, is paused. 0 turns both off."),
  sendSettleMs: count(1)
    .optional()
    .describe("How long a text of unknown outcome may still appear. The default is the provider's."),
  pollMs: count(10)
    .optional()
    .describe("How often to read the provider's log without a wake-up. The default is the provider's."),
  maxAgeMs: count(1).default(DAY).describe("An older message or unsent reply becomes a dead letter."),
  typing: flag().default(true).describe("Show the typing dots while the agent works."),
  readReceipts: flag().default(true).describe("Mark admitted messages as read."),
  edits: choice(["note", "events"])
    .default("note")
    .describe(
      "A late edit or unsend is sent as a `note`, or as UPDATED and DELETED `events`, which Talon 0.2.11 refuses.",
    ),
  tapbacksStartTurns: flag().default(false).describe("A tapback on the agent's message starts a turn."),
  bubblePerParagraph: flag().default(false).describe("Send each paragraph of a reply as its own bubble."),
  errorNotice: text()
    .default("Sorry, something went wrong on my side. Please send that again.")
    .describe("What the person gets when a turn fails."),
  recoverReplies: flag().default(true).describe("Look in Talon for replies that it failed to post."),
  timeZone: timeZone()
    .optional()
    .describe("The zone of reminders and quiet hours, such as `America/New_York`. Defaults to the host's."),
  people: z
    .array(personSchema, "must be a list: start each person with `- name:`")
    .default([])
    .describe("People whom the account knows by name. Listing someone does not let them in."),
  joinDms: flag()
    .default(false)
    .describe("All of a person's DMs, at any of their addresses in `people`, are one Talon conversation."),
  briefing: flag().default(false).describe("Tell the agent who is writing, their local time, and what it missed."),
  readDocuments: flag().default(false).describe("Give the agent the text of PDF, Word and plain-text files."),
  tools: toolNames()
    .default([])
    .describe('The [tools](tools.md) that the agent gets: a list, or `"*"` for the usual ones.'),
  toolServers: toolServersSchema
    .default([])
    .describe("Other MCP servers whose tools the agent gets. A risky call waits for [approval](business.md)."),
  openingHours: openingHours()
    .optional()
    .describe('When staff are in, such as `["Mon-Fri 09:00-17:00", "Sat 09:00-12:00"]`.'),
  awayMessage: text()
    .optional()
    .describe("What someone who waits for staff is told outside `openingHours`. The default says when they are back."),
  newChatsPerDay: count()
    .default(50)
    .describe("The most people who have never written that one line texts in a day. 0 is off."),
  quietHours: dailyRange()
    .optional()
    .describe("When what nobody asked for waits, such as `22:00-08:00`, in the person's zone."),
  mode: choice(["agent", "review"])
    .default("agent")
    .describe("The mode that a chat starts in. In `review` the agent's replies wait as drafts."),
  ownMessages: choice(["ignore", "takeover"])
    .default("ignore")
    .describe("With `takeover`, a text that the account's owner sends silences the agent in that chat."),
  takeoverMs: count(1)
    .default(30 * MINUTE)
    .describe("How long that lasts after the owner's latest text."),
  selfChat: flag().default(false).describe("The owner talks to the agent in their note-to-self chat."),
  dms: dmsSchema.prefault({}).describe("When the agent speaks in DMs."),
  replyPrefix: text()
    .refine((value) => value.trim() && value.length <= 40, "must be 1 to 40 characters, not all spaces")
    .optional()
    .describe("Goes before each bubble that no person wrote."),
  commands: z
    .union([flag(), choice(["owner"])], "must be true, false or owner")
    .default(false)
    .describe("Take commands by text, such as `/new`. With `owner`, only the owners have them."),
  owner: list()
    .default([])
    .describe("Addresses that are let in, have the owner's commands, and hear of strangers and hand-offs."),
  optOut: optOutSchema.optional().describe("Lets a person stop all texts to them."),
  turnsPerDay: count().default(0).describe("The most turns that one person can start in a day. 0 is off."),
  tokensPerDay: count()
    .default(0)
    .describe("The most model tokens that one person's turns can use in a day. 0 is off."),
  accountTokensPerDay: count().default(0).describe("The same for all of the account's turns together. 0 is off."),
  pictures: flag().default(true).describe("Show photos to the model. Without this it gets only their labels."),
  progressAfterMs: count()
    .default(0)
    .describe("Once a turn has run this long, send what the model wrote before its tool call. 0 is off."),
  listStrangers: flag()
    .default(true)
    .describe("List those who are not let in, for you to decide on. If not, nothing of theirs is stored."),
  keepStrangerTexts: flag()
    .default(true)
    .describe("Hold what a stranger writes until they are allowed. If not, they are only counted."),
});

/** The mapping that a schema describes, whether it is optional, has a default, or is a list of such mappings. */
export function mappingIn(schema: z.core.$ZodType | undefined): z.ZodObject | undefined {
  if (schema instanceof z.ZodObject || !schema) return schema;
  const { innerType, element } = schema._zod.def as { innerType?: z.ZodType; element?: z.ZodType };
  return mappingIn(innerType ?? element);
}

export function keysAt(schema: z.ZodObject, path: PropertyKey[]): string[] {
  const keys = path.filter((key) => typeof key === "string");
  return Object.keys(
    keys.reduce<z.ZodObject | undefined>((mapping, key) => mappingIn(mapping?.shape[key]), schema)?.shape ?? {},
  );
}

export type Tenant = z.output<typeof tenantSchema> & {
  /** At run time. It can then make us call no private address that `allowedHosts` does not name. */
  isAdded?: boolean;
  /** Set if its Talon is the one that `serve` runs. */
  embedded?: Embedded;
};

export function keysOfTenant({ apiKey, previousApiKeys }: Tenant): string[] {
  return [apiKey, ...previousApiKeys];
}

export function secretsOfTenant(tenant: Tenant): string[] {
  return [...keysOfTenant(tenant), ...tenant.webhooks.map((webhook) => webhook.secret)];
}
