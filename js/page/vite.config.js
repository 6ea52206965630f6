// Serves and builds the pages. The relative base lets the build be hosted under any path.
import { fileURLToPath } from "node:url";
import { defineConfig } from "vite";

const pages = ["index.html", "search.html", "chat.html"].map((name) => fileURLToPath(new URL(name, import.meta.url)));

export default defineConfig({
  base: "./",
  // A wrong address must be a 404, not the first page.
  appType: "mpa",
  build: { rolldownOptions: { input: pages } },
});
