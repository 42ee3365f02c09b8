import { createCipheriv, createDecipheriv, createHash, hkdfSync, randomBytes, timingSafeEqual } from "node:crypto";
import { UserError } from "./errors.js";

export function randomToken(): string {
  return randomBytes(32).toString("base64url");
}

export function shortHash(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, 16);
}

export function digest(text: string): Buffer {
  return createHash("sha256").update(text).digest();
}

/** Compares digests, so that neither the content nor the length shows in the time it takes. */
export function safeEqual(left: string, right: string): boolean {
  return timingSafeEqual(digest(left), digest(right));
}

const NONCE_BYTES = 12;
const TAG_BYTES = 16;

/** Seals stored credentials with AES-256-GCM. */
export class Sealer {
  private readonly key: Buffer;

  constructor(secretKey: string) {
    this.key = Buffer.from(hkdfSync("sha256", secretKey, "", "talon-imessage seal v1", 32));
  }

  seal(text: string): string {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv("aes-256-gcm", this.key, nonce);
    const body = Buffer.concat([cipher.update(text, "utf8"), cipher.final()]);
    return Buffer.concat([nonce, cipher.getAuthTag(), body]).toString("base64url");
  }

  open(sealed: string): string {
    const bytes = Buffer.from(sealed, "base64url");
    try {
      const decipher = createDecipheriv("aes-256-gcm", this.key, bytes.subarray(0, NONCE_BYTES));
      decipher.setAuthTag(bytes.subarray(NONCE_BYTES, NONCE_BYTES + TAG_BYTES));
      return Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES + TAG_BYTES)), decipher.final()]).toString();
    } catch {
      throw new UserError(
        "The stored credentials do not open with this secretKey. Restore the key that they were sealed with " +
          "(the secretKey setting, or secret.key in dataDir). Nothing was changed.",
      );
    }
  }
}
