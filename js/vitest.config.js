import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    // Software adapters compile slowly.
    testTimeout: 180_000,
    hookTimeout: 600_000,
    // The package as it is built, not as Vite would transform it.
    server: { deps: { external: [/\/dist\//] } },
    maxWorkers: 2,
    restoreMocks: true,
  },
});
