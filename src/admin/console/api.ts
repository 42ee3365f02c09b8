import type * as api from "../../gen/talon_imessage/admin/v1/admin_pb.js";

/** The host writes every plain field out, and no number is ever NaN, so the JSON has the messages' own shapes. */
interface Methods {
  GetStatus: [api.GetStatusRequestJson, api.GetStatusResponse];
  GetTraffic: [api.GetTrafficRequestJson, api.GetTrafficResponse];
  ListSenders: [api.ListSendersRequestJson, api.ListSendersResponse];
  DecideSender: [api.DecideSenderRequestJson, api.Changed];
  ListMessages: [api.ListMessagesRequestJson, api.ListMessagesResponse];
  GetMessage: [api.GetMessageRequestJson, api.Message];
  RetryMessages: [api.RetryMessagesRequestJson, api.Changed];
  DropMessages: [api.DropMessagesRequestJson, api.Changed];
}

export class SignedOutError extends Error {}

const TOKEN = "talon-imessage-token";

export const token = {
  get: (): string | null => sessionStorage.getItem(TOKEN),
  set: (value: string): void => sessionStorage.setItem(TOKEN, value),
  clear: (): void => sessionStorage.removeItem(TOKEN),
};

/** A unary call in the Connect protocol. The URL is relative, so the console also works under a proxy's prefix. */
export async function call<Name extends keyof Methods>(
  name: Name,
  request: Methods[Name][0],
): Promise<Methods[Name][1]> {
  const response = await fetch(`talon_imessage.admin.v1.AdminService/${name}`, {
    method: "POST",
    headers: { "content-type": "application/json", authorization: `Bearer ${token.get()}` },
    body: JSON.stringify(request),
    signal: AbortSignal.timeout(10_000),
  });
  if (response.status === 401 || response.status === 429) throw new SignedOutError();
  const body = await response.json();
  if (!response.ok) throw new Error(body.message ?? body.error);
  return body;
}
