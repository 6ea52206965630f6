// What the tests in Chromium share: the browser and its pages.
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

const FLAGS = [
  "--enable-unsafe-webgpu", // allows the software adapter where there is no GPU
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

function findChromium() {
  if (process.env.CHROMIUM) return process.env.CHROMIUM;
  const folders = (process.env.PATH ?? "").split(delimiter);
  const places = ["chromium", "chromium-browser"].flatMap((name) => folders.map((folder) => join(folder, name)));
  const found = places.find((place) => existsSync(place));
  if (!found) throw new Error("These tests need Chromium: put it on PATH, or its path in CHROMIUM.");
  return found;
}

export function launchChromium() {
  return chromium.launch({ executablePath: findChromium(), headless: true, args: FLAGS });
}

// Runs in the page. What a page says of its device is no proof that WebGPU did the work.
function countDispatches() {
  globalThis.dispatchCount = 0;
  const pass = globalThis.GPUComputePassEncoder?.prototype;
  if (!pass) return;
  const { dispatchWorkgroups } = pass;
  pass.dispatchWorkgroups = function (...counts) {
    globalThis.dispatchCount++;
    return dispatchWorkgroups.apply(this, counts);
  };
}

/** A page with storage of its own. `errors` gathers what it throws, and `dispatches()` counts since it loaded. */
export async function openPage(browser, { webgpu = true } = {}) {
  const page = await browser.newPage();
  page.setDefaultTimeout(120_000);
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  await page.addInitScript(countDispatches);
  if (!webgpu) await page.addInitScript(() => delete Navigator.prototype.gpu);
  return { page, errors, dispatches: () => page.evaluate(() => globalThis.dispatchCount) };
}
