"""Transformers with the sizes of well-known ones and random weights, in plain PyTorch."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn import functional


class Sizes(NamedTuple):
    layers: int
    width: int
    hidden: int
    words: int
    gated: bool = False  # And without biases.


MODELS = {
    "bert": Sizes(12, 768, 3072, 30522),
    "gpt2": Sizes(12, 768, 3072, 50257),
    "llama": Sizes(4, 2048, 5632, 32000, gated=True),
}


def _layer(sizes: Sizes) -> Any:
    shapes = dict.fromkeys(["query", "key", "value", "mix"], (sizes.width, sizes.width))
    shapes |= dict.fromkeys(["up"] + ["gate"] * sizes.gated, (sizes.width, sizes.hidden))
    shapes["down"] = sizes.hidden, sizes.width
    return nn.ModuleDict({name: nn.Linear(*shape, bias=not sizes.gated) for name, shape in shapes.items()})


def _forward(layer: Any, x: Any, causal: bool) -> Any:
    y = functional.layer_norm(x, x.shape[-1:])
    query, key, value = (
        layer[name](y).unflatten(-1, (-1, 64)).transpose(1, 2) for name in ("query", "key", "value")
    )
    x = x + layer.mix(
        functional.scaled_dot_product_attention(query, key, value, is_causal=causal)
        .transpose(1, 2)
        .flatten(2)
    )
    y = functional.layer_norm(x, x.shape[-1:])
    hidden = functional.silu(layer.gate(y)) * layer.up(y) if "gate" in layer else functional.gelu(layer.up(y))
    return x + layer.down(hidden)


def prepare(
    name: str,
    tokens: tuple[int, int],
    trains: bool = False,
    autocast: bool = False,
    device: str = "cuda",
    dtype: str = "float32",
    linear: Callable[..., Any] | None = None,
) -> Callable[[], Any]:
    """Inference gives some hidden states. A training step gives some gradients, and changes no weight.

    `linear` takes the place of `functional.linear`.
    """
    sizes = MODELS[name]
    torch.manual_seed(0)
    with torch.device(device):
        layers = [_layer(sizes) for _ in range(sizes.layers)]
        embedding, head = (
            nn.Embedding(sizes.words, sizes.width),
            nn.Linear(sizes.width, sizes.words, bias=False),
        )
        words = torch.randint(sizes.words, tokens)
    model = nn.ModuleList([embedding, *layers, head]).to(getattr(torch, dtype))
    for module in model.modules():
        if linear and isinstance(module, nn.Linear):
            module.forward = functools.partial(linear, weights=module.weight, bias=module.bias)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0) if trains else None

    def run() -> Any:
        with torch.set_grad_enabled(trains), torch.autocast(device, torch.bfloat16, enabled=autocast):
            x = embedding(words)
            for layer in layers:
                x = _forward(layer, x, causal=trains)
            if not optimizer:
                return x[0, :8].cpu().numpy()
            loss = functional.cross_entropy(head(x).flatten(0, 1), words.roll(-1).flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return layers[0].up.weight.grad[:8].float().cpu().numpy()

    return run
