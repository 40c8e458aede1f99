"""Checks what NumPy and safetensors see of a nested table, and writes the archives that tables_spec.lua loads."""

import sys
from pathlib import Path

import numpy as np
import safetensors.numpy

folder = Path(sys.argv[1])
seen = dict(np.load(folder / "state.npz"))
for arrays in (seen, safetensors.numpy.load_file(folder / "state.safetensors")):
    assert arrays["step"].item() == 12 and arrays["done"].item() is False and arrays["seed"].item() == 2**63 + 1
    assert arrays["losses"].tolist() == [0.5, 0.25] and arrays["layers/1/weight"].tolist() == [1, 2]
    assert arrays["note"].tobytes() == b"warm" and arrays["blank"].size == 0
assert seen["note"].item() == b"warm"

one, index = np.ones(1), seen["__perigee__"].item()
np.savez(folder / "edited.npz", **(seen | {"step": 13.0, "layers/1/bias": one}))
np.savez(folder / "flat.npz", **{"a/b": one, "a/1": one, "a.b%2F": one, "step": 7, "__perigee__": np.ones(2, "u1")})
for name, changes in {
    "retyped": {"step": 13},
    "swapped": {"step": np.array(13, ">f8")},
    "clash": {"step/x": one},
    "misnamed": {"layers//x": one},
    "later": {"__perigee__": index.replace(b"tables 1", b"tables 2")},
    "missing": {"__perigee__": index + b"number\tlost\n"},
    "dangling": {"__perigee__": index + b"same\tx\ty\nsame\ty\tx\n"},
    "garbled": {"__perigee__": index + b"function\tstep\n"},
    "payload": {"losses": np.array([0xFFFA000012345678, 0xFFFFFFFFFFFFFFFF], "u8").view("f8")},
}.items():
    np.savez(folder / f"{name}.npz", **(seen | changes))
