"""Writes files with NumPy, safetensors and Pillow, and lists in samples.lua what loading each must give."""

import io
import struct
import zipfile

import ml_dtypes
import numpy as np
import safetensors.numpy
from listing import draw, expect, folder, refuse, rows
from pictures import write_jpeg, write_png, write_unusual_jpeg

CODES = ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]


def npy_bytes(array, version=None):
    out = io.BytesIO()
    np.lib.format.write_array(out, array, version)
    return out.getvalue()


def write_npy():
    cases = [(draw(order + code, (3, 5)), None) for code in CODES for order in "<>"]
    cases += [(draw("f4", shape), None) for shape in [(), (0,), (2, 0, 3), (1,), (2,) * 8]]
    cases += [(draw("i2", (7,)), (major, 0)) for major in (1, 2, 3)]
    cases += [(np.asfortranarray(draw(code, shape)), None) for code in ("<f4", ">f4") for shape in [(3, 5), (2, 3, 4)]]
    for i, (array, version) in enumerate(cases):
        (folder / f"{i}.npy").write_bytes(npy_bytes(array, version))
        expect("npy", f"{i}.npy", array)
    for name, array, cause in [
        ("objects", np.array([{}, 1], object), "pickled Python objects"),
        ("text", np.array(["a", "bc"]), "'<U2' (strings)"),
        ("bytes", np.array([b"a"]), "strings"),
        ("dates", np.array(["2020-01-01"], "M8[D]"), "dates"),
        ("struct", np.zeros(2, [("a]'\"", "f4"), ("é", [("c", "O", (2,))])]), "member 'é.c': cannot load the dtype"),
        ("long", np.zeros(2, np.longdouble), "long doubles"),
        ("bfloat", np.zeros(2, ml_dtypes.bfloat16), "bfloat16"),
        ("deep", np.zeros((1,) * 9), "at most 8 dimensions, got 9"),
    ]:
        np.save(folder / name, array)
        refuse(name + ".npy", cause)


def write_archive(name, members, method=zipfile.ZIP_STORED, **claims):
    """`claims` replace what the directory says of each member."""
    with zipfile.ZipFile(folder / name, "w", method) as archive:
        for member, data in members:
            archive.writestr(member, data)
        for info in archive.filelist:
            for field, value in claims.items():
                setattr(info, field, value)


def write_npz():
    arrays = {code: draw(code, (4, 3)) for code in CODES}
    arrays |= {"é/ß.npy": draw(">i4", (2,)), "none": draw("f4", (0, 2)), "one": draw("f8", ())}
    arrays |= {"fortran": np.asfortranarray(draw("f4", (3, 5))), "zeros": np.zeros(1 << 20, "u1")}
    np.savez(folder / "stored.npz", **arrays)
    np.savez_compressed(folder / "deflated.npz", **arrays)
    # Every size and offset then takes ZIP64's form, as it would past 4 GiB.
    limit, zipfile.ZIP64_LIMIT = zipfile.ZIP64_LIMIT, 1
    np.savez(folder / "zip64.npz", **arrays)
    zipfile.ZIP64_LIMIT = limit
    assert b"PK\6\6" in (folder / "zip64.npz").read_bytes()
    for name in ("stored.npz", "deflated.npz", "zip64.npz"):
        for key, array in arrays.items():
            expect("npz", name, array, key)

    small = draw("f4", (64,))
    data = npy_bytes(small)
    np.savez(folder / "mixed.npz", x=small, labels=np.array(["a"]))
    expect("npz", "mixed.npz", small, "x", "{ names = { 'x' } }")
    refuse("mixed.npz", "'labels': cannot load the dtype '<U1' (strings); the option 'names' can leave it out")
    write_archive("repacked.npz", [("d/", b""), ("d/x.npy", data), ("__MACOSX/d/._x.npy", b"junk")])
    expect("npz", "repacked.npz", small, "d/x")

    deflated = zipfile.ZIP_DEFLATED
    for name, members, method, claims, cause in [
        ("twice", [("x.npy", data), ("x", data)], deflated, {}, "two arrays named 'x'"),
        ("pickle", [("model/data.pkl", b"\x80\x02}.")], deflated, {}, "'model/data.pkl': it is not an .npy array"),
        ("short", [("x.npy", data[:-1])], deflated, {}, "'x': it is cut short"),
        ("bomb", [("x.npy", data)], deflated, {"file_size": 1 << 40}, "claims 1099511627776 bytes, more than"),
        ("beyond", [("x.npy", data)], 0, {"file_size": 1 << 30, "compress_size": 1 << 30}, "more bytes than the"),
        ("bzip2", [("x.npy", data)], zipfile.ZIP_BZIP2, {}, "method 12"),
        ("locked", [("x.npy", data)], 0, {"flag_bits": 1}, "password"),
        ("late-crc-stored", [("x.npy", data)], 0, {"CRC": 1}, "'x': it is damaged: CRC error"),
        ("late-crc-deflated", [("x.npy", data)], deflated, {"CRC": 1}, "'x': it is damaged: CRC error"),
        ("late-ends-early", [("x.npy", data[:-4])], deflated, {"file_size": len(data)}, "'x': it is damaged"),
        ("late-runs-on", [("x.npy", data + b"more")], deflated, {"file_size": len(data)}, "'x': it is damaged"),
    ]:
        write_archive(name + ".npz", members, method, **claims)
        refuse(name + ".npz", cause)


def write_costly_npz():
    small = draw("u1", (3,))
    data = npy_bytes(small)
    padded = b"\x93NUMPY\2\0" + struct.pack("<I", 1 << 19) + data[10:-3].ljust(1 << 19) + data[-3:]
    write_archive("padded.npz", [("x.npy", data), ("y.npy", padded)], zipfile.ZIP_DEFLATED)
    expect("npz", "padded.npz", small, "x", "{ names = { 'x' } }")
    refuse("padded.npz", "'y': its header inflates to 524288 bytes")
    write_archive("padded-stored.npz", [("y.npy", padded)])
    expect("npz", "padded-stored.npz", small, "y")

    write_archive("ends.npz", [(f"{i}.npy", data) for i in range(2000)])
    sound = (folder / "ends.npz").read_bytes()
    (folder / "ends.npz").write_bytes(sound + sound[-22:] * 2900 + b"junk")
    expect("npz", "ends.npz", small, "1999", "{ names = { '1999' } }")
    (folder / "entries.npz").write_bytes(sound[:-14] + b"\xff" * 4 + sound[-10:])
    refuse("entries.npz", "its directory claims more than the file holds")


def write_safetensors():
    arrays = {code: draw(code, (4, 3)) for code in CODES[:-1]}
    arrays |= {"half": draw(ml_dtypes.bfloat16, (5,)), 'é "\\': draw("f4", ()), "none": draw("i4", (3, 0))}
    safetensors.numpy.save_file(arrays, folder / "all.safetensors", {"format": "np", "é": "line\nbreak", "": ""})
    for key, array in arrays.items():
        expect("safetensors", "all.safetensors", array, key)


write_npy()
write_npz()
write_costly_npz()
write_safetensors()
write_png()
write_jpeg()
write_unusual_jpeg()
(folder / "samples.lua").write_text("return {\n" + ",\n".join(rows) + "\n}\n", encoding="utf-8")
