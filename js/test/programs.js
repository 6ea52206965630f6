// Other programs that the tests run: Python makes their models and references.
import { execFile } from "node:child_process";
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
