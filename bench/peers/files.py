"""NumPy's side of groups/files.lua and csv.lua: an array of structs to and from a file, and a matrix from text."""

import os
import tempfile
from typing import Any

import numpy as np

from .base import CSV_SPELLINGS, FILE_FORMATS, Function, Shape

PARTICLE = np.dtype([("position", "f4", (3,)), ("alive", "?"), ("mass", "f8"), ("id", "i4")], align=True)
CSV_BLOCK_ROWS = 10000


def saved(form: str, array: Any) -> Any:
    """A new file, which is synced to disk as gpu.save's is."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    if form == "npy":
        np.save(file, array)
    else:
        np.savez(file, particles=array)
    file.flush()
    os.fsync(file.fileno())
    return file


def load(file: Any) -> Any:
    # NumPy reads straight into the array only from a file that is opened in the plain way.
    loaded = np.load(f"/proc/self/fd/{file.fileno()}")
    return loaded if isinstance(loaded, np.ndarray) else loaded["particles"]


def argument(kind: str, shape: Shape) -> Any:
    """The array, or for a format the file that holds it."""
    array = np.zeros(shape, PARTICLE)
    array["id"] = np.arange(len(array))
    array["mass"] = np.random.default_rng().random(shape)
    return saved(kind, array) if kind in FILE_FORMATS else array


def csv_file(kind: str, shape: Shape) -> Any:
    """A block of random rows, repeated."""
    block = np.random.default_rng().uniform(-1, 1, (CSV_BLOCK_ROWS, shape[1]))
    text = "".join(",".join(CSV_SPELLINGS[kind] % number for number in row) + "\n" for row in block)
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(text.encode() * (shape[0] // CSV_BLOCK_ROWS))
    file.flush()
    return file


def load_csv(file: Any) -> Any:
    # loadtxt reads in large blocks only from a file that it opens itself.
    return np.loadtxt(f"/proc/self/fd/{file.fileno()}", delimiter=",")


FUNCTIONS: dict[str, Function] = {
    **{f"save-structs-{form}": lambda array, form=form: saved(form, array).close() for form in FILE_FORMATS},
    **{f"load-structs-{form}": load for form in FILE_FORMATS},
    **{f"load-{kind}": load_csv for kind in CSV_SPELLINGS},
}
