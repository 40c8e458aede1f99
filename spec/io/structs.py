"""Writes the structured arrays that structs_spec.lua loads."""

import sys
import warnings
from pathlib import Path

import numpy as np

folder = Path(sys.argv[1])
warnings.simplefilter("ignore")  # NumPy warns of each header in version 3.0.

PACKED = [("kind", "u1"), ("mass", "<f8"), ("name", "S4")]
ROWS = [(1, 2.5, b"ab"), (3, -4.0, b"cdef")]
grid = np.zeros((2, 3), [("id", ">i2"), ("z", ">c8")])
grid["id"] = [[1, 2, 3], [4, 5, 6]]
grid["z"] = grid["id"] * (1 + 2j)

for name, array in {
    "packed": np.array(ROWS, PACKED),
    "swapped": np.array(ROWS, np.dtype(PACKED).newbyteorder(">")),
    "fortran": np.asfortranarray(grid),
    "latin": np.array([(1, 2, 3, 4)], [("é", "i4"), ("int", "i4"), ("a'\"\\\n; }*/ $", "i4"), (("title", "t"), "i4")]),
    "unicode": np.array([(1, 2)], [("速さ", "i4"), ("\u200b\U000e0001", "i4")]),
    "half": np.array([(1.0,)], [("h", "f2")]),
    "bytes": np.array([([1, -2], b"x", b"yz")], [("v", "i1", (2,)), ("c", "S1"), ("s", "S2")]),
    "sparse": np.array([(7, 8)], {"names": ["a", "b"], "formats": ["i4", "i4"], "offsets": [4, 100000]}),
    "selected": np.array(ROWS, PACKED)[["mass"]],
    "twofold": np.ones(1, [("v", np.dtype(("i2", (2,))), (3,))]),
    "text": np.zeros(1, [("inner", [("label", "U3")])]),
    "date": np.zeros(1, [("when", "M8[s]")]),
    "opaque": np.zeros(1, [("blob", "V5")]),
    "hollow": np.zeros(1, [("a", "i4"), ("none", "f4", (0,))]),
}.items():
    np.save(folder / name, array)
