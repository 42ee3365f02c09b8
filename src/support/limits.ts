const MIB = 1024 * 1024;

/** Fixed limits, all well above real use. */
export const limits = {
  bodyBytes: 2 * MIB,
  jsonDepth: 32,
  idLength: 512,
  textLength: 200_000,
  attachmentsPerMessage: 32,
  fileBytes: 100 * MIB,
  failedLoginsPerMinute: 100,
  waitingSenders: 200,
  heldPerSender: 20,
  journeySteps: 50,
} as const;
