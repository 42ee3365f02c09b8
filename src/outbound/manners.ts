import type { AccountContext } from "../accounts/context.js";

/** Makes one call at a time for each chat, and of those that wait, only the latest. Failures are let go. */
class LatestCall {
  private readonly waiting = new Map<string, () => Promise<void> | undefined>();
  private readonly running = new Map<string, Promise<void>>();

  make(chat: string, call: () => Promise<void> | undefined): void {
    this.waiting.set(chat, call);
    if (!this.running.has(chat)) this.running.set(chat, this.drain(chat));
  }

  async finished(): Promise<void> {
    await Promise.all(this.running.values());
  }

  private async drain(chat: string): Promise<void> {
    // Lets the calls of one burst collapse into the last.
    await Promise.resolve();
    for (let call = this.waiting.get(chat); call; call = this.waiting.get(chat)) {
      this.waiting.delete(chat);
      await call()?.catch(() => {});
    }
    this.running.delete(chat);
  }
}

/** Typing dots and read marks. They run beside the queues, so that neither can delay a message. */
export class Manners {
  private readonly typingCalls = new LatestCall();
  private readonly readCalls = new LatestCall();
  /** The chats in which Talon says that a turn is under way, each with the timer that ends it if Talon never does. */
  private readonly turns = new Map<string, NodeJS.Timeout>();

  constructor(private readonly context: AccountContext) {}

  isTyping(chat: string): boolean {
    return this.turns.has(chat);
  }

  setTyping(chat: string, typing: boolean): void {
    const { connection, settings, timings } = this.context;
    clearTimeout(this.turns.get(chat));
    this.turns.delete(chat);
    if (typing) {
      const timer = setTimeout(() => this.setTyping(chat, false), timings.typingTimeoutMs);
      this.turns.set(chat, timer);
    }
    if (settings.typing) this.typingCalls.make(chat, () => connection.setTyping?.(chat, typing));
  }

  markRead(chat: string): void {
    const { connection, settings } = this.context;
    if (settings.readReceipts) this.readCalls.make(chat, () => connection.markRead?.(chat));
  }

  async stop(): Promise<void> {
    for (const chat of [...this.turns.keys()]) this.setTyping(chat, false);
    await this.typingCalls.finished();
  }
}
