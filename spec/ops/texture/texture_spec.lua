local ffi = require("ffi")
local gpu = require("perigee")
local support = require("spec.support")
local twins = require("spec.graph.twins")

local counting, raises = support.counting, support.raises

local module = gpu.module([[
template <class T> __device__ T look(cudaTextureObject_t t, int rank, float3 p) {
  if (rank == 0) return tex1Dfetch<T>(t, int(p.x));
  return rank == 1 ? tex1D<T>(t, p.x) : rank == 2 ? tex2D<T>(t, p.x, p.y) : tex3D<T>(t, p.x, p.y, p.z);
}
#define READER(name, T, ...) \
  __global__ void name(cudaTextureObject_t t, int rank, const float3* points, double (*out)[4]) { \
    const T v = look<T>(t, rank, points[blockIdx.x]); \
    const double parts[4] = {__VA_ARGS__}; \
    for (int c = 0; c < 4; c++) out[blockIdx.x][c] = parts[c]; \
  }
READER(as_float, float, v)
READER(as_float2, float2, v.x, v.y)
READER(as_float4, float4, v.x, v.y, v.z, v.w)
READER(as_int, int, double(v))
READER(as_unsigned, unsigned, double(v))
READER(as_short2, short2, double(v.x), double(v.y))
READER(as_uchar4, uchar4, double(v.x), double(v.y), double(v.z), double(v.w))

typedef cudaTextureObject_t Image;
__global__ void first(cudaTextureObject_t t, float* out, long long ticks) {
  for (const long long start = clock64(); clock64() - start < ticks;) __nanosleep(20000);
  tex2D(out, t, 0.5f, 0.5f);
}
struct Scene { Image images[2]; cudaTextureObject_t mask; };
__global__ void blend(Scene s, float* out) {
  *out = tex2D<float>(s.images[0], 0, 0) + 10 * tex2D<float>(s.images[1], 0, 0) + (s.mask ? 100 : 0);
}
__global__ void count(unsigned long long n) {}
]])

local TICKS = 20e6

-- The first `count` components at each point, in one list.
local function read(kernel, texture, rank, points, count)
  local padded, out, found = {}, gpu.empty({ #points, 4 }, { dtype = "float64" }), {}
  for i, p in ipairs(points) do padded[i] = { p[1], p[2] or 0, p[3] or 0 } end
  module:kernel(kernel):launch({ grid = #points, block = 1 }, texture, rank, gpu.array(padded), out)
  for _, row in ipairs(out:totable()) do
    for c = 1, count or 1 do found[#found + 1] = row[c] end
  end
  return found
end

local function assert_near(expected, found, tolerance)
  assert.equal(#expected, #found)
  for i = 1, #expected do assert.near(expected[i], found[i], tolerance, "value " .. i) end
end

local function constant(value, device) return gpu.texture(gpu.array({ { value } }, { device = device })) end

local function first(texture, config, ticks)
  local out = gpu.empty(1)
  module:kernel("first"):launch(config or { threads = 1 }, texture, out, ticks or 0)
  return out
end

describe("a texture in a CUDA kernel", function()
  it("has x along the last dimension, in each rank, whatever the array's strides and memory", function()
    assert.same({ 1, 3 }, read("as_float", gpu.texture(counting({ 3 }), { filter = "point" }), 1, { { 0.1 }, { 2.9 } }))
    assert.same({ 3, 4 }, read("as_float", gpu.texture(counting({ 2, 3 })), 2, { { 2, 0 }, { 0, 1 } }))
    local transposed = gpu.texture(counting({ 2, 3 }, nil, "host"):t())
    assert.same({ 4, 3 }, read("as_float", transposed, 2, { { 1, 0 }, { 0, 2 } }))
    local points = { { 4, 0, 0 }, { 0, 2, 0 }, { 0, 0, 1 }, { 4, 2, 1 } }
    assert.same({ 5, 11, 16, 30 }, read("as_float", gpu.texture(counting({ 2, 3, 5 })), 3, points))
  end)

  it("is fetched by index, with zeros outside, beyond the size that can be sampled", function()
    local texture = gpu.texture(counting({ 140000, 2 }), { fetch = true, channels = 2 })
    assert.same({ 1, 2, 279999, 280000, 0, 0, 0, 0 },
      read("as_float2", texture, 0, { { 0 }, { 139999 }, { 140000 }, { -1 } }, 2))
  end)

  for mode, expected in pairs({
    clamp = { point = { 1, 1, 4, 4 }, linear = { 1, 4 } },
    border = { point = { 0, 0, 0, 0 }, linear = { 0.5, 1 } },
    wrap = { point = { 3, 4, 1, 2 }, linear = { 2.5, 1.75 } },
    mirror = { point = { 2, 1, 4, 3 }, linear = { 1, 4 } },
  }) do
    it("has the address mode " .. mode, function()
      local points = { point = { { -0.375 }, { -0.125 }, { 1.125 }, { 1.375 } }, linear = { { 0 }, { 1.0625 } } }
      for filter, values in pairs(expected) do
        local texture = gpu.texture(counting({ 4 }), { address = mode, normalized = true, filter = filter })
        assert_near(values, read("as_float", texture, 1, points[filter]), 1e-6)
      end
    end)
  end

  it("takes an address mode for each axis", function()
    local texture = gpu.texture(counting({ 2, 3 }), { address = { "border", "clamp" } })
    assert.same({ 0, 5 }, read("as_float", texture, 2, { { 3.5, 0.5 }, { 1.5, 7 } }))
  end)

  it("filters with weights of 8 fractional bits", function()
    local ramp = gpu.texture(gpu.array({ 0, 256 }), { filter = "linear" })
    local points = { { 0.5 }, { 0.75 }, { 0.5 + 77.2 / 256 }, { 1.5 } }
    assert_near({ 0, 64, 77, 256 }, read("as_float", ramp, 1, points), 1e-3)
  end)

  it("filters along each axis and in each channel", function()
    local plane = gpu.texture(counting({ 2, 3, 4 }), { filter = "linear", channels = 4 })
    assert_near({ 12, 13, 14, 15 }, read("as_float4", plane, 2, { { 1.75, 1 } }, 4), 1e-4)
    local volume = gpu.texture(counting({ 2, 3, 5 }), { filter = "linear" })
    assert_near({ 1 + 1.25 + 5 * 0.5 + 15 * 0.75 }, read("as_float", volume, 3, { { 1.75, 1, 1.25 } }), 1e-4)
  end)

  it("gives integers exactly, and float16 as floats", function()
    local function texel(kernel, dtype, values)
      local a = gpu.array(#values > 1 and { { values } } or { values }, { dtype = dtype })
      assert.same(values, read(kernel, gpu.texture(a, { channels = #values }), 2, { { 0, 0 } }, #values))
    end
    texel("as_int", "int32", { -2 ^ 31 + 1 })
    texel("as_int", "int8", { -128 })
    texel("as_unsigned", "uint32", { 2 ^ 32 - 1 })
    texel("as_unsigned", "uint16", { 65535 })
    texel("as_short2", "int16", { -32768, 7 })
    texel("as_uchar4", "uint8", { 0, 1, 128, 255 })
    texel("as_float4", "float16", { -1.5, 65504, 2 ^ -14, math.huge })
  end)

  it("reads small integers as fractions", function()
    for dtype, largest in pairs({ uint8 = 255, uint16 = 65535, int8 = 127, int16 = 32767 }) do
      local is_signed = dtype:find("^int")
      local a = gpu.array({ is_signed and -largest - 1 or 0, 51, largest }, { dtype = dtype })
      local texture = gpu.texture(a, { to_float = true, filter = "linear" })
      assert_near({ is_signed and -1 or 0, 51 / largest, 1, (51 / largest + 1) / 2 },
        read("as_float", texture, 1, { { 0.5 }, { 1.5 }, { 2.5 }, { 2 } }), 1e-3)
    end
  end)

  it("is a member of a table, of a packed struct that keeps it alive, or null", function()
    local out, blend = gpu.empty(1), module:kernel("blend")
    blend:launch({ threads = 1 }, { images = { constant(1), constant(2) }, mask = constant(0) }, out)
    assert.equal(121, out[1])
    local freed = constant(3)
    local packed = module:struct("Scene", { images = { freed, constant(4) }, mask = gpu.null })
    freed:free()
    support.settle()
    blend:launch({ threads = 1 }, packed, out)
    assert.equal(43, out[1])
  end)

  it("is kept alive by a module's variable", function()
    local own = gpu.module([[
      __constant__ cudaTextureObject_t image;
      __global__ void look(float* out) { *out = tex2D<float>(image, 0, 0); }]])
    local out = gpu.empty(1)
    own:global("image", constant(6))
    support.settle()
    own:kernel("look"):launch({ threads = 1 }, out)
    assert.equal(6, out[1])
  end)

  it("is all that its parameter takes, and is taken by no other", function()
    local texture, out, one = constant(1), gpu.empty(1), { threads = 1 }
    local look, blend = module:kernel("first"), module:kernel("blend")
    assert.equal("cudaTextureObject_t", look.params[1].type)
    raises(function() look:launch(one, 1, out, 0) end, "argument 1 (t): expected a texture", "got 1")
    raises(function() look:launch(one, out, out, 0) end, "got an array; gpu.texture makes one")
    raises(function() look:launch(one, texture, texture, 0) end, "argument 2 (out)", "got a texture")
    raises(function() module:kernel("count"):launch(one, texture) end, "unsigned long long", "got a texture")
    raises(function() blend:launch(one, texture, out) end, "(Scene), got a texture")
    raises(function() blend:launch(one, { { texture, 5ULL }, texture }, out) end, "(s.images[2]): expected a texture")
    raises(function() blend:launch(one, ffi.new(module:ctype("Scene")), out) end, "holds a texture")
    texture:free()
    raises(function() look:launch(one, texture, out, 0) end, "argument 1 (t): the texture has been freed")
    raises(function() module:kernel("count"):launch({ threads = 1, uses = { texture } }, 0) end, "uses[1]: the texture")
  end)
end)

describe("a texture's contents", function()
  it("are a copy, which only copy_from changes", function()
    local a = gpu.array({ { 1 } })
    local texture = gpu.texture(a)
    a[1][1] = 2
    assert.equal(1, first(texture)[1])
    assert.equal(texture, texture:copy_from(a))
    a:free()
    assert.equal(2, first(texture)[1])
    raises(function() texture:copy_from(gpu.empty({ 2, 2 })) end, "copy_from: ", "shape")
  end)

  it("are read and written in program order across streams", function()
    local texture, reader, writer = constant(1), gpu.stream(), gpu.stream()
    local two, three = gpu.array({ { 2 } }), gpu.array({ { 3 } })
    local before = first(texture, { threads = 1, stream = reader }, TICKS)
    gpu.with_stream(writer, function() texture:copy_from(two) end)
    local after = first(texture)
    assert.same({ 1, 2 }, { before[1], after[1] })
    first(constant(0), { threads = 1, stream = writer }, TICKS)
    gpu.with_stream(writer, function() texture:copy_from(three) end)
    assert.equal(3, first(texture, { threads = 1, stream = reader })[1])
  end)

  it("outlive the texture while work is queued, and outlive a scope", function()
    local texture = gpu.scope(constant, 5)
    local out = first(texture, { threads = 1, stream = gpu.stream() }, TICKS)
    texture:free()
    for _ = 1, 4 do constant(-1) end
    assert.equal(5, out[1])
  end)

  it("count towards the next collection", function()
    local counters, a = require("perigee.clib").perix_counters_get(), gpu.empty({ 512, 512 })
    support.settle()
    local before, texture = counters.pressure, gpu.texture(a)
    assert.is_true(counters.pressure >= before + a.nbytes)
    texture:free()
    gpu.sync()
    assert.is_true(counters.pressure <= before)
  end)
end)

describe("gpu.texture", function()
  it("describes itself", function()
    local texture = gpu.texture(gpu.empty({ 2, 3, 4 }, { dtype = "uint8" }), { channels = 4 })
    assert.same({ { 2, 3, 4 }, "uint8" }, { texture.shape, texture.dtype })
    assert.equal("texture of 2x3x4 uint8 on " .. texture.device, tostring(texture))
  end)

  it("gives something that a file refuses", function()
    support.with_folder(function(folder)
      raises(function() gpu.save(folder .. "/t.npz", constant(1)) end, "a texture")
      raises(function() gpu.save(folder .. "/t.npz", { t = constant(1) }) end, "'t': ", "got a texture")
    end)
  end)

  it("refuses what a GPU cannot do, or would get wrong in silence", function()
    for _, case in ipairs({
      { "expected 1 to 3 dimensions", { 1, 1, 1, 4 } },
      { "dimension 1 must have 1 to 65536 elements", { 0, 2 } },
      { "dimension 3 must have 1 to 16384 elements", { 1, 1, 16385 } },
      { "say how a texture of one dimension is read", { 4 } },
      { "with fetch = true, expected one dimension", { 2, 2 }, { fetch = true } },
      { "tex1Dfetch has no filter", { 2 }, { fetch = true, filter = "linear" } },
      { "takes 1, 2 or 4, got 3", { 2, 3 }, { channels = 3 } },
      { "the last dimension must have 4", { 2, 3 }, { channels = 4 } },
      { 'got the string "cubic"', { 2, 2 }, { filter = "cubic" } },
      { 'got the string "repeat"', { 2, 2 }, { address = "repeat" } },
      { "a list of 2, got a list of 1", { 2, 2 }, { address = { "clamp" } } },
      { '"wrap" needs normalized = true', { 2, 2 }, { address = "wrap" } },
      { "did you mean 'normalized'", { 2, 2 }, { normalised = true } },
      { "got float64; convert it", { 2, 2 }, nil, "float64" },
      { "to_float needs integers of 8 or 16 bits", { 2, 2 }, { to_float = true }, "int32" },
      { "linear filtering needs floats", { 2, 2 }, { filter = "linear" }, "uint8" },
    }) do
      raises(function() gpu.texture(gpu.empty(case[2], { dtype = case[4] }), case[3]) end, "texture: ", case[1])
    end
    raises(function() gpu.texture({ 1, 2 }) end, "expected an array, got a table")
  end)
end)

describe("a texture in a Lua kernel", function()
  it("is an argument or an upvalue, and gives what LuaJIT gives", function()
    local colours = gpu.texture(counting({ 2, 3, 2 }), { filter = "linear", channels = 2 })
    local kernel = gpu.kernel(function(out, labels)
      local i = gpu.thread.index()
      local red, green = colours:sample(i - 0.25, 1)
      out[i] = { red, green, labels[i]:sample(i - 0.5, 0.5, labels[1].shape[1] - 0.5) }
    end)
    local labels = {
      gpu.texture(counting({ 2, 1, 2 }, "int16")), gpu.texture(gpu.array({ { { -7 } } }, { dtype = "int32" })),
    }
    for _, interpret in ipairs({ false, true }) do
      local out = gpu.empty({ 2, 3 })
      kernel:launch({ over = 2, interpret = interpret }, out, labels)
      assert.same({ { 4.5, 5.5, 3 }, { 6.5, 7.5, -7 } }, out:totable())
    end
  end)

  it("is sampled by an element-wise function, which follows a change of format", function()
    local curve = gpu.texture(gpu.array({ 10, 20 }), { filter = "linear" })
    local look_up = gpu.elementwise(function(x) return curve:sample(x) + 0.5 end)
    assert.same({ 10.5, 15.5 }, look_up(gpu.array({ 0, 1 })):totable())
    curve = gpu.texture(gpu.array({ 3, 4 }, { dtype = "uint8" }), { filter = "point" })
    assert.same({ 3.5, 4.5 }, look_up(gpu.array({ 0, 1 })):totable())
  end)

  it("refuses a wrong call, translated or not", function()
    local kernel = gpu.kernel(function(out, t) out[1] = t:sample(0.5) end)
    local plane, fetched, out = constant(1), gpu.texture(counting({ 2 }), { fetch = true }), gpu.empty(1)
    raises(function() kernel:launch({ over = 1 }, out, plane) end, "expected 2 coordinates, got 1")
    raises(function() kernel:launch({ over = 1 }, out, fetched) end, "only by tex1Dfetch")
    raises(function() plane:sample(0.5) end, "expected 2 coordinates, got 1")
    raises(function() plane:sample(0.5, "1") end, "a coordinate must be a number")
    raises(function() plane.sample(0.5, 1) end, "call it with a colon")
    raises(function() out:reduce(function(a, b) return plane:sample(a, b) end, 0) end, "cannot sample a texture")
    plane:free()
    raises(function() kernel:launch({ over = 1 }, out, plane) end, "the texture has been freed")
    raises(function() plane:sample(0, 0) end, "the texture has been freed")
  end)
end)

describe("a texture in a graph", function()
  local in_lua = gpu.kernel(function(out, p) out[1] = p.texture:sample(0.5, 0.5) end)

  it("follows an upvalue that changes, and the writes between and within calls", function()
    local traces = twins(function()
      local pair, texture = { constant(1), constant(2) }, nil
      local function step()
        local before, member, after = first(texture), gpu.empty(1), gpu.empty(1)
        module:kernel("blend"):launch({ threads = 1 }, { images = { texture, pair[1] }, mask = gpu.null }, member)
        texture:copy_from(member)
        in_lua:launch({ over = 1 }, after, { texture = texture })
        return before, member, after
      end
      return step, function(call, i)
        texture = pair[i % 2 + 1]
        if i % 3 == 0 then texture:copy_from({ { i } }) end
        return call()
      end
    end, 10)
    assert.is_true(traces <= 3)
  end)

  it("is refused once it has been freed", function()
    local texture = constant(1)
    local graph = gpu.graph(function() return first(texture) end)
    for _ = 1, 3 do assert.equal(1, graph()[1]) end
    texture:free()
    assert.error_matches(function() graph() end, "the texture has been freed")
  end)

  it("can be made there, which is then a plain call", function()
    local graph = gpu.graph(function(a) return first(gpu.texture(a)) end)
    for i = 1, 3 do assert.equal(i, graph(gpu.array({ { i } }))[1]) end
  end)
end)

describe("a texture on the CPU back end #cpu", function()
  it("faults where a GPU would give any value, and is refused on another device and after a reset", function()
    local output, status = support.run([=[
      local look = gpu.kernel([[__global__ void look(cudaTextureObject_t t, int how, float* out) {
        *out = how == 1 ? tex1Dfetch<float>(t, 0) : how == 2 ? tex3D<float>(t, 0, 0, 0)
          : how == 3 ? tex2D<int>(t, 0, 0) : tex2D<float2>(t, 0, 0).y; }]])
      local function try(t, how)
        print(select(2, pcall(function() look:launch({ threads = 1 }, t, how, gpu.empty(1)); gpu.sync() end)))
      end
      try(gpu.texture(gpu.empty({ 1, 1 }, { device = "cpu:1" })), 1)
      local t
      for how = 1, 4 do
        t = gpu.texture(gpu.empty({ 1, 1 }))
        try(t, how)
        gpu.reset_device()
      end
      try(t, 1)
      t:free()]=], { PERIGEE_CPU_DEVICES = "2" })
    assert.equal(0, status, output)
    assert.matches("is on cpu:0 but the kernel runs on cpu:1.*made with fetch = true.*a dimension for each coordinate.*"
      .. "holds integers.*a channel for each component.*argument 1 %(t%): cpu:0 has been reset", output)
  end)
end)
