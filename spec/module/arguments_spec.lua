local ffi = require("ffi")
local gpu = require("perigee")
local support = require("spec.support")

local ONE = { threads = 1 }

local SOURCE = [[
#include <cuda_fp16.h>
enum Colour { RED, GREEN = 5 };
template <class T> __device__ void put(T* out, T value) { *out = value; }
__global__ void put_i8(signed char* out, signed char value) { put(out, value); }
__global__ void put_u16(unsigned short* out, unsigned short value) { put(out, value); }
__global__ void put_i32(int* out, int value) { put(out, value); }
__global__ void put_u32(unsigned* out, unsigned value) { put(out, value); }
__global__ void put_i64(long long* out, long long value) { put(out, value); }
__global__ void put_u64(unsigned long long* out, unsigned long long value) { put(out, value); }
__global__ void put_f16(__half* out, __half value) { put(out, value); }
__global__ void put_f32(float* out, float value) { put(out, value); }
__global__ void put_f64(double* out, double value) { put(out, value); }
__global__ void put_bool(bool* out, bool value) { put(out, value); }
__global__ void put_enum(Colour* out, Colour value) { put(out, value); }
__global__ void copy(float* to, const float* from, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) to[i] = from[i];
}
__global__ void raise(float3* points) { points[threadIdx.x].y += 1; }
__global__ void quads(float4* points) {}
__global__ void corner(float (*matrices)[2][2]) { matrices[1][1][0] = 7; }
__global__ void is_null(bool* out, const void* pointer) { *out = !pointer; }
__global__ void nothing() {}
__global__ void by_reference(float& to, const float& from, int by) { to = from * by; }
__global__ void huge(__int128 value) {}
]]

describe("a kernel's argument", function()
  local m

  setup(function() m = gpu.module(SOURCE) end)

  local function through(suffix, dtype, value)
    local out = gpu.zeros({ 1 }, { dtype = dtype })
    m:kernel("put_" .. suffix):launch(ONE, out, value)
    return out[1]
  end

  local function refuses(suffix, dtype, value, ...)
    local kernel, out = m:kernel("put_" .. suffix), gpu.zeros({ 1 }, { dtype = dtype })
    support.raises(function() kernel:launch(ONE, out, value) end, "put_" .. suffix .. ": argument 2 (value)", ...)
  end

  it("is an array if the parameter is a reference", function()
    local out = gpu.zeros({ 1 })
    m:kernel("by_reference"):launch(ONE, out, gpu.array({ 1.5 }), 3)
    assert.equal(4.5, out[1])
  end)

  it("may be a boxed float, even a NaN with a payload", function()
    assert.equal(2.5, through("f64", "float64", ffi.new("float", 2.5)))
    for _, bits in ipairs({ 0xfffd800000001234ULL, 0xfffa800000001234ULL }) do
      local boxed = ffi.new("double")
      ffi.cast("uint64_t *", tonumber(("%p"):format(boxed)))[0] = bits
      assert.equal("nan", tostring(through("f64", "float64", boxed)))
      refuses("i32", "int32", boxed, "expected an integer")
    end
  end)

  it("reaches both ends of each integer type", function()
    local ends = {
      { "i8", "int8", -128, 127 },
      { "u16", "uint16", 0, 65535 },
      { "i32", "int32", -2 ^ 31, 2 ^ 31 - 1 },
      { "u32", "uint32", 0, 2 ^ 32 - 1 },
    }
    for _, row in ipairs(ends) do
      local suffix, dtype, lowest, highest = unpack(row)
      assert.same({ lowest, highest }, { through(suffix, dtype, lowest), through(suffix, dtype, highest) })
      assert.same({ lowest, highest }, { through(suffix, dtype, lowest + 0LL), through(suffix, dtype, highest + 0ULL) })
      for _, beyond in ipairs({ lowest - 1, highest + 1, lowest - 1LL, highest + 1ULL }) do
        refuses(suffix, dtype, beyond, ("from %d to %d"):format(lowest, highest))
      end
    end
  end)

  it("keeps every bit of a 64-bit integer", function()
    assert.equal("-9223372036854775807LL", tostring(through("i64", "int64", -9223372036854775807LL)))
    assert.equal("18446744073709551615ULL", tostring(through("u64", "uint64", 18446744073709551615ULL)))
    assert.equal("9223372036854775808ULL", tostring(through("u64", "uint64", 2 ^ 63)))
    refuses("i64", "int64", 2 ^ 63, "to 9223372036854775807")
    refuses("i64", "int64", 9223372036854775808ULL, "got 9223372036854775808ULL")
    refuses("u64", "uint64", -1LL, "got -1LL")
    refuses("u64", "uint64", 2 ^ 64, "to 18446744073709551615")
  end)

  it("is refused as an integer if it is a fraction or not a number", function()
    for _, value in ipairs({ 2.5, 0 / 0, 1 / 0, "3", true, {}, ffi.new("float", 0.5), gpu.zeros(1) }) do
      refuses("i32", "int32", value, "expected an integer")
    end
  end)

  it("is rounded to a float's precision", function()
    assert.equal(0.1, through("f64", "float64", 0.1))
    assert.equal(tonumber(ffi.new("float", 0.1)), through("f32", "float32", 0.1))
    assert.equal(2050, through("f16", "float16", 2049.5))
    assert.equal(3, through("f32", "float32", 3LL))
    refuses("f32", "float32", "1", 'expected a number (float), got the string "1"')
  end)

  it("is a boolean for a bool, and a name or a number for an enum", function()
    assert.same({ true, false }, { through("bool", "bool", true), through("bool", "bool", false) })
    refuses("bool", "bool", 2, "expected a boolean")
    assert.same({ 5, 4 }, { through("enum", "int32", "GREEN"), through("enum", "int32", 4) })
    refuses("enum", "int32", "BLUE", "Colour has no enumerator 'BLUE'; expected one of GREEN, RED")
  end)

  it("is refused if Lua has no values of its type", function()
    support.raises(function() m:kernel("huge"):launch(ONE, 1) end, "argument 1 (value)", "cannot be passed from Lua")
  end)

  it("must be there, with none to spare", function()
    local copy, x = m:kernel("copy"), gpu.zeros({ 1 })
    support.raises(function() copy:launch(ONE, x, x) end, "copy: expected 3 arguments (to, from, n)", "got 2")
    support.raises(function() copy:launch(ONE, x, x, 1, 1) end, "got more")
    support.raises(function() copy:launch(ONE, x, nil, 1) end, "argument 2 (from)", "got nil")
    support.raises(function() m:kernel("nothing"):launch(ONE, 1) end, "expected 0 arguments")
    support.raises(function() copy.launch(ONE, x, x, 1) end, "with a colon")
  end)

  it("is listed in params", function()
    assert.same({
      { name = "to", type = "float*", size = 8 },
      { name = "from", type = "const float*", size = 8 },
      { name = "n", type = "int", size = 4 },
    }, m:kernel("copy").params)
    assert.equal("kernel corner(float(*)[2][2] matrices)", tostring(m:kernel("corner")))
  end)

  describe("for a pointer", function()
    local function refuses_target(value, ...)
      local copy, from = m:kernel("copy"), gpu.zeros({ 4 })
      support.raises(function() copy:launch(ONE, value, from, 1) end, "copy: argument 1 (to)", ...)
    end

    it("is an array of any memory kind, or a contiguous part of one", function()
      for _, memory in ipairs({ "device", "host", "unified" }) do
        local to = gpu.zeros({ 3, 2 }, { memory = memory })
        m:kernel("copy"):launch({ threads = 2 }, to[2], gpu.array({ 1, 2, 3 })[{ { 2, 3 } }], 2)
        assert.same({ { 0, 0 }, { 2, 3 }, { 0, 0 } }, to:totable())
      end
    end)

    it("is wrapped memory, which has the result when the launch returns", function()
      local buffer = ffi.new("float[?]", 6)
      m:kernel("raise"):launch({ threads = 2 }, gpu.wrap(buffer, { shape = { 2, 3 } }))
      assert.same({ 0, 1, 0, 1 }, { buffer[0], buffer[1], buffer[3], buffer[4] })
    end)

    it("groups its last dimensions into vectors and rows", function()
      local matrices = gpu.zeros({ 2, 2, 2 })
      m:kernel("corner"):launch(ONE, matrices)
      assert.equal(7, matrices[{ 2, 2, 1 }])
      local flat = gpu.zeros({ 7 })
      support.raises(function() m:kernel("raise"):launch(ONE, flat) end, "last dimensions hold 3 elements", "{7}")
    end)

    it("is null for gpu.null and for an empty array, and any dtype will do for void", function()
      local out = gpu.zeros({ 3 }, { dtype = "bool" })
      for i, value in ipairs({ gpu.null, gpu.zeros({ 4, 3 })[{ { 2, 1 } }], gpu.zeros({ 1 }, { dtype = "int8" }) }) do
        m:kernel("is_null"):launch(ONE, out[{ { i, i } }], value)
      end
      assert.same({ true, true, false }, out:totable())
    end)

    it("is refused with the wrong dtype, or strided, reversed, broadcast or freed", function()
      refuses_target(gpu.zeros({ 4 }, { dtype = "float64" }), "float* cannot take an array of float64", "astype")
      refuses_target(gpu.zeros({ 4, 4 }):t(), "contiguous")
      refuses_target(gpu.zeros({ 4 })[{ { 4, 1, -1 } }], "contiguous", "perigee::view")
      refuses_target(gpu.zeros({ 1 }):expand({ 4 }), "contiguous")
      local freed = gpu.zeros({ 4 })
      freed:free()
      refuses_target(freed, "freed")
    end)

    it("is refused if it is not an array", function()
      refuses_target(ffi.new("float[4]"), "got cdata<float [4]>", "gpu.wrap")
      refuses_target({ 1, 2 }, "got a table", "gpu.array")
      refuses_target(0, "expected an array or gpu.null (float*), got 0")
    end)

    it("is refused if it is misaligned", function()
      local shifted = gpu.zeros({ 5 })[{ { 2, 5 } }]
      support.raises(function() m:kernel("quads"):launch(ONE, shifted) end, "(points)", "multiples of 16")
    end)

    it("may be read-only only if the pointer is const", function()
      local fixed = gpu.wrap(ffi.string(ffi.new("float[1]", 6), 4), { dtype = "float32" })
      refuses_target(fixed, "read-only")
      local to = gpu.zeros({ 1 })
      m:kernel("copy"):launch(ONE, to, fixed, 1)
      assert.equal(6, to[1])
    end)
  end)
end)
