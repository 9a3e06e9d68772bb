"""distilgpt2 with its linear layers quantised: their memory, and the perplexity of a short text.

It needs huggingface_hub and safetensors, and downloads 350 MB once.
"""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

import cgemm

MODEL, LAYERS, HEADS = "distilbert/distilgpt2", 6, 12
TEXT = (
    "The library opens at nine in the morning and closes at six in the evening. Anyone who lives in the "
    "city can borrow up to ten books at a time, and keep them for three weeks. If a book is not on the "
    "shelf, the staff will order it from another branch, and send you a message when it has arrived."
)


def perplexity(weights: dict[str, Any], tokens: np.ndarray) -> float:
    def linear(x: np.ndarray, name: str, epilogue: str | None = None) -> np.ndarray:
        return cgemm.gemm(x, weights[f"{name}.weight"].T, c=weights[f"{name}.bias"], epilogue=epilogue)

    def normalize(x: np.ndarray, name: str) -> np.ndarray:
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    length = len(tokens) - 1
    x = weights["wte.weight"][tokens[:-1]] + weights["wpe.weight"][:length]
    future = np.triu(np.full((length, length), -np.inf, np.float32), 1)
    for layer in (f"h.{i}" for i in range(LAYERS)):
        mixed = linear(normalize(x, f"{layer}.ln_1"), f"{layer}.attn.c_attn")
        queries, keys, values = mixed.reshape(length, 3, HEADS, -1).transpose(1, 2, 0, 3)
        scores = cgemm.gemm(queries, keys.mT, keys.shape[-1] ** -0.5, c=future)
        attended = cgemm.gemm(np.exp(scores - cgemm.logsumexp(scores, keepdims=True)), values)
        x = x + linear(attended.transpose(1, 0, 2).reshape(length, -1), f"{layer}.attn.c_proj")
        hidden = linear(normalize(x, f"{layer}.ln_2"), f"{layer}.mlp.c_fc", "gelu_tanh")
        x = x + linear(hidden, f"{layer}.mlp.c_proj")
    x, words = normalize(x, "ln_f"), weights["wte.weight"]
    totals = cgemm.gemm(x, words.T, epilogue=cgemm.logsumexp)
    return float(np.exp(np.mean(totals - (x * words[tokens[1:]]).sum(-1))))


if __name__ == "__main__":
    vocabulary = json.loads(Path(hf_hub_download(MODEL, "vocab.json")).read_bytes())
    # Each word of this text is a token, which spells its leading space in this way.
    tokens = np.array([vocabulary[word.replace(" ", "\u0120")] for word in re.findall(r" ?\w+|[.,]", TEXT)])
    stored = load_file(hf_hub_download(MODEL, "model.safetensors"))
    weights = {name.removeprefix("transformer."): x for name, x in stored.items()}
    # GPT-2 keeps these as (inputs, outputs), and blocks should run along the inputs.
    plain = {name: x.T.copy() for name, x in weights.items() if ".c_" in name and x.ndim == 2}

    for format in None, "int8", "int4":
        layers = {name: cgemm.quantize(x, format) if format else x for name, x in plain.items()}
        megabytes = sum(x.nbytes for x in layers.values()) / 1e6
        found = perplexity(weights | layers, tokens)
        print(f"{format or 'float32':8} {megabytes:6.1f} MB, perplexity {found:.2f}")
