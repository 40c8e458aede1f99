"""Writes pytorch_cases.lua, which has calls of perigee.nn and perigee.optim, and digests of PyTorch's results.

The specs need only that file. After a change here, run `python spec/nn/pytorch_cases.py` with PyTorch installed.
pytorch.lua makes the same inputs and digests. A case that is not quick runs only on a GPU, where compiling is cheaper.
"""

import math
import textwrap
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.nn import functional

INF, NAN = math.inf, math.nan
CASES, RUNS = [], []


@dataclass
class Input:
    """The kind is floats, which are differentiated by, or constants, variances, labels or mask."""

    shape: tuple
    kind: str = "floats"
    classes: int | None = None
    values: list | None = None


def sequence(count, seed):
    """Lehmer's generator."""
    state, states = seed * 7919, []
    for _ in range(count):
        state = state * 16807 % 2147483647
        states.append(state)
    return torch.tensor(states, dtype=torch.int64)


def floats(shape, seed):
    """Multiples of 1/64 between -2 and 2, which every float dtype holds exactly."""
    return ((sequence(math.prod(shape), seed) % 255 - 127).double() / 64).reshape(shape)


def make(given, seed):
    if given.kind == "labels":
        drawn = sequence(math.prod(given.shape), seed) % given.classes
        return drawn.reshape(given.shape)
    made = floats(given.shape, seed)
    if given.values:
        made = torch.tensor(given.values, dtype=torch.float64).reshape(given.shape)
    if given.kind == "mask":
        return made > 0
    return made.abs() if given.kind == "variances" else made.requires_grad_(given.kind == "floats")


def digest(tensor):
    """The shape, the norm and two projections. Each value that is not finite counts as a number of its own."""
    flat = tensor.detach().flatten().nan_to_num(nan=7, posinf=5, neginf=-5)
    numbers = [flat.norm(), *(flat @ floats(flat.shape, seed) for seed in (101, 102))]
    return [list(tensor.shape), *(float(f"{number:.12g}") for number in numbers)]


def lua(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {lua(part)}" for key, part in value.items() if part is not None) + " }"
    if isinstance(value, list | tuple):
        return "{ " + ", ".join(map(lua, value)) + " }" if value else "{}"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return f'"{value}"'
    return {"inf": "1 / 0", "-inf": "-1 / 0", "nan": "0 / 0"}.get(repr(value), repr(value))


def entry(*fields):
    wrapper = textwrap.TextWrapper(120, initial_indent=" " * 6, subsequent_indent=" " * 8, break_on_hyphens=False)
    lines = (wrapper.fill(field + ",") for field in fields)
    return "    {\n" + "\n".join(lines) + "\n    },\n"


def case(title, call, fn, *, quick=False, second=False, **inputs):
    """With `second` the gradients are differentiated again. PyTorch's side has its labels from 0."""
    given = [value if isinstance(value, Input) else Input(value) for value in inputs.values()]
    tensors = [make(value, seed) for seed, value in enumerate(given, 1)]
    variables = [tensor for tensor in tensors if tensor.requires_grad]
    y = fn(*tensors)
    total = ((y * y if second else y) * floats(y.shape, 50)).sum()
    gradients = torch.autograd.grad(total, variables, create_graph=second)
    if second:
        total = sum((g * floats(g.shape, 50 + i)).sum() for i, g in enumerate(gradients, 1))
        gradients = torch.autograd.grad(total, variables)
    flags = "".join(f", {name} = true" for name, is_set in (("quick", quick), ("second", second)) if is_set)
    described = [vars(value) | {"kind": None if value.kind == "floats" else value.kind} for value in given]
    CASES.append(
        entry(
            f'title = "{title}"{flags}',
            f"call = function({', '.join(inputs)}) return {call} end",
            f"inputs = {lua(described)}",
            f"expected = {lua([digest(tensor) for tensor in (y, *gradients)])}",
        )
    )


def activations():
    edges = Input((7,), values=[-INF, -40, -0.0, 0, 40, INF, NAN])
    far = Input((5,), values=[-1024, -40, 0, 40, 1024])
    case("relu", "nn.relu(x)", functional.relu, quick=True, x=(3, 5))
    case("relu at 0, infinities and NaN", "nn.relu(x)", functional.relu, x=edges)
    for title, call, fn in (
        ("gelu", "nn.gelu(x)", functional.gelu),
        ("gelu by tanh", 'nn.gelu(x, { approximate = "tanh" })', lambda x: functional.gelu(x, approximate="tanh")),
        ("silu", "nn.silu(x)", functional.silu),
        ("log_softmax", "nn.log_softmax(x)", lambda x: x.log_softmax(-1)),
    ):
        case(title, call, fn, quick=True, x=(3, 5))
        case(title + " far from 0", call, fn, x=far)
        case(title + " twice", call, fn, second=True, x=(3, 5))
    case("log_softmax along a dimension", "nn.log_softmax(x, 2)", lambda x: x.log_softmax(1), x=(2, 5, 3))
    masked = Input((2, 3), values=[1, -INF, 2, -INF, 0.5, -INF])
    case("log_softmax of -inf", "nn.log_softmax(x)", lambda x: x.log_softmax(-1), x=masked)


def dense():
    call, fn = "nn.linear(x, w, b)", functional.linear
    case("linear", call, fn, quick=True, x=(3, 5), w=(4, 5), b=(4,))
    case("linear of a vector", call, fn, quick=True, x=(5,), w=(4, 5), b=(4,))
    case("linear of one row in a batch", call, fn, x=(1, 1, 5), w=(4, 5), b=(4,))
    case("linear of many rows, to an odd width", call, fn, x=(2, 130, 8), w=(11, 8), b=(11,))
    case("linear of an empty batch", call, fn, x=(0, 5), w=(4, 5), b=(4,))
    case(
        "linear of views",
        "nn.linear(x:transpose(1, 3), w:t())",
        lambda x, w: x.transpose(0, 2) @ w,
        x=(5, 2, 3),
        w=(5, 4),
    )
    case(
        "embedding with repeats",
        "nn.embedding(i, w)",
        functional.embedding,
        quick=True,
        i=Input((2, 6), "labels", 5),
        w=(5, 3),
    )
    case("embedding of no indices", "nn.embedding(i, w)", functional.embedding, i=Input((0,), "labels", 5), w=(5, 3))


def normalisations():
    def layer(x, w, b):
        return functional.layer_norm(x, w.shape, w, b)

    def rms(x, w):
        return functional.rms_norm(x, w.shape, w, 0.01)

    call = "nn.layer_norm(x, w, b)"
    case("layer_norm", call, layer, quick=True, x=(3, 5), w=(5,), b=(5,))
    case("layer_norm twice", call, layer, second=True, x=(3, 5), w=(5,), b=(5,))
    case("layer_norm of a vector", call, layer, x=(5,), w=(5,), b=(5,))
    case("layer_norm over two dimensions", call, layer, x=(2, 3, 1, 5), w=(1, 5), b=(1, 5))
    case("layer_norm of an empty batch", call, layer, x=(0, 5), w=(5,), b=(5,))
    case(
        "layer_norm of a view, with eps alone",
        "nn.layer_norm(x:t(), nil, nil, { eps = 0.5 })",
        lambda x: functional.layer_norm(x.T, (3,), eps=0.5),
        x=(3, 5),
    )
    case("rms_norm", "nn.rms_norm(x, w, { eps = 0.01 })", rms, quick=True, x=(3, 5), w=(5,))
    case("rms_norm twice", "nn.rms_norm(x, w, { eps = 0.01 })", rms, second=True, x=(2, 3, 5), w=(3, 5))
    case("rms_norm with no weight", "nn.rms_norm(x)", lambda x: functional.rms_norm(x, (5,)), x=(3, 5))

    def trained(x, m, v, w, b):
        return functional.batch_norm(x, m, v, w, b, True, 0.25) + (m + 2 * v)[:, None]

    rest = {"m": Input((3,), "constants"), "v": Input((3,), "variances"), "w": (3,), "b": (3,)}
    case("batch_norm", "nn.batch_norm(x, m, v, w, b)", functional.batch_norm, quick=True, x=(2, 3, 4), **rest)
    case(
        "batch_norm of pictures",
        "nn.batch_norm(x, m, v, w, b, { eps = 0.5 })",
        lambda *given: functional.batch_norm(*given, eps=0.5),
        x=(2, 3, 4, 5),
        **rest,
    )
    case(
        "batch_norm in training, and its running statistics",
        "nn.batch_norm(x, m, v, w, b, { training = true, momentum = 0.25 }) + (m + 2 * v):unsqueeze(2)",
        trained,
        quick=True,
        x=(2, 3, 4),
        **rest,
    )
    case(
        "batch_norm twice, with no running statistics",
        "nn.batch_norm(x, nil, nil, w, nil, { training = true })",
        lambda x, w: functional.batch_norm(x, None, None, w, training=True),
        second=True,
        x=(6, 3),
        w=(3,),
    )


def losses():
    fn, call, labels = functional.cross_entropy, "nn.cross_entropy(x, t)", Input((6,), "labels", 4)
    case("cross_entropy", call, fn, quick=True, x=(6, 4), t=labels)
    case("cross_entropy twice", call, fn, second=True, x=(6, 4), t=labels)
    case("cross_entropy of a vector", call, fn, x=(4,), t=Input((), "labels", 4))
    case("cross_entropy of pictures", call, fn, x=(2, 4, 3, 2), t=Input((2, 3, 2), "labels", 4))
    case("cross_entropy of an empty batch", call, fn, x=(0, 4), t=Input((0,), "labels", 4))
    first = Input((2,), "labels", 1)
    case("cross_entropy of -inf", call, fn, x=Input((2, 3), values=[1, -INF, 2, 0.5, -INF, -INF]), t=first)
    case(
        "cross_entropy along the last dimension",
        "nn.cross_entropy(x, t, { dim = -1 })",
        lambda x, t: fn(x.mT, t),
        x=(2, 3, 4),
        t=Input((2, 3), "labels", 4),
    )
    case(
        "cross_entropy that ignores every label",
        "nn.cross_entropy(x, t, { ignore_index = 1 })",
        lambda x, t: fn(x, t, ignore_index=0),
        x=(2, 4),
        t=first,
    )
    case(
        "cross_entropy ignores -100",
        "nn.cross_entropy(x, t:eq(2):where(-100, t))",
        lambda x, t: fn(x, t.where(t != 1, -100)),
        x=(6, 4),
        t=labels,
    )
    for reduction in ("mean", "sum", "none"):
        how, quick = f'label_smoothing = 0.25, reduction = "{reduction}"', reduction == "mean"
        chosen = {"label_smoothing": 0.25, "reduction": reduction}
        case(
            f"cross_entropy with smoothing and an ignored label: {reduction}",
            f"nn.cross_entropy(x, t, {{ ignore_index = 2, {how} }})",
            lambda x, t, chosen=chosen: fn(x, t, ignore_index=1, **chosen),
            quick=quick,
            x=(6, 4),
            t=labels,
        )
        case(
            f"cross_entropy of probabilities: {reduction}",
            f"nn.cross_entropy(x, p, {{ {how} }})",
            lambda x, p, chosen=chosen: fn(x, p, **chosen),
            quick=quick,
            x=(6, 4),
            p=(6, 4),
        )
    case(
        "cross_entropy with smoothing twice",
        "nn.cross_entropy(x, t, { label_smoothing = 0.25 })",
        lambda x, t: fn(x, t, label_smoothing=0.25),
        second=True,
        x=(6, 4),
        t=labels,
    )


def convolution(title, x, w, *, quick=False, second=False, **how):
    name = f"conv{len(w) - 2}d"
    case(
        f"{name} {title}",
        f"nn.{name}(x, w, b, {lua(how) if how else 'nil'})",
        lambda *given: getattr(functional, name)(*given, **how),
        quick=quick,
        second=second,
        x=x,
        w=w,
        b=w[:1],
    )


def pooling(title, x, size, *, quick=False, second=False, **how):
    for name in ("max_pool2d", "avg_pool2d"):
        case(
            f"{name} {title}",
            f"nn.{name}(x, {lua(size)}, {lua(how) if how else 'nil'})",
            lambda x, name=name: getattr(functional, name)(x, size, **how),
            quick=quick,
            second=second,
            x=x,
        )


def windows():
    every = {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2), "groups": 2}
    convolution("with every option", (2, 4, 7, 6), (6, 2, 3, 2), quick=True, **every)
    convolution("twice", (2, 4, 7, 6), (6, 2, 3, 2), second=True, **every)
    convolution("with no option", (2, 8, 9, 9), (16, 8, 3, 3))
    convolution("of one picture", (3, 6, 5), (4, 3, 3, 3), padding=1)
    convolution("by depth", (2, 4, 6, 6), (8, 1, 3, 3), groups=4, stride=2)
    convolution("by points, with rows left over", (2, 8, 6, 6), (8, 8, 1, 1), stride=4)
    convolution("with more padding than window", (1, 2, 2, 2), (3, 2, 2, 2), padding=3)
    convolution("of an empty batch", (0, 2, 5, 5), (3, 2, 2, 2))
    convolution("with every option", (2, 4, 11), (6, 2, 3), quick=True, stride=2, padding=3, dilation=2, groups=2)
    convolution("of one signal", (3, 7), (2, 3, 7))
    case(
        "conv2d with its channels last",
        "nn.conv2d(x:permute({ 1, 4, 2, 3 }), w:permute({ 1, 4, 2, 3 }))",
        lambda x, w: functional.conv2d(x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2)),
        x=(2, 5, 6, 8),
        w=(8, 3, 2, 8),
    )
    pooling("with overlap and padding", (2, 2, 6, 7), (3, 2), quick=True, stride=(2, 1), padding=1)
    pooling("twice", (2, 2, 6, 7), 3, second=True, stride=2, padding=1)
    pooling("of one picture, with rows left over", (2, 5, 7), 2)
    pooling("with a large window", (2, 2, 9, 8), 5, stride=2, padding=2)
    pooling("with a window of 1", (1, 2, 3, 3), 1)
    pooling("of an empty batch", (0, 2, 4, 4), 2)
    pooling("of ties", Input((1, 3, 3), values=[1, 1, 0, 1, 1, 1, 0, 1, 1]), 2, stride=1)
    pooling("of NaN", Input((1, 2, 4), values=[1, NAN, 0, 1, 2, 1, INF, 1]), 2)
    pooling("of -inf beside the padding", Input((1, 2, 2), values=[-INF, -INF, -INF, -INF]), 2, padding=1)
    case(
        "max_pool2d of a view",
        "nn.max_pool2d(x:transpose(2, 4), 2)",
        lambda x: functional.max_pool2d(x.transpose(1, 3), 2),
        x=(2, 4, 6, 3),
    )


def attend(q, k, v, mask=None, offset=None, **how):
    if offset is not None:
        seen = torch.arange(k.shape[-2]) <= torch.arange(q.shape[-2])[:, None] + offset
        mask = seen if mask is None else mask & seen
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        return functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=q.dim() > 2, **how)


def rope(x, offset=0, base=10000, interleaved=False):
    """As a product of complex numbers, since PyTorch has no such function."""
    half = x.shape[-1] // 2
    angles = (torch.arange(x.shape[-2])[:, None] + offset) * base ** (-torch.arange(half).double() / half)
    pairs = torch.complex(x[..., ::2], x[..., 1::2]) if interleaved else torch.complex(x[..., :half], x[..., half:])
    turned = pairs * torch.exp(1j * angles)
    return torch.view_as_real(turned).flatten(-2) if interleaved else torch.cat([turned.real, turned.imag], -1)


def attentions():
    def causal(q, k, v):
        return attend(q, k, v, is_causal=True)

    def shapes(queries, keys, shared=4, size=8):
        return {"q": (2, 4, queries, size), "k": (2, shared, keys, size), "v": (2, shared, keys, size)}

    plain, ordered = "nn.attention(q, k, v)", "nn.attention(q, k, v, { causal = true })"
    masked = "nn.attention(q, k, v, { mask = m })"
    case("attention", plain, attend, **shapes(5, 7))
    case("attention of matrices", plain, attend, q=(5, 4), k=(7, 4), v=(7, 3))
    case("attention with narrower values", plain, attend, q=(2, 2, 5, 16), k=(2, 2, 7, 16), v=(2, 2, 7, 8))
    case("attention of an empty batch", plain, attend, q=(0, 2, 5, 8), k=(0, 2, 7, 8), v=(0, 2, 7, 8))
    case("attention of no queries", plain, attend, **shapes(0, 7))
    case(
        "attention with a scale",
        "nn.attention(q, k, v, { scale = 0.125 })",
        lambda *given: attend(*given, scale=0.125),
        **shapes(5, 7, 1),
    )
    case("attention, causal, with grouped heads and more keys", ordered, causal, quick=True, **shapes(5, 7, 2))
    case("attention, causal, with more queries", ordered, causal, **shapes(7, 5))
    case("attention, causal, of 70 queries", ordered, causal, **shapes(70, 70, 2, 64))
    case("attention, causal, of one query", ordered, causal, **shapes(1, 5))
    case("attention twice", ordered, causal, second=True, **shapes(5, 7, 2))
    case(
        "attention of views",
        "nn.attention(q:transpose(2, 3), k:transpose(2, 3), v:transpose(2, 3))",
        lambda *given: attend(*(a.transpose(1, 2) for a in given)),
        q=(2, 5, 3, 8),
        k=(2, 7, 3, 8),
        v=(2, 7, 3, 8),
    )
    for queries, offset in ((1, 3), (3, 4)):
        case(
            f"attention of {queries} after {offset}",
            f"nn.attention(q, k, v, {{ causal = true, offset = {offset} }})",
            lambda *given, offset=offset: attend(*given, offset=offset),
            **shapes(queries, 7, 2),
        )
    case(
        "attention with an offset for each sequence",
        "nn.attention(q, k, v, { causal = true, offset = n - 1 })",
        lambda q, k, v, n: attend(q, k, v, offset=n),
        **shapes(3, 7, 2),
        n=Input((2, 1, 1, 1), "labels", 5),
    )
    case(
        "attention of one query, with several offsets",
        "nn.attention(q, k, v, { causal = true, offset = n })",
        lambda q, k, v, n: attend(q, k, v, offset=n + 1),
        **shapes(1, 7, 2, 64),
        n=Input((2, 1, 1, 1), "labels", 5),
    )
    case(
        "attention of one query, to a cache",
        "nn.attention(q, k, v, { causal = true, offset = 40 })",
        lambda *given: attend(*given, offset=40),
        **shapes(1, 70, 2, 64),
    )
    case("attention of an array to itself", "nn.attention(x, x, x)", lambda x: attend(x, x, x), x=(2, 2, 5, 8))
    blind = Input((3, 2), "mask", values=[1, 0, 0, 0, 1, 1])
    case("attention with a row that sees nothing", masked, attend, quick=True, q=(3, 4), k=(2, 4), v=(2, 3), m=blind)
    case("attention with a row of -inf", masked, attend, **shapes(2, 2), m=Input((2, 2), values=[-INF, -INF, -INF, 1]))
    case("attention with a learnt bias", masked, attend, **shapes(5, 7, 2), m=(4, 5, 7))
    case("attention with a mask of keys", masked, attend, **shapes(5, 7, 2), m=Input((2, 1, 1, 7), "mask"))
    case(
        "attention, causal, of 70 queries with a mask",
        "nn.attention(q, k, v, { causal = true, mask = m })",
        lambda *given: attend(*given, offset=0),
        **shapes(70, 40, 2),
        m=Input((70, 40), "mask"),
    )
    case("rope", "nn.rope(x, { offset = 3 })", lambda x: rope(x, 3), quick=True, x=(2, 3, 6))
    case(
        "rope of neighbours",
        "nn.rope(x, { interleaved = true, base = 50, offset = 100000 })",
        lambda x: rope(x, 100000, 50, True),
        x=(2, 3, 6),
    )
    case(
        "rope of a view, with an offset for each sequence",
        "nn.rope(x:transpose(2, 3), { offset = n - 1 })",
        lambda x, n: rope(x.transpose(1, 2), n),
        x=(2, 5, 3, 4),
        n=Input((2, 1, 1, 1), "labels", 9),
    )


def run(title, name, how, optimiser, limit=None, **chosen):
    """Five steps at a falling rate, on a matrix and a vector. With `decays`, the vector has no weight decay."""
    weights = [floats(shape, seed) for seed, shape in enumerate(((3, 4), (4,)), 1)]
    exempt = {"weight_decay": 0} if "decays" in how else {}
    made, norms = optimiser([{"params": weights[:1]}, {"params": weights[1:], **exempt}], **chosen), []
    for step in range(1, 6):
        for i, weight in enumerate(weights):
            weight.grad = floats(weight.shape, 10 * step + i)
            made.param_groups[i]["lr"] = 0.125 / step
        if limit:
            norms.append(torch.nn.utils.clip_grad_norm_(weights, limit))
        made.step()
    expected = [digest(tensor) for tensor in weights + ([torch.stack(norms)] if limit else [])]
    head = f'title = "{title}", name = "{name}"' + (f", limit = {limit}" if limit else "")
    RUNS.append(entry(head, f"options = {how}", f"expected = {lua(expected)}"))


def optimisers():
    sgd, adamw, matrices = torch.optim.SGD, torch.optim.AdamW, "decays = function(_, w) return #w.shape > 1 end"
    run("sgd", "sgd", "{}", sgd)
    run(
        "sgd with momentum and decay",
        "sgd",
        "{ momentum = 0.9, weight_decay = 0.1 }",
        sgd,
        momentum=0.9,
        weight_decay=0.1,
    )
    run(
        "sgd with Nesterov's momentum",
        "sgd",
        f"{{ momentum = 0.5, nesterov = true, weight_decay = 0.1, {matrices} }}",
        sgd,
        momentum=0.5,
        nesterov=True,
        weight_decay=0.1,
    )
    run("adamw", "adamw", "{}", adamw)
    run(
        "adamw with every option, and clipping",
        "adamw",
        f"{{ betas = {{ 0.5, 0.75 }}, eps = 0.01, weight_decay = 0.5, {matrices} }}",
        adamw,
        4.5,
        betas=(0.5, 0.75),
        eps=0.01,
        weight_decay=0.5,
    )


def write(path):
    Path(path).write_text(
        f"-- Written by pytorch_cases.py, with PyTorch {torch.__version__}. Do not edit.\n\n"
        'local nn = require("perigee.nn")\n\n'
        f"return {{\n  functions = {{\n{''.join(CASES)}  }},\n  optimisers = {{\n{''.join(RUNS)}  }},\n}}\n"
    )


if __name__ == "__main__":
    for family in (activations, dense, normalisations, losses, windows, attentions, optimisers):
        family()
    write(Path(__file__).with_suffix(".lua"))
