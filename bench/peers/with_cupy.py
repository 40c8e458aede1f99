"""CuPy, with `cupy.fuse` for the chain. It is also the one peer with arrays in unified memory."""

from typing import Any

import cupy as cp
import cupyx
from cupyx.scipy.sparse import csr_matrix

from . import base, cupy_functions
from .base import Function, Shape
from .with_numpy import numpy_functions

KERNEL = """extern "C" __global__ void scale(const float *x, float *y, float scale, float shift, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[i] * scale + shift;
}"""


class CuPy(base.Peer):
    memories = ("device", "unified")

    def __init__(self, on_gpu: bool) -> None:
        self.versions = {"CuPy": cp.__version__}
        self.pools = {"device": cp.get_default_memory_pool(), "unified": cp.cuda.MemoryPool(cp.cuda.malloc_managed)}
        self.stream = cp.cuda.get_current_stream()
        generator, kernel = cp.random.default_rng(), cp.RawKernel(KERNEL, "scale")
        scale, shift, count = cp.float32(0.5), cp.float32(0.25), cp.int32(32)

        def upload(a: Any, host: Any) -> Any:
            a.set(host)
            return a

        # The functions of cupy.random that need no generator call cuRAND's own bulk routines.
        self.functions = numpy_functions(cp, cp.random) | {
            "rand": lambda shape: cp.random.random(shape, dtype=cp.float32),
            "randn": lambda shape: cp.random.standard_normal(shape, dtype=cp.float32),
            "randint": lambda shape: generator.integers(0, base.HIGHEST + 1, shape, dtype=cp.int64),
            "rand-inplace": lambda a: generator.random(a.shape, dtype=cp.float32, out=a),
            "randn-inplace": lambda a: generator.standard_normal(a.shape, dtype=cp.float32, out=a),
            **dict.fromkeys(["upload", "upload-pinned"], upload),
            **dict.fromkeys(["download", "download-pinned"], lambda a, host: a.get(out=host)),
            "launch": lambda a: kernel((1,), (32,), (a, a, scale, shift, count)),
            "sync-stream": self.stream.synchronize,
            "sync-device": cp.cuda.runtime.deviceSynchronize,
        }
        self.functions["chain"] = cp.fuse(kernel_name="chain")(self.functions["chain"])

    def begin(self, name: str, memory: str) -> None:
        cp.cuda.set_allocator(self.pools[memory].malloc)

    def ways(self, name: str) -> list[Function]:
        return cupy_functions.WAYS.get(name, [])

    def sparse(self, values: Any, columns: Any, offsets: Any, shape: Shape) -> Any:
        return csr_matrix((values, columns, offsets), shape)

    def upload(self, array: Any) -> Any:
        return cp.asarray(array)

    def random(self, kind: str, shape: Shape) -> Any:
        uniform = cp.random.random(shape, dtype=cp.float32)
        if kind == "integers":
            return (uniform * 1e6).astype(cp.int64)
        return uniform < 0.5 if kind == "bools" else uniform - 0.5

    def to_numpy(self, array: Any) -> Any:
        return cp.asnumpy(array).copy()

    def on_host(self, array: Any, pinned: bool) -> Any:
        return array.get(out=cupyx.empty_pinned(array.shape, array.dtype) if pinned else None)

    def wait(self, result: Any) -> None:
        self.stream.synchronize()

    def release(self) -> None:
        for pool in self.pools.values():
            pool.free_all_blocks()
