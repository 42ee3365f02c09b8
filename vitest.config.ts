import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    globalSetup: "test/support/global-setup.ts",
    setupFiles: "test/support/setup.ts",
    // Generous, since they only bound a test that is failing anyway.
    testTimeout: 240_000,
    hookTimeout: 90_000,
    // Most tests wait on other processes, so there is room for more of them than there are cores.
    maxWorkers: 3,
    // Loading the source again for each file would take a quarter of the run.
    isolate: false,
    expect: { requireAssertions: true, poll: { timeout: 60_000, interval: 50 } },
    server: { deps: { external: [/examples\//, /dist\//] } },
  },
});
