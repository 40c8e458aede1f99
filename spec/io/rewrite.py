"""Prints each member of the struct arrays in a folder as NumPy sees it, and saves them again in several forms."""

import sys
from pathlib import Path

import numpy as np

folder = Path(sys.argv[1])


def leaves(array, path=""):
    for name in array.dtype.names:
        if array[name].dtype.names:
            yield from leaves(array[name], f"{path}{name}.")
        else:
            yield path + name, array[name]


def foreign(dtype):
    """Packed and big-endian."""
    if dtype.subdtype:
        return np.dtype((foreign(dtype.base), dtype.shape))
    return np.dtype([(name, foreign(dtype[name])) for name in dtype.names]) if dtype.names else dtype.newbyteorder(">")


def copied(array, dtype):
    """Member by member, and with junk in the padding."""
    copy = np.full(len(array) * dtype.itemsize, 0xAB, "u1").view(dtype)
    for (_, target), (_, source) in zip(leaves(copy), leaves(array), strict=True):
        target[...] = source
    return copy


same, changed = {}, {}
for key, array in np.load(folder / "ours.npz").items():
    single = np.load(folder / f"{key}.npy")
    assert (single.dtype, single.shape) == (array.dtype, array.shape)
    for (path, values), (_, others) in zip(leaves(array), leaves(single), strict=True):
        assert values.tobytes() == others.tobytes()
        print(key, path, values.dtype.str[1:], values.tobytes().hex())
    same[key], changed[key] = copied(array, array.dtype), copied(array, foreign(array.dtype))
    np.save(folder / f"{key}-numpy.npy", same[key])
np.savez(folder / "same.npz", **same)
np.savez_compressed(folder / "changed.npz", **changed)
