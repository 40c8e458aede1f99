-- Arrays of structs as whole arrays: their members, copies, comparisons and text, and gpu.cdef.

local ffi = require("ffi")
local gpu = require("perigee")
local raises = require("spec.support").raises

local TYPES = [[
  #pragma once
  #include <stdint.h>
  enum Phase { ICE, WATER = -1, STEAM = 7 }; // struct Comment { int x; };
  struct Mote {
    float3 pos, vel = {0, 0, 0};
    /* Phase } */ Phase phase = WATER;
    __device__ float height() const { return pos.y; }
    float4 tint;
    struct { short lo{1}, hi; } spans[2];
    char name[6];
  };
  struct alignas(32) Wide { double value; static constexpr int limit = 3; };]]
gpu.cdef(TYPES)

local function motes()
  local all = gpu.zeros(3, { dtype = "Mote" })
  all:field("vel"):copy_from({ { 1, 2, 3 }, { 4, 5, 6 }, { 7, 8, 9 } })
  return all
end

describe("gpu.cdef", function()
  it("gives the FFI and kernels one layout", function()
    local sizes, all = gpu.zeros(4, { dtype = "int32" }), motes()
    gpu.kernel([[
      #include <perigee/cdef.h>
      __global__ void measure(int *out, Mote *m) {
        out[0] = sizeof(Mote), out[1] = alignof(Mote), out[2] = alignof(Wide), out[3] = __LINE__;
        m[1].tint.w = m[1].vel.y, m[1].phase = STEAM;
      }]]):launch({ threads = 1 }, sizes, all)
    assert.same({ ffi.sizeof("Mote"), 16, ffi.alignof("Wide"), 3 }, sizes:totable())
    assert.same({ 5, 7, 32 }, { all[2].tint.w, tonumber(all[2].phase), ffi.alignof("Wide") })
  end)

  it("gives its text back, takes it twice, and leaves nothing of a bad one", function()
    assert.equal(TYPES, gpu.cdef(TYPES))
    raises(function() gpu.cdef("struct Early { int a; };\nstruct Late { flaot b; };") end, "near 'flaot' at line 2")
    gpu.cdef("struct Early { int a; };\nstruct Late { float b; };")
    raises(function() gpu.cdef("struct Early { float a; };") end, "redefine")
    raises(function() gpu.cdef("#define N 4") end, "enum { N = 4 }")
    raises(function() gpu.cdef(5) end, "expected C declarations")
  end)

  it("names dtypes, and refuses a vector type of another alignment", function()
    assert.same({ "x", "y" }, gpu.zeros(1, { dtype = "double2" }).fields)
    raises(function() gpu.zeros(1, { dtype = "Motte" }) end, "unknown dtype 'Motte'")
    ffi.cdef("typedef struct { unsigned short x, y, z, w; } ushort4;")
    raises(function() gpu.cdef("struct Texel { ushort4 v; };") end, "already has a ushort4", "alignment of 8")
  end)
end)

describe("a member of an array of structs", function()
  it("is an array of numbers if it has like numbers, and updates in one kernel", function()
    local all = motes()
    gpu.sync()
    local before = gpu.stats()
    all:field("pos"):add_(all:field("vel") * 0.5)
    gpu.sync()
    assert.same({ before.launches + 1, before.copied_bytes }, { gpu.stats().launches, gpu.stats().copied_bytes })
    assert.same({ 2, 2.5, 3 }, all:field("pos")[2]:totable())
    assert.same({ 3, 2, 2 }, all:field("spans").shape)
  end)

  it("is written as if what overlaps it had been read first, for any two strided views", function()
    local state = 1
    local function random(n)
      state = (state * 1103515245 + 12345) % 2 ^ 31
      return math.floor(state / 256) % n + 1
    end
    local function columns(width)
      local first = random(7 - width)
      return random(2) == 1 and { first, first + width - 1 } or { first + width - 1, first, -1 }
    end
    for _ = 1, 150 do
      local flat, width, shift = gpu.range(1, 40, 1, { dtype = "float32" }):clone(), random(3), random(6)
      local own, other = columns(width), columns(width)
      local function views(of)
        return of[{ { 1, 30 } }]:reshape({ 5, 6 })[{ {}, own }],
          of[{ { shift, shift + 29 } }]:reshape({ 5, 6 })[{ {}, other }]
      end
      local expected = flat:clone():eval()
      local target, source = views(flat)
      local pending, old = source * 2, select(2, views(expected)):clone():eval()
      views(expected):add_(old)
      target:add_(source)
      assert.same({ expected:totable(), (old * 2):totable() }, { flat:totable(), pending:totable() })
    end
  end)

  it("is found by a path", function()
    local all = motes()
    assert.same({ 2, 5, 8 }, all:field("vel.y"):totable())
    all:field("spans.hi"):fill_(4)
    assert.same({ 0, 4 }, { all[3].spans[1].lo, all[3].spans[1].hi })
    assert.same({ "pos", "vel", "phase", "tint", "spans", "name" }, all.fields)
    assert.is_nil(gpu.zeros(1).fields)
    raises(function() all:field("vel.q") end, "has no field 'q'")
    raises(function() all:field("vel."):field("x") end, "has no field ''")
    raises(function() all:field("vel"):field("x") end, 'field("a.x")')
  end)

  it("can be written though another is const", function()
    local buffer = ffi.new("struct { float x; const int id; }[2]", { { 1, 5 }, { 1, 6 } })
    local wrapped = gpu.wrap(buffer)
    wrapped:field("x"):fill_(2)
    wrapped[1].x = 3
    assert.same({ 3, 2, 6 }, { buffer[0].x, buffer[1].x, buffer[1].id })
    raises(function() wrapped[1].id = 0 end, "const")
    raises(function() gpu.wrap(ffi.new("const struct { float x; }[2]")):field("x"):fill_(1) end, "read-only")
  end)

  it("takes an enumerator's name, and text", function()
    local module = gpu.module("enum class Kind : char { a, b }; struct Tagged { Kind kind, more[2]; };")
    local tagged = gpu.array({ { kind = "b", more = { "a", "b" } } }, { dtype = module:ctype("Tagged") })
    tagged[1].more[0] = "b"
    assert.equal("{kind = b, more = {b, b}}", tostring(tagged[1]))
    raises(function() tagged[1].kind = "c" end, "there is no enumerator 'c'")
    local Named = ffi.typeof("struct { Phase phase; char name[4]; }")
    assert.equal('{phase = WATER, name = "abc"}',
      tostring(gpu.array({ phase = "WATER", name = "abc" }, { dtype = Named }):item()))
  end)
end)

describe("struct types of one layout", function()
  local Plain = ffi.typeof("struct { float x, y; int id, spare; }")
  local Aligned = ffi.typeof("struct __attribute__((aligned(16))) { float x, y; int key, spare; }")
  local Swapped = ffi.typeof("struct { float y, x; int id, spare; }")
  local function plain() return gpu.array({ Plain(1, 2, 3, 4), Plain(5, 6, 7, 8) }) end

  it("copy into each other in every way", function()
    local function aligned() return gpu.zeros(2, { dtype = Aligned }) end
    local masked, single, buffer = aligned(), aligned(), gpu.buffer(Aligned, 2)
    masked[gpu.array({ true, true })] = plain()
    single[1], single[2] = plain()[1], Plain(5, 6, 7, 8)
    for _, got in ipairs({
      aligned():copy_from(plain()), plain():astype(Aligned), gpu.array(plain(), { dtype = Aligned }), masked, single,
      gpu.wrap(plain():copy_to(buffer)), gpu.concat({ aligned(), plain() })[{ { 3, 4 } }],
    }) do
      assert.same({ 3, 7 }, got:field("key"):totable())
      assert.equal(plain():tostring(), got:tostring())
    end
  end)

  it("are told from those of another", function()
    raises(function() plain():astype(Swapped) end, "they have the field 'x' in different places")
    raises(function() plain()[1] = Swapped() end, "different places")
    raises(function() plain():astype(ffi.typeof("struct { float x, y, id, spare; }")) end,
      "the field 'id' is int in one")
    raises(function() plain():astype(ffi.typeof("struct { float x, y; int id; }")) end,
      "only one has the field 'spare'")
  end)
end)

describe("equal and allclose on structs", function()
  local Mixed = ffi.typeof([[struct {
    char tag; double value; struct { float v[2]; } inner[2]; int small : 4; bool on : 1; void *next;
    union { int whole; float real; }; short odd; double loose __attribute__((packed));
  }]])
  local function mixed(padding)
    local buffer = gpu.buffer(Mixed, 2)
    ffi.fill(buffer, ffi.sizeof(buffer), padding)
    for i = 0, 1 do
      local s = buffer[i]
      s.tag, s.value, s.small, s.on, s.next, s.whole, s.odd, s.loose = 1, 2, -3, true, nil, -1, 4, 5
      s.inner[0].v[0], s.inner[0].v[1], s.inner[1].v[0], s.inner[1].v[1] = 0, 1, 2, 3
    end
    return buffer
  end

  it("skip padding, and take FFI arrays and elements", function()
    local a = gpu.array(mixed(0))
    assert.is_true(a:equal(mixed(255)))
    assert.is_true(gpu.allclose(mixed(255), a))
    assert.is_true(gpu.equal(a[1], gpu.array(mixed(9))[2]))
    assert.is_false(a:equal(a[{ { 1, 1 } }]))
    assert.is_true(gpu.array({ 1, 2 }):equal(ffi.new("int[2]", 1, 2)))
  end)

  it("see each kind of member", function()
    local a = gpu.array(mixed(0))
    for name, value in pairs({ tag = 0, small = 5, on = false, next = ffi.cast("void *", 8), whole = 0, loose = 6 }) do
      local other = mixed(0)
      other[1][name] = value
      assert.is_false(a:equal(other) or a:allclose(other), name)
    end
    local near = mixed(0)
    near[1].inner[1].v[1], near[0].loose = 3.00001, 5.00001
    assert.same({ false, true }, { a:equal(near), a:allclose(near) })
    raises(function() a:equal(motes()) end, "cannot compare")
  end)
end)

describe("an array's bytes", function()
  it("are counted, strided and given as a string", function()
    local a = gpu.array({ { 1, 2, 3 }, { 4, 5, 6 } }, { dtype = "int16" }):t()
    assert.same({ 12, { 2, 6 }, "\1\0\4\0\2\0\5\0\3\0\6\0" }, { a.nbytes, a.strides, a:tostring() })
    assert.equal("", gpu.zeros(0):tostring())
  end)

  it("are what the FFI copies from and to a host view", function()
    local a, buffer = gpu.zeros(3, { memory = "host" }), ffi.new("float[3]")
    a:add_(2)
    ffi.copy(buffer, a:host(), 12)
    assert.same({ 2, 2 }, { buffer[0], buffer[2] })
    buffer[1] = 9
    ffi.copy(a:host(), buffer, 12)
    assert.same({ 2, 9, 2 }, a:totable())
  end)

  it("print as what each member is", function()
    local All =
      ffi.typeof("struct { double d; bool b; void *p; int8_t raw[2]; uint64_t big; Phase e; unsigned f : 2; }")
    local text = tostring(gpu.array(All(1 / 3, true, nil, { 1, -1 }, -1ULL, 3, 2)):item())
    assert.equal("{d = 0.333333333333, b = true, p = NULL, raw = {1, -1}, big = 18446744073709551615, e = 3, f = 2}",
      text)
  end)
end)

describe("gpu.buffer", function()
  it("gives zeros that any kernel can take", function()
    local touch = gpu.kernel("__global__ void touch(float4 *p) { p[0].w += 1; }")
    for n = 1, 20 do
      local buffer = gpu.buffer("float", 4 * n)
      touch:launch({ threads = 1 }, gpu.wrap(buffer))
      assert.same({ 1, 16 * n }, { buffer[3], ffi.sizeof(buffer) })
    end
    assert.same({ 2 }, gpu.wrap(gpu.buffer("Mote", 2)).shape)
    local buffer = gpu.buffer("float32", 8)
    raises(function() touch:launch({ threads = 1 }, gpu.wrap(buffer)[{ { 2, 5 } }]) end, "gpu.buffer(ctype, n)")
  end)

  it("refuses what has no size, and too much", function()
    raises(function() gpu.buffer("void", 1) end, "fixed size")
    raises(function() gpu.buffer("flaot", 1) end, "fixed size")
    raises(function() gpu.buffer("int", -1) end, "the count must be")
    raises(function() gpu.buffer("int", 2 ^ 30) end, "2 GiB")
  end)
end)
