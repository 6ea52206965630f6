// Other programs that the tests run: Python makes their models and references.
import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

/** Gives what the program prints. If it fails, the error has all its output. */
export async function outputOf(program, args, options = {}) {
  try {
    return (await promisify(execFile)(program, args, { maxBuffer: 2 ** 26, ...options })).stdout;
  } catch (error) {
    throw new Error(`${error.message}\n${error.stdout ?? ""}`, { cause: error });
  }
}

export function python(script, ...args) {
  const program = process.env.KERNELRY_PYTHON;
  if (!program) throw new Error("Set KERNELRY_PYTHON to a Python with requirements/test.txt.");
  return outputOf(program, ["-c", script, ...args], { env: { ...process.env, ORT_DISABLE_TELEMETRY: "1" } });
}

/** The path of one of MiniLM's files, which is downloaded the first time. */
export async function miniLmFile(name) {
  const script = "import sys, huggingface_hub; print(huggingface_hub.hf_hub_download(*sys.argv[1:]))";
  return (await python(script, "Xenova/all-MiniLM-L6-v2", name)).trim();
}

/** A small Llama in one file, its tokenizer's, and the tokens that follow the prompt in Python. */
export async function tinyLlama(prompt) {
  const code = `
import json, os, sys, kernelry, llamas, onnx
folder = llamas.exported("tiny", "q4")
model = folder / "whole.onnx"
onnx.save(onnx.load(folder / "model.onnx"), folder / f"{os.getpid()}.onnx")
os.replace(folder / f"{os.getpid()}.onnx", model)
def tokens(**options):
    session = kernelry.InferenceSession(model, "cpu")
    return list(kernelry.generate(session, json.loads(sys.argv[1]), max_new_tokens=8, **options))
drawn = tokens(temperature=0.8, top_k=50, top_p=0.9, seed=7)
print(json.dumps({"model": str(model), "tokenizer": str(folder / "tokenizer.json"), "greedy": tokens(), "drawn": drawn}))`;
  return JSON.parse(await python(code, JSON.stringify(prompt)));
}

/** The path of a small decoder that concatenates its cache. */
export async function spelledDecoder() {
  const script = `
import sys
sys.path.append(sys.argv[1])
import spelled_decoders
print(spelled_decoders.exported("mistral", "sdpa"))`;
  return (await python(script, fileURLToPath(new URL("../../tests/python", import.meta.url)))).trim();
}
