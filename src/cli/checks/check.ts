export interface Check {
  name: string;
  account?: string;
  result: "ok" | "warn" | "fail";
  detail: string;
  fix?: string;
}

export type Explained = { detail: string; remedy?: string };

export const passed = (name: string, detail: string): Check => ({ name, result: "ok", detail });
export const failed = (name: string, { detail, remedy }: Explained): Check => ({
  name,
  result: "fail",
  detail,
  fix: remedy || "Look in the host's log.",
});
export const warned = (name: string, { detail, remedy }: Explained): Check => ({
  name,
  result: "warn",
  detail,
  fix: remedy,
});
