import { defineConfig } from "vitest/config";
import { BaseSequencer } from "vitest/node";

// The longest files start first, and the short ones fill the gaps.
class PackagesFirst extends BaseSequencer {
  async sort(files) {
    const place = ({ moduleId }) => (moduleId.includes("/test/packages-") ? 0 : 1);
    return (await super.sort(files)).sort((a, b) => place(a) - place(b));
  }
}

export default defineConfig({
  test: {
    // Software adapters compile slowly: minutes for a model, on a busy machine.
    testTimeout: 600_000,
    hookTimeout: 600_000,
    // The package as it is built, not as Vite would transform it.
    server: { deps: { external: [/\/dist\//] } },
    env: { KERNELRY_TUNING: "none" }, // not the table of whoever runs the tests
    maxWorkers: 2,
    sequence: { sequencer: PackagesFirst },
    unstubEnvs: true,
    restoreMocks: true,
  },
});
