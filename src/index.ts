export * from "./provider/index.js";
export { type CallbackRefusal, CallbackVerificationError, CallbackVerifier } from "./talon/signing.js";
