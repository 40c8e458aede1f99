-- Arrays of structs as whole arrays: their members, copies, comparisons and text, and gpu.cdef.

local ffi = require("ffi")
local gpu = require("perigee")
local support = require("spec.support")

local raises = support.raises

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

  it("takes a header as it was written and saved, with the layouts that C++ gives", function()
    gpu.cdef("\239\187\191" .. ([[
      // A header.
      #ifndef SHARED_H
      #define SHARED_H
      #include <cuda_fp16.h>
      using hd_real = double;
      constexpr int HD_N = 3;
      constexpr float HD_PI = 3.14f;
      enum class HdKind : uint8_t { hd_a, hd_b };
      struct HdEmpty {};
      struct HdNest { struct HdInner { double a; }; HdEmpty empty; HdKind kind; // Not a member: \
        double hidden;
        __half h; };
      class HdAll {
       public:
        static constexpr int HD_N = 2;
        char open = '{', close = ';';
        unsigned counts[HD_N] = {1'000, 2};
        __host__ __device__ HdAll() : open{1}, close(2) {}
        bool operator==(const HdAll &other) const { return open == other.open; }
        alignas(double) short last;
      };
      extern "C" { struct HdPlain { hd_real v[HD_N]; }; }
      __device__ inline float hd_twice(float x) { return 2 * x; }
      static_assert(sizeof(HdPlain) == 24, "size;");
      #endif]]):gsub("\n", "\r\n"))
    local sizes = gpu.zeros(3, { dtype = "int32" })
    gpu.kernel([[
      #include <perigee/cdef.h>
      __global__ void k(int *out) { out[0] = sizeof(HdNest), out[1] = sizeof(HdAll), out[2] = sizeof(HdPlain); }
    ]]):launch({ threads = 1 }, sizes)
    assert.same({ 4, 24, 24 }, sizes:totable())
    assert.same({ 4, 24, 24 }, { ffi.sizeof("HdNest"), ffi.sizeof("HdAll"), ffi.sizeof("HdPlain") })
    assert.same({ "open", "close", "counts", "last" }, gpu.zeros(1, { dtype = "HdAll" }).fields)
    raises(function() gpu.cdef("struct HdMore : HdPlain { int i; };") end, "cannot derive HdMore from HdPlain")
    raises(function() gpu.cdef("struct HdPoly { virtual void f() {} int i; };") end, "virtual")
    raises(function() gpu.cdef("\255\254s\0") end, "UTF-16")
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

  it("may have a dot in its name, and says what to do if it is packed", function()
    local header = "{'descr': [('a.b', '<i4'), ('a', '|u1'), ('c', '<i2'), ('d', '|u1')], 'fortran_order': False, "
      .. "'shape': (1,)}\n"
    support.with_folder(function(folder)
      support.write(folder .. "/x.npy", "\147NUMPY\1\0" .. string.char(#header, 0) .. header .. "\7\0\0\0\1\2\0\3")
      local loaded = gpu.load(folder .. "/x.npy")
      assert.same({ 7, 1 }, { loaded:field("a.b")[1], loaded:field("a")[1] })
      raises(function() loaded:field("c") end, "give load an ordinary struct as its dtype")
    end)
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

  it("makes an array of an enum from its names", function()
    gpu.cdef("enum Weather { CALM, GALE = 8 };")
    assert.same({ 8, 0, 8 }, gpu.array({ "GALE", "CALM", 8 }, { dtype = "Weather" }):totable())
    assert.same({ 8 }, gpu.full(1, "GALE", { dtype = ffi.typeof("enum Weather") }):totable())
    assert.error_matches(function() gpu.array({ "GAIL" }, { dtype = "Weather" }) end, "did you mean 'GALE'")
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

describe("a struct's value", function()
  local Row = ffi.typeof("struct { char name[40]; float at[2]; }")

  it("has zeros after a string that does not fill its member", function()
    for _ = 1, 20 do
      for _ = 1, 20 do ffi.fill(ffi.new("char[40]"), 40, 255) end
      collectgarbage("step")
      local rows = gpu.array({ { name = "abc", at = { 0, 0 } } }, { dtype = Row })
      assert.equal("abc" .. ("\0"):rep(45), rows:tostring())
      rows[1].name = "a"
      assert.equal("a" .. ("\0"):rep(47), rows:tostring())
    end
  end)

  it("may give its fields by position, in a list too", function()
    local rows = gpu.array({ { "a", { 1, 2 } }, { "b", { 3, 4 } } }, { dtype = Row })
    assert.same({ { 1, 2 }, { 3, 4 } }, rows:field("at"):totable())
    local nested = gpu.array({ { { 1, 2 }, 3 } }, { dtype = ffi.typeof("struct { int v[2], n; }") })
    assert.same({ 3 }, nested:field("n"):totable())
  end)

  it("takes an array for a member", function()
    local all = motes()
    all[1].pos, all[2].pos.x = all:field("vel"):sum(1), all:field("vel"):max({})
    assert.same({ { 12, 15, 18 }, { 9, 0, 0 }, { 0, 0, 0 } }, all:field("pos"):totable())
    raises(function() all[1].pos.x = gpu.ones(2) end, "an array of shape {2} does not fit in float")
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
