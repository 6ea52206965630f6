// The chat demo: one question, and its answer as it comes.
import { Tokenizer } from "@huggingface/tokenizers";
import { generate, InferenceSession } from "kernelry";

import { deviceTitle, openDevice } from "../device.js";
import { byId, letPageDraw, say } from "../dom.js";
import { using } from "../download.js";
import { messageOf } from "../format.js";

const MODEL = "https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main/";

const parameters = new URLSearchParams(location.search);
const answer = byId("answer", HTMLElement);
const status = byId("status", HTMLElement);
const askButton = byId("ask", HTMLButtonElement);
const stopButton = byId("stop", HTMLButtonElement);

interface Model {
  session: InferenceSession;
  tokenizer: Tokenizer;
  title: string;
}

let model: Model | undefined;

/** `?model=` names another folder with tokenizer.json and onnx/model_q4.onnx. */
async function load(): Promise<Model> {
  const folder = (parameters.get("model") || MODEL).replace(/\/*$/, "/");
  const choice = parameters.get("device");
  const { device, info, notice } = await openDevice(choice === "webgpu" || choice === "cpu" ? choice : "auto");
  say(byId("notice", HTMLElement), notice);
  const onProgress = (received: number): void => {
    status.textContent = `Downloading the model: ${(received / 1e6).toFixed(0)} MB`;
  };
  const read = async (file: Blob): Promise<Tokenizer> => new Tokenizer(JSON.parse(await file.text()) as object, {});
  const tokenizer = await using(`${folder}tokenizer.json`, onProgress, read);
  const session = await using(`${folder}onnx/model_q4.onnx`, onProgress, (file) =>
    InferenceSession.create(file, { device }),
  );
  return { session, tokenizer, title: deviceTitle(info) };
}

async function stream(question: string): Promise<void> {
  const { session, tokenizer, title } = (model ??= await load());
  status.textContent = "Answering…";
  const prompt = `<|im_start|>user\n${question}<|im_end|>\n<|im_start|>assistant\n`;
  const stopTokens = tokenizer.encode("<|im_end|>").ids.slice(-1);
  const times: number[] = [];
  let drawn = 0;
  for await (const piece of generate(session, prompt, { tokenizer, stopTokens })) {
    answer.append(piece);
    times.push(performance.now());
    if (stopButton.disabled) break;
    if (performance.now() - drawn < 30) continue;
    await letPageDraw();
    drawn = performance.now();
  }
  const seconds = ((times.at(-1) ?? 0) - (times[0] ?? 0)) / 1000;
  status.textContent =
    seconds > 0 ? `Done: ${((times.length - 1) / seconds).toFixed(0)} tokens a second on ${title}.` : "Done.";
}

stopButton.addEventListener("click", () => (stopButton.disabled = true));
byId("form", HTMLFormElement).addEventListener("submit", (event) => {
  event.preventDefault();
  [askButton.disabled, stopButton.disabled, answer.textContent] = [true, false, ""];
  say(byId("error", HTMLElement), "");
  stream(byId("question", HTMLInputElement).value)
    .catch((error: unknown) => {
      say(byId("error", HTMLElement), messageOf(error));
      status.textContent = "Failed.";
    })
    .finally(() => ([askButton.disabled, stopButton.disabled] = [false, true]));
});
