"""Writes files with NumPy, safetensors and Pillow, and lists in samples.lua what loading each must give."""

import io
import struct
import sys
import zipfile
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np
import safetensors.numpy
from PIL import Image, ImageOps

folder = Path(sys.argv[1])
rng = np.random.default_rng(1)
rows = []

CODES = ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]


def expect(group, name, array, key=None, options="nil", slack=0):
    """The values go in a file of their own, as raw little-endian bytes in row-major order."""
    raw = f"{len(rows)}.raw"
    (folder / raw).write_bytes(array.astype(array.dtype.newbyteorder("=")).tobytes())
    shape = ", ".join(map(str, array.shape))
    rows.append(
        f"{{ group = '{group}', name = '{name}', key = {'nil' if key is None else repr(key)}, raw = '{raw}', "
        f"dtype = '{array.dtype.name}', shape = {{ {shape} }}, options = {options}, slack = {slack} }}"
    )


def refuse(name, cause):
    rows.append(f"{{ group = 'refused', name = '{name}', cause = {cause!r} }}")


def draw(dtype, shape):
    """Any bit pattern, so NaNs with payloads too."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    return np.frombuffer(rng.bytes(dtype.itemsize * int(np.prod(shape))), dtype).reshape(shape)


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
        ("struct", np.zeros(2, [("a]'\"", "f4"), ("é", [("c", "u1", (2,))])]), "structured dtype"),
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


def write_safetensors():
    arrays = {code: draw(code, (4, 3)) for code in CODES[:-1]}
    arrays |= {"half": draw(ml_dtypes.bfloat16, (5,)), 'é "\\': draw("f4", ()), "none": draw("i4", (3, 0))}
    safetensors.numpy.save_file(arrays, folder / "all.safetensors", {"format": "np", "é": "line\nbreak", "": ""})
    for key, array in arrays.items():
        expect("safetensors", "all.safetensors", array, key)


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png_bytes(samples, depth, color_type, interlaced=False, extra=b"", claimed=None):
    """Pillow can write neither interlaced images nor 16-bit colour."""
    adam7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    lines = b""
    for y, x, down, across in adam7 if interlaced else [(0, 0, 1, 1)]:
        for row in samples[y::down, x::across]:
            bits = (row.reshape(-1, 1) >> np.arange(depth - 1, -1, -1)) & 1
            lines += b"\0" + np.packbits(bits).tobytes()
    height, width = claimed or samples.shape[:2]
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, interlaced))
    return b"\x89PNG\r\n\x1a\n" + header + extra + chunk(b"IDAT", zlib.compress(lines)) + chunk(b"IEND", b"")


def write_png_kind(color_type, channels, depth, interlaced, keyed):
    samples = rng.integers(0, 1 << depth, (11, 13, channels))
    full = 65535 if depth == 16 else 255
    if color_type == 3:
        palette = draw("u1", (1 << depth, 4))
        extra = chunk(b"PLTE", palette[:, :3].tobytes()) + keyed * chunk(b"tRNS", palette[:, 3].tobytes())
        pixels = palette[samples[..., 0], : 3 + keyed]
    else:
        extra = keyed * chunk(b"tRNS", samples[2, 3].astype(">u2").tobytes())
        pixels = samples * (full // ((1 << depth) - 1))
        if keyed:
            pixels = np.dstack([pixels, full * (samples != samples[2, 3]).any(2)])
    name = f"type{color_type}-depth{depth}-interlaced{interlaced}-keyed{keyed}.png"
    (folder / name).write_bytes(png_bytes(samples, depth, color_type, interlaced, extra))
    expect("png", name, pixels.squeeze().astype("u2" if depth == 16 else "u1"))


def write_png():
    for i, (code, channels) in enumerate([("u1", ()), ("u1", (2,)), ("u1", (3,)), ("u1", (4,)), ("u2", ())]):
        pixels = draw(code, (9, 14, *channels))
        Image.fromarray(pixels).save(folder / f"{i}.png")
        expect("png", f"{i}.png", pixels)
    indexed = Image.fromarray(draw("u1", (9, 14, 3))).quantize(16)
    indexed.save(folder / "indexed.png")
    expect("png", "indexed.png", np.asarray(indexed.convert("RGB")))
    depths = {(0, 1): (1, 2, 4, 8, 16), (2, 3): (8, 16), (3, 1): (1, 2, 4, 8), (4, 2): (8, 16), (6, 4): (8, 16)}
    for color_type, channels in depths:
        for depth in depths[color_type, channels]:
            for interlaced in (0, 1):
                for keyed in (0, 1) if color_type < 4 else (0,):
                    write_png_kind(color_type, channels, depth, interlaced, keyed)

    samples = rng.integers(0, 256, (20, 20))
    for interlaced in (False, True):
        sound = png_bytes(samples, 8, 0, interlaced)
        for name, data, cause in [
            ("bomb", png_bytes(samples, 8, 0, interlaced, claimed=(90000, 90000)), "claims 90000 by 90000 pixels"),
            ("wide", png_bytes(samples, 8, 0, interlaced, claimed=(1, 1000001)), "1 to 1000000 pixels"),
            ("late-rows", png_bytes(samples[:10], 8, 0, interlaced, claimed=(20, 20)), "the PNG is damaged"),
            ("late-crc", sound[:-13] + bytes([sound[-13] ^ 1]) + sound[-12:], "invalid chunk checksum"),
            ("key", png_bytes(samples, 8, 0, interlaced, chunk(b"tRNS", b"ab")[:-4] + b"crc?"), "checksum"),
            ("half", sound[: len(sound) // 2], "cut short"),
        ]:
            (folder / f"{name}{interlaced}.png").write_bytes(data)
            refuse(f"{name}{interlaced}.png", cause)


def write_jpeg():
    """Builds of the decoder may round differently, hence the slack."""
    y, x = np.mgrid[:37, :52]
    image = Image.fromarray(np.dstack([5 * x, 7 * y, 128 + 100 * np.sin(x * y / 99)]).astype("u1"))
    inks = Image.merge("CMYK", [*image.split(), image.convert("L")])
    for name, source, settings in [
        ("colour", image, {}),
        ("full", image, {"subsampling": 0}),
        ("grey", image.convert("L"), {}),
        ("progressive", image, {"progressive": True}),
        ("cmyk", inks, {}),
    ]:
        source.save(folder / f"{name}.jpg", **settings)
        decoded = Image.open(folder / f"{name}.jpg").convert("L" if name == "grey" else "RGB")
        expect("jpeg", f"{name}.jpg", np.asarray(decoded), slack=2)
    for orientation in range(10):
        tags, name = Image.Exif(), f"turned{orientation}.jpg"
        tags[0x112] = orientation
        image.save(folder / name, exif=tags)
        expect("jpeg", name, np.asarray(ImageOps.exif_transpose(Image.open(folder / name))), slack=2)
        expect("jpeg", name, np.asarray(Image.open(folder / name)), options="{ upright = false }", slack=2)

    for name in ("colour", "progressive"):
        (folder / f"cut-{name}.jpg").write_bytes((folder / f"{name}.jpg").read_bytes()[:-100])
        refuse(f"cut-{name}.jpg", "Premature end of JPEG file")
    sound = (folder / "colour.jpg").read_bytes()
    size = sound.index(b"\xff\xc0") + 5
    (folder / "bomb.jpg").write_bytes(sound[:size] + struct.pack(">HH", 60000, 60000) + sound[size + 4 :])
    refuse("bomb.jpg", "claims 60000 by 60000 pixels")


write_npy()
write_npz()
write_safetensors()
write_png()
write_jpeg()
(folder / "samples.lua").write_text("return {\n" + ",\n".join(rows) + "\n}\n", encoding="utf-8")
