// The search demo: ranks the corpus against the query whenever either changes.
import { deviceTitle, openDevice } from "../device.js";
import { bar, byId, element, keepInAddress, letPageDraw, say } from "../dom.js";
import { counted, duration, messageOf } from "../format.js";
import { dot, Embedder } from "./embedder.js";

const MODEL = "https://huggingface.co/Xenova/all-MiniLM-L6-v2/resolve/main/";
const SHOWN = 8;

const query = byId("query", HTMLInputElement);
const corpus = byId("corpus", HTMLTextAreaElement);
const deviceMenu = byId("device", HTMLSelectElement);
const progress = byId("progress", HTMLProgressElement);
const status = byId("status", HTMLElement);
const results = byId("results", HTMLOListElement);
const failure = byId("failure", HTMLElement);
const parameters = new URLSearchParams(location.search);

interface Model {
  choice: string;
  title: string;
  embedder: Embedder;
  /** By text: of the corpus and the query. */
  vectors: Map<string, Float32Array>;
}

let model: Model | undefined;
let working = false;

function showProgress(text: string, share: number): void {
  if (status.textContent !== text) status.textContent = text;
  progress.value = share;
  progress.classList.toggle("done", share === 1);
}

function showDownload(received: number, total: number): void {
  const megabytes = (bytes: number): string => (bytes / 1e6).toFixed(0);
  const whole = total > 0 ? ` of ${megabytes(total)}` : "";
  showProgress(`Downloading the model: ${megabytes(received)}${whole} MB`, total > 0 ? received / total : 0);
}

async function load(choice: string): Promise<Model> {
  showProgress("Loading the model…", 0);
  try {
    const { device, info, notice } = await openDevice(choice === "webgpu" || choice === "cpu" ? choice : "auto");
    say(byId("notice", HTMLElement), notice);
    const embedder = await Embedder.load(parameters.get("model") || MODEL, device, showDownload);
    return { choice, title: deviceTitle(info), embedder, vectors: new Map() };
  } catch (error) {
    const advice = "Check the connection, or add ?model= and the address of a copy to this page's address.";
    throw new Error(`The model could not be loaded: ${messageOf(error)}. ${advice}`, { cause: error });
  }
}

function showRanking(vectors: Model["vectors"], asked: string, sentences: string[]): void {
  const target = vectors.get(asked);
  if (!target) return results.replaceChildren();
  const scored = sentences.flatMap((sentence) => {
    const vector = vectors.get(sentence);
    return vector ? [{ sentence, score: dot(vector, target) }] : [];
  });
  const best = scored.sort((a, b) => b.score - a.score).slice(0, SHOWN);
  const items = best.map(({ sentence, score }) => {
    const text = element("span", { className: "sentence" }, sentence);
    return element("li", {}, text, element("span", { className: "score" }, score.toFixed(2)), bar(score));
  });
  results.replaceChildren(...items);
}

/** Does one piece of what the inputs call for now, so that typing never queues up work. False if none is left. */
async function step(): Promise<boolean> {
  if (model?.choice !== deviceMenu.value) {
    await model?.embedder.session.release();
    model = undefined; // in case loading fails
    model = await load(deviceMenu.value);
    return true;
  }
  const { embedder, vectors, title } = model;
  const asked = query.value.trim();
  const sentences = [...new Set(corpus.value.split("\n").map((line) => line.trim()))].filter(Boolean);
  const needed = new Set([asked, ...sentences].filter(Boolean));
  const missing = [...needed].find((text) => !vectors.has(text));
  if (missing === undefined) {
    for (const text of vectors.keys()) if (!needed.has(text)) vectors.delete(text);
    showRanking(vectors, asked, sentences);
    showProgress(`${counted(sentences.length, "sentence")} ready.`, 1);
    return false;
  }

  const done = sentences.filter((sentence) => vectors.has(sentence)).length;
  if (done < sentences.length) showProgress("Embedding the sentences…", done / sentences.length);
  const { vector, tokens, seconds } = await embedder.embed(missing);
  vectors.set(missing, vector);
  byId("timing", HTMLElement).textContent = `Last embedding: ${tokens} tokens in ${duration(seconds)} on ${title}`;
  showRanking(vectors, asked, sentences);
  return true;
}

async function catchUp(): Promise<void> {
  if (working) return;
  working = true;
  failure.hidden = true;
  results.ariaBusy = "true";
  try {
    while (await step()) await letPageDraw();
  } catch (error) {
    failure.hidden = false;
    byId("error", HTMLElement).textContent = messageOf(error);
    showProgress("Failed.", 0);
  }
  results.ariaBusy = "false";
  working = false;
}

function onText(): void {
  // A failed download is tried again on request, not at every key.
  if (model) void catchUp();
}

query.value = parameters.get("q") ?? query.value;
deviceMenu.value = ["webgpu", "cpu"].find((name) => name === parameters.get("device")) ?? "auto";
query.addEventListener("input", () => {
  keepInAddress({ q: query.value });
  onText();
});
corpus.addEventListener("input", onText);
deviceMenu.addEventListener("change", () => {
  keepInAddress({ device: deviceMenu.value === "auto" ? "" : deviceMenu.value });
  void catchUp();
});
byId("retry", HTMLButtonElement).addEventListener("click", () => void catchUp());
void catchUp();
