export class RpcError extends Error {
  constructor(
    readonly code: number,
    readonly data: unknown,
  ) {
    super("Error");
  }
}
