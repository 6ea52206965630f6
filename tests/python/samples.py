"""The code samples of the docs, and the files that they speak of. As a program it writes those into a folder."""

import re
import sys
from pathlib import Path

import numpy as np
import onnx
from safetensors.numpy import save_file

import llamas
from support import ROOT, cli

HEADER = '<ir_version: 9, opset_import: ["" : 18]>'
MODELS = {
    "model.onnx": """g (int64[batch, length] input_ids) => (logits) {
      x = Cast <to = 1> (input_ids)  logits = Softmax(x) }""",
    "encoder.onnx": """g (int64[1, n] input_ids, int64[1, n] attention_mask, int64[1, n] token_type_ids) =>
      (last_hidden_state) { both = Add(input_ids, token_type_ids)  last_hidden_state = Mul(both, attention_mask) }""",
    "cached.onnx": 'g (float[1, 3, n, 64] "past.key") => (logits, "present.key") {'
    ' logits = ReduceSum("past.key")  "present.key" = Neg("past.key") }',
}


def samples():
    """The page, the language and the code of each."""
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        for language, code in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
            yield page.name, language, code


def write_files(folder):
    for name, text in MODELS.items():
        onnx.save(onnx.parser.parse_model(HEADER + text), folder / name)
    llama = llamas.exported("tiny", "q4")
    onnx.save(onnx.load(llama / "model.onnx"), folder / "model_q4.onnx")
    tokenizer = (llama / "tokenizer.json").read_text()
    for number, word in enumerate(["Once", "upon", "a", "time"], 10):
        tokenizer = tokenizer.replace(f'"w{number}"', f'"{word}"')
    (folder / "tokenizer.json").write_text(tokenizer)
    np.save(folder / "ids.npy", np.int64([[1, 2, 3, 4, 5]]))
    np.save(folder / "a.npy", np.ones((2, 4), np.float32))
    save_file({"dense.weight": np.ones((3, 4), np.float32)}, folder / "model.safetensors")
    assert cli("new", "com.example.Softsign", folder / "path/to/package").returncode == 0


if __name__ == "__main__":
    write_files(Path(sys.argv[1]))
