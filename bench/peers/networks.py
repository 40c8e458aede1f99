"""PyTorch's side of groups/networks.lua. `build` is torch.compile, or for eager PyTorch does nothing."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from .base import Function

LAYERS, WIDTH, HEADS, WORDS, CONTEXT, BATCH, LENGTH = 12, 768, 12, 50257, 1024, 8, 512
Call = Callable[[], Any]


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.ln_1, self.ln_2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.attention, self.projection = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Any, attend: Function) -> Any:
        parts = self.attention(self.ln_1(x)).view(*x.shape[:2], 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        x = x + self.projection(attend(parts).transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(self.ln_2(x)), approximate="tanh"))


class Gpt2(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.wte, self.wpe = (nn.Parameter(torch.empty(rows, WIDTH).normal_(std=0.02)) for rows in (WORDS, CONTEXT))
        self.h, self.ln_f = nn.ModuleList(Block() for _ in range(LAYERS)), nn.LayerNorm(WIDTH)

    def hidden(self, tokens: Any, positions: Any, attend: Function) -> Any:
        x = functional.embedding(tokens, self.wte) + functional.embedding(positions, self.wpe)
        for layer, block in enumerate(self.h):
            x = block(x, lambda parts, layer=layer: attend(layer, parts))
        return self.ln_f(x)


def captured(call: Call) -> Call:
    """The call as one CUDA graph. That is made at first use, as `torch.device` would break the compiler's graphs."""

    @cache
    def capture() -> tuple[Any, Any]:
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):
                call()
        torch.cuda.synchronize()
        with torch.cuda.graph(graph, stream=stream):
            return graph, call()

    def replay() -> Any:
        graph, result = capture()
        graph.replay()
        return result

    return replay


def decode(build: Function, as_graph: bool) -> list[Call]:
    """A graph masks a cache of fixed size. Eager PyTorch slices it, which is quicker."""
    torch.set_default_dtype(torch.float16)
    torch.set_grad_enabled(False)
    model, past = Gpt2(), CONTEXT // 2
    caches = [torch.zeros(2, 1, HEADS, CONTEXT, WIDTH // HEADS) for _ in range(LAYERS)]
    token, position, places = torch.randint(WORDS, (1, 1)), torch.tensor([past]), torch.arange(CONTEXT)[None]

    def step() -> Any:
        mask = places <= position if as_graph else None

        def attend(layer: int, parts: Any) -> Any:
            seen = caches[layer].index_copy_(3, position, parts[1:])
            seen = seen if as_graph else seen[:, :, :, : past + 1]
            return functional.scaled_dot_product_attention(parts[0], seen[0], seen[1], mask)

        return functional.linear(model.hidden(token, position, attend)[:, -1], model.wte)

    return [captured(build(step, fullgraph=True)) if as_graph else step]


def training(loss: Call, optimiser: Any) -> Call:
    def step() -> Any:
        value = loss()
        value.backward()
        optimiser.step()
        optimiser.zero_grad()
        return value.detach()

    return step


def train(build: Function, deterministic: bool) -> list[Call]:
    """The vocabulary is padded, as nn.linear does for Perigee. The step is also captured, as a slow host delays it."""
    if deterministic:
        os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.use_deterministic_algorithms(deterministic)
    torch.utils.deterministic.fill_uninitialized_memory = False
    model, positions = Gpt2(), torch.arange(LENGTH)
    tokens, targets = torch.randint(WORDS, (2, BATCH, LENGTH))

    def attend(_: int, parts: Any) -> Any:
        return functional.scaled_dot_product_attention(*parts.unbind(), is_causal=True)

    def loss() -> Any:
        with torch.autocast("cuda", torch.bfloat16):
            words = functional.pad(model.wte.bfloat16(), (0, 0, 0, -WORDS % 8))
            logits = functional.linear(model.hidden(tokens, positions, attend), words)[..., :WORDS]
            return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())

    optimiser = torch.optim.AdamW(model.parameters(), 1e-4, fused=True, capturable=True)
    step = training(build(loss, fullgraph=True), optimiser)
    return [captured(step), step]


def classifier(build: Function, by_hand: bool) -> list[Call]:
    """The whole step is one function, with its update, so that a compiler sees all of it."""
    x, y = torch.randn(128, 784), torch.randint(10, (128,))
    weights = [torch.randn(shape) * 0.02 for shape in [(256, 784), (256,), (10, 256), (10,)]]
    for weight in weights:
        torch._dynamo.mark_static_address(weight)

    def loss(w: Any, x: Any, y: Any) -> Any:
        return functional.cross_entropy(functional.linear(functional.linear(x, w[0], w[1]).relu(), w[2], w[3]), y)

    def step(x: Any, y: Any) -> Any:
        gradients, value = torch.func.grad_and_value(loss)(weights, x, y)
        torch._foreach_sub_(weights, gradients, alpha=1e-3)
        return value

    if by_hand:
        whole = build(step)
        return [captured(lambda: whole(x, y))]
    ways = [build(step, mode=mode) for mode in ("default", "reduce-overhead")]
    return [lambda way=way: way(x, y) for way in ways]  # type: ignore[misc]


def resnet(tf32: bool) -> list[Call]:
    from torchvision.models import resnet18

    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = tf32
    model, pictures = resnet18().eval(), torch.randn(32, 3, 224, 224)
    return [lambda: model(pictures)]


def make(name: str, build: Function) -> list[Call]:
    family, _, variant = name.partition("-")
    with torch.device("cuda"):
        if family == "decode":
            return decode(build, variant == "graph")
        if family == "train":
            return train(build, variant != "default")
        return classifier(build, variant == "captured") if family == "classifier" else resnet(variant == "tf32")
