/**
 * Loading modules grows V8's young heap by some 25 MB, which a quiet process can keep for minutes. This asks for
 * it back, at the price of one full collection. A Node that was built without the inspector simply keeps it.
 */
export async function shrinkHeap(): Promise<void> {
  const inspector = await import("node:inspector/promises").catch(() => undefined);
  if (!inspector) return;
  // The session is inside this process, and opens no port.
  const session = new inspector.Session();
  session.connect();
  await session.post("HeapProfiler.collectGarbage").finally(() => session.disconnect());
}
