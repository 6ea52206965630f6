// The page that tests and times the kernels: joins the form, the runs and the views.
import { listKernels } from "kernelry";

import { isSoftware, openDevice, type OpenDevice } from "../device.js";
import { byId, say } from "../dom.js";
import { counted, duration, messageOf } from "../format.js";
import { showAdapter } from "./adapter-view.js";
import { showBenchmarks } from "./chart.js";
import { offerChoices, readChoices } from "./choices.js";
import { download, saveAs, type Report } from "./report.js";
import { chosenBenchCases, runBenchmarks, runTests, type Run } from "./runs.js";
import { ShaderView } from "./shader-view.js";
import { showTests } from "./test-view.js";
import { runTuning } from "./tuning.js";

const controls = byId("controls", HTMLFieldSetElement);
const testButton = byId("run-tests", HTMLButtonElement);
const benchButton = byId("run-benchmarks", HTMLButtonElement);
const tuneButton = byId("run-tuning", HTMLButtonElement);
const tableInput = byId("load-table", HTMLInputElement);
const stopButton = byId("stop", HTMLButtonElement);
const reportButton = byId("download", HTMLButtonElement);
const progress = byId("progress", HTMLProgressElement);
const status = byId("status", HTMLElement);

let opened: OpenDevice;
let report: Report | undefined;
let shaders: ShaderView;
let stopper: AbortController | undefined;
// Changes of the form and runs take turns, so that a run has the device that was chosen before it.
let lastTurn = Promise.resolve();

function inTurn(work: () => Promise<void>): void {
  lastTurn = lastTurn.then(work).catch((error: unknown) => {
    say(byId("error", HTMLElement), messageOf(error));
    status.textContent = "Failed.";
  });
}

function showResults(): void {
  showTests(report?.tests ?? []);
  showBenchmarks(report?.benchmarks ?? []);
}

async function applyChoices(): Promise<void> {
  const choices = readChoices();
  opened = await openDevice(choices.device);
  const { device, info, notice } = opened;
  if (report?.device.kind !== info.kind) {
    report = { device: info, tests: [], benchmarks: [] };
    showAdapter(info);
    showResults();
    shaders.use(device);
    progress.value = 0;
    status.textContent = "Ready.";
  }
  say(byId("notice", HTMLElement), notice);

  const cases = await chosenBenchCases(device, choices);
  const slow = isSoftware(info) || info.kind === "cpu";
  const warning = slow ? " Without a GPU a large one takes minutes, so choose small ones, such as “128x”." : "";
  byId("case-count", HTMLElement).textContent = `${counted(cases.length, "case")} chosen.${warning}`;
  testButton.disabled = choices.operators.length === 0;
  benchButton.disabled = tuneButton.disabled = cases.length === 0;
  controls.disabled = reportButton.disabled = false;
}

async function test(run: Run, into: Report): Promise<void> {
  into.tests = [];
  showTests(into.tests);
  for await (const result of runTests(run)) {
    into.tests.push(result);
    showTests(into.tests);
  }
}

async function benchmark(run: Run, into: Report): Promise<void> {
  into.benchmarks = [];
  showBenchmarks(into.benchmarks);
  for await (const result of runBenchmarks(run)) {
    into.benchmarks.push(result);
    showBenchmarks(into.benchmarks);
  }
}

function start(work: typeof test, button: HTMLButtonElement): void {
  const { signal } = (stopper = new AbortController());
  const onProgress = (share: number, activity: string): void => {
    progress.value = share;
    if (!signal.aborted && status.textContent !== `${activity}…`) status.textContent = `${activity}…`;
  };
  const setRunning = (running: boolean): void => {
    const [from, to] = running ? [button, stopButton] : [stopButton, button];
    const hadFocus = document.activeElement === from;
    controls.disabled = testButton.disabled = benchButton.disabled = tuneButton.disabled = running;
    stopButton.disabled = !running;
    if (hadFocus) to.focus({ preventScroll: true });
  };
  inTurn(async () => {
    const began = performance.now();
    say(byId("error", HTMLElement), "");
    setRunning(true);
    try {
      if (report) await work({ device: opened.device, choices: readChoices(), signal, onProgress }, report);
    } finally {
      setRunning(false);
    }
    await applyChoices();
    if (!signal.aborted) progress.value = 1;
    status.textContent = signal.aborted ? "Stopped." : `Finished in ${duration((performance.now() - began) / 1000)}.`;
  });
}

testButton.addEventListener("click", () => start(test, testButton));
benchButton.addEventListener("click", () => start(benchmark, benchButton));
tuneButton.addEventListener("click", () => start(runTuning, tuneButton));
byId("save-table", HTMLButtonElement).addEventListener("click", () =>
  inTurn(async () => saveAs("tuning.json", await opened.device.tuning())),
);
tableInput.addEventListener("change", () =>
  inTurn(async () => {
    const [file] = tableInput.files ?? [];
    if (!file) return;
    const taken = await opened.device.loadTuning(await file.text());
    status.textContent = taken ? `Loaded ${file.name}.` : `${file.name} is no tuning table for this device.`;
  }),
);
reportButton.addEventListener("click", () => report && download(report));
stopButton.addEventListener("click", () => {
  stopper?.abort();
  status.textContent = "Stopping after this case…";
});

inTurn(async () => {
  const operators = await listKernels();
  const unknown = offerChoices(operators, () => inTurn(applyChoices));
  if (unknown.length > 0) say(byId("error", HTMLElement), `The link names unknown operators: ${unknown.join(", ")}.`);
  const chosen = readChoices().operators;
  shaders = new ShaderView(operators, chosen.find((name) => name === "ai.onnx.Gemm") ?? chosen[0]);
  await applyChoices();
});
