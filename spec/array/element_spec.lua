local ffi = require("ffi")
local gpu = require("perigee")
local support = require("spec.support")

local raises = support.raises

local Body = ffi.typeof([[struct {
  struct { float x, y; } at, to;
  int16_t grid[2][3];
  char name[6];
  unsigned low : 3, high : 5;
  uint8_t age;
}]])

local function bodies(memory)
  local a = gpu.zeros(3, { dtype = Body, memory = memory })
  for i = 1, 3 do a[i].age = i end
  return a
end

local function ages(a) return { a[1].age, a[2].age, a[3].age } end

-- Each gives what holds the elements of an array, and the key of the first.
local WAYS = {
  ["a host view"] = function() local a = bodies("host") return a, a:host(), 0 end,
  ["a wrap"] = function()
    local a = gpu.wrap(ffi.new("char[?]", 3 * ffi.sizeof(Body)), { dtype = Body })
    return a, a, 1
  end,
  ["a reversed view"] = function() local a = bodies():flip() return a, a, 1 end,
}
for _, memory in ipairs(support.MEMORY_KINDS) do
  WAYS[memory .. " memory"] = function() local a = bodies(memory) return a, a, 1 end
end

for way, make in pairs(WAYS) do
  describe("a struct element of " .. way, function()
    it("writes each kind of member to the array", function()
      local a, elements, first = make()
      local one, other = elements[first + 1], elements[first + 1]
      one.at.y, other.grid[1][2], one.low, other.high, one.name = 2.5, -7, 5, 17, "Vega"
      one.to, other.grid[0] = { x = 8, y = 9 }, { 1, 2, 3 }
      one.at.x = one.at.y + 1
      local stored = a:totable()[2]
      assert.same({ 3.5, 2.5, 9, -7, 3, 5, 17, "Vega" }, {
        stored.at.x, stored.at.y, stored.to.y, stored.grid[1][2], stored.grid[0][2], stored.low, stored.high,
        ffi.string(stored.name),
      })
      assert.same({ 0, 0, 3.5 }, { a[1].at.x, a[3].at.x, one.at.x })
    end)

    it("refuses what does not fit, and changes nothing", function()
      local a, elements, first = make()
      local one, before = elements[first], tostring(a[1])
      raises(function() one.age = 300 end, "field 'age': 300 does not fit")
      raises(function() one.low = 8 end, "field 'low': 8 does not fit in a 3-bit field of unsigned int")
      raises(function() one.grid[0] = { 0, 0, 0.5 } end, "0.5 does not fit")
      raises(function() one.grid[2] = { 1, 2, 3 } end, "index 2 is out of range")
      raises(function() one.at = { x = 1, y = "2" } end, "field 'y'")
      raises(function() one.name = "Betelgeuse" end, "10 bytes do not fit")
      raises(function() one.agee = 1 end, "has no field 'agee'; did you mean 'age'?")
      raises(function() print(one.grid + 1) end, "no pointer arithmetic", "ffi.cast")
      raises(function() print(one + 1) end, "has no +")
      assert.same({ before, before }, { tostring(one), tostring(a[1]) })
    end)
  end)
end

describe("a struct element", function()
  it("keeps the value that it had when it was taken from an array", function()
    local a = bodies()
    a[1], a[2], a[3] = a[3], a[1], a[2]
    local before = a[1]
    a[1] = a[2]
    before.low = 1
    assert.same({ 3, 1, 1 }, { before.age, a[1].age, a[1].low })
  end)

  it("of an array checks the innermost members too", function()
    local one = bodies()[1]
    raises(function() one.grid[0][0] = 0.5 end, "0.5 does not fit")
    raises(function() one.grid[0][3] = 1 end, "index 3 is out of range")
    raises(function() print(one.at.z) end, "struct { x, y } has no field 'z'")
  end)

  it("of an array has a ctype that makes structs and arrays", function()
    local a = bodies()
    local one = a[2]
    local Type = ffi.typeof(one)
    local blank, made, called, copy = Type(), Type({ age = 7 }), Type(one), ffi.new(Type, one)
    copy.at.x, called.age = 3, called.age + 1
    assert.same({ true, 0, 7, 3 }, { ffi.istype(Body, blank), blank.age, made.age, called.age })
    assert.same({ 2, 3, 0, 2 }, { copy.age, copy.at.x, a[2].at.x, a[2].age })
    assert.is_true(gpu.zeros(1, { dtype = Type }).dtype == Body)
    raises(function() Type("text") end, "cannot convert")
    raises(function() print(Type.age) end, "a.dtype")
    raises(function() print(ffi.typeof(one.grid)()[0]) end, "a null reference")
  end)

  it("of a host view is the FFI's own reference if it has no member that could dangle", function()
    local a = bodies("host")
    local h = a:host()
    local row, Pair = h[1].grid[1], ffi.typeof("struct { float x, y; }")
    local at = gpu.zeros(1, { dtype = Pair, memory = "host" }):host()[0]
    assert.same({ true, true }, { ffi.istype("int16_t[3]", row), ffi.istype(Pair, at) })
    local pending = a:field("grid") + 0
    ffi.new("int16_t *", row + 1)[0] = 5
    a:field("grid"):add_(1)
    assert.same({ 6, 6, 0 }, { row[1], a[2].grid[1][1], pending[{ 2, 2, 2 }] })
    raises(function() ffi.new(ffi.typeof("$ *", Body), h[0]) end, "use_gpu_tostruct")
  end)

  it("of an array swaps with another, as its members do", function()
    local a = bodies()
    a[1], a[3] = a[3], a[1]
    a[1].at.x, a[1].to.x, a[1].name, a[2].name = 1, 2, "Vega", "Rigel"
    a[1].at, a[1].to = a[1].to, a[1].at
    a[1].name, a[2].name = a[2].name, a[1].name
    assert.same({ { 3, 2, 1 }, 2, 1 }, { ages(a), a[1].at.x, a[1].to.x })
    assert.same({ "Rigel", "Vega" }, { ffi.string(a[1].name), ffi.string(a[2].name) })
  end)

  it("gives members that a table can hold for another element", function()
    local a = bodies()
    a[1].name, a[1].grid[1][2] = "Vega", 4
    a[2] = { at = a[1].at, to = a[1].to, grid = a[1].grid, name = a[1].name, low = 0, high = 0, age = 9 }
    assert.same({ "Vega", 4 }, { ffi.string(a[2].name), a[2].grid[1][2] })
    raises(function() a[2].name = ffi.new("char[5]") end, "expected a table or char [6]")
    raises(function() a[2].grid[0] = ffi.new("uint16_t[3]") end, "expected a table or short [3]")
  end)

  it("of a host view is a reference, which an assignment reads when it runs", function()
    local a = bodies("host")
    local h = a:host()
    local first = h[0]
    h[0] = h[1]
    a:field("age"):add_(10)
    h[1] = first
    assert.same({ 12, 12, 13 }, ages(a))
    h[0], h[2] = h[2], h[0]
    assert.equal(h[0].age, h[2].age)
  end)

  it("keeps its storage through any member, and then lets it go", function()
    local TAKERS = {
      function(a) return a[2].grid[1] end,
      function(a) return a[{ { 2, 2 } }]:item().grid[1] end,
      function(a) return a:host()[1].grid[1] end,
    }
    for _, take in ipairs(TAKERS) do
      support.settle()
      local before = gpu.stats().live_bytes
      local row = gpu.scope(function() return take(bodies("host")) end)
      row[2] = 11
      support.settle()
      assert.is_true(gpu.stats().live_bytes > before)
      local other = bodies("host")
      row[0] = 5
      assert.same({ 5, 11, 0 }, { row[0], row[2], other[2].grid[1][0] })
      row = other:free() -- luacheck: ignore 311
      support.settle()
      assert.equal(before, gpu.stats().live_bytes)
    end
  end)

  it("from totable is a copy, whose members outlive it", function()
    local a = bodies()
    local at = a:totable()[1].at
    at.x = 4
    support.settle()
    for _ = 1, 1000 do Body({ { 9, 9 } }) end
    assert.same({ 4, 0, 0 }, { at.x, at.y, a[1].at.x })
  end)

  it("refuses a write that cannot reach an array", function()
    local text = gpu.wrap(("\0"):rep(ffi.sizeof(Body)), { dtype = Body })
    raises(function() text[1].age = 1 end, "read-only")
    raises(function() text:host()[0].at.x = 1 end, "read-only")
    raises(function() gpu.ones(2):copy_to(bodies()[1].at) end, "the buffer")
    raises(function() gpu.zeros(1, { dtype = ffi.typeof("struct { const int id; }") })[1].id = 1 end, "it is const")
    raises(function() gpu.asarray(bodies()[1].grid):fill_(3) end, "read-only")
    raises(function() gpu.asarray(bodies()[1]):field("age"):fill_(3) end, "read-only")
    raises(function() bodies()[1].name[0] = 65 end, "constant")
    raises(function() ffi.copy(bodies()[1].name, "Vega") end, "const char")
    local one = text[1]
    text:free()
    raises(function() one.age = 1 end, "has been freed")
  end)

  it("of a host view gives members that asarray aliases and keeps alive", function()
    local a = bodies("host")
    gpu.asarray(a:host()[1].grid):fill_(3)
    assert.same({ 0, 3 }, { a[1].grid[1][2], a[2].grid[1][2] })
    local alias = gpu.asarray(a:host()[1].grid[0])
    a:free()
    support.settle()
    gpu.full(3 * ffi.sizeof(Body), 9, { dtype = "uint8", memory = "host" })
    assert.same({ 3, 3, 3 }, alias:totable())
  end)

  it("reads NaNs, enumerators and pointers", function()
    local Mixed = ffi.typeof("struct { double d; enum { SPEC_OFF, SPEC_ON } state; void *p; }")
    local a = gpu.full(3, -1, { dtype = "int64" }):view(Mixed)
    a[1].state, a[1].p = "SPEC_ON", nil
    assert.same({ "nan", true, true }, { tostring(a[1].d), a[1].state == "SPEC_ON", a[1].p == nil })
    raises(function() a[1].state = "SPEC_DIM" end, "no enumerator")
  end)

  it("refuses a pointer whose finalizer would leave it dangling", function()
    local a = gpu.zeros(1, { dtype = ffi.typeof("struct { float *p; }"), memory = "host" })
    local owner = ffi.gc(ffi.cast("float *", 64), function() end)
    raises(function() a[1].p = owner end, "field 'p': the pointer has a finalizer", "ffi.new('void *', pointer)")
    raises(function() a:host()[0].p = owner end, "has a finalizer")
    raises(function() a:fill_({ p = owner }) end, "has a finalizer")
    assert.is_true(a[1].p == nil)
    a[1].p = ffi.new("void *", owner)
    assert.is_true(a[1].p == owner)
  end)

  it("goes to a kernel by value, and a host view's sees the kernel's write", function()
    local add = gpu.kernel([[
      struct Pair { float x, y; };
      __global__ void add(Pair* sum, Pair p) { __nanosleep(1000000); sum->x += p.x; }]])
    local a = bodies("host")
    local at = a:host()[0].at
    a[2].to.x = 3
    add:launch({ threads = 1 }, a:field("at")[{ { 1, 1 } }], a[2].to)
    add:launch({ threads = 1 }, a:field("at")[{ { 1, 1 } }], at)
    assert.same({ 6, 6 }, { ffi.cast("float *", at)[0], at.x })
  end)

  it("prints its members, and gives a plain FFI copy", function()
    local a = bodies()
    a[1].at = { 1.5, 2 }
    assert.same({ "{x = 1.5, y = 2}", "{0, 0, 0}" }, { tostring(a[1].at), tostring(a[1].grid[0]) })
    local plain = gpu.tostruct(a[1])
    plain.age = 9
    assert.same({ true, 2, 1 }, { ffi.istype(Body, plain), plain.at.y, a[1].age })
    raises(function() gpu.tostruct(a) end, "expected a struct element")
  end)

  describe("whose type has a metatype", function()
    local Vector, finalized = ffi.typeof("struct { float v[2]; int tag; }"), 0
    local methods = {
      sum = function(self) return self.v[0] + self.v[1] end,
      copy = function(self) return Vector(self) end,
      values = function(self) return self.v end,
      set_tag = function(self, tag) self.tag = tag return self end,
    }
    ffi.metatype(Vector, {
      __index = methods,
      __add = function(a, b) return ffi.istype(Vector, a) and ffi.istype(Vector, b) and a.v[0] + b.v[0] end,
      __eq = function(a, b) return ffi.istype(Vector, b) and a.tag == b.tag end,
      __tostring = function(self) return "vector " .. self.tag end,
      __gc = function(self) finalized = finalized + (self.tag == 77 and 1 or 0) end,
    })
    local function vectors() return gpu.array({ { v = { 1, 2 }, tag = 5 } }, { dtype = Vector, memory = "host" }) end

    it("has its methods and operators, whose writes reach the array", function()
      for _, take in ipairs({ function(a) return a[1] end, function(a) return a:host()[0] end }) do
        local a = vectors()
        local one = take(a)
        assert.same({ 3, 2, true, false, "vector 5" }, { one:sum(), one + one, one == a[1], one == nil, tostring(one) })
        assert.equal(5, one:copy().tag)
        one:set_tag(6):values()[1] = 4
        assert.same({ 6, 4 }, { a[1].tag, a[1].v[1] })
        a[1].tag = 7
        one:set_tag(6)
        assert.equal(6, a[1].tag)
      end
      local copy = vectors():totable()[1]
      copy:set_tag(8):values()[0] = 7
      assert.same({ 8, 9, 14, "vector 8" }, { copy.tag, copy:sum(), copy + copy, tostring(copy) })
    end)

    it("never has its finalizer run", function()
      local a = vectors()
      a[1].tag = 77
      assert.same({ 77, 77 }, { a:totable()[1].tag, gpu.tostruct(a[1]).tag })
      assert.truthy(tostring(a):find("tag = 77"))
      support.settle()
      assert.equal(0, finalized)
    end)
  end)
end)

describe("a boxed integer that is stored as a float", function()
  it("must be held exactly", function()
    local LAST_EXACT = { float16 = 2LL ^ 11, bfloat16 = 2LL ^ 8, float32 = 2LL ^ 24, float64 = 2LL ^ 53 }
    for name, last in pairs(LAST_EXACT) do
      local a = gpu.zeros(2, { dtype = name, memory = "host" })
      a[1], a[2] = last + 2, -last
      raises(function() a[1] = last + 1 end, "does not fit in " .. name)
      raises(function() a:fill_(-last - 1) end, "does not fit in " .. name)
      raises(function() a:host()[0] = last + 1ULL end, "does not fit in " .. name)
      assert.same({ tonumber(last + 2), tonumber(-last) }, a:totable())
    end
    raises(function() gpu.zeros(1, { dtype = "float16" })[1] = 65536LL end, "does not fit")
    raises(function() gpu.zeros(1, { dtype = "complex64" })[1] = 1700000001LL end, "does not fit")
    raises(function() bodies()[1].at.x = 1700000001LL end, "field 'x': 1700000001LL does not fit")
  end)
end)

describe("a table with no dtype", function()
  it("may hold large whole numbers beside a large fraction, which shows that they are computed floats", function()
    local values, expected = {}, {}
    for i = 40, 1, -1 do values[41 - i], expected[41 - i] = math.exp(i), tonumber(ffi.new("float", math.exp(i))) end
    assert.same(expected, gpu.array(values):totable())
    assert.same({ { 1700000000 }, { -2 ^ 24 } }, gpu.array({ { 1700000001 }, { -2 ^ 24 - 0.5 } }):totable())
    assert.equal(1700000000, gpu.array({ ffi.new("complex", 1700000001, 2 ^ 30 + 0.5) })[1].re)
  end)

  it("is still refused if its fractions are small, or the whole number is boxed", function()
    for _, other in ipairs({ 0.5, 2 ^ 24 - 0.5, 1e30, math.huge, 0 / 0 }) do
      raises(function() gpu.array({ 1700000001, other }) end, "1700000001 has more digits")
    end
    raises(function() gpu.array({ 2 ^ 30 + 0.5, 1700000001LL }) end, "1700000001LL")
  end)
end)

describe("the host's direct access", function()
  it("through with_data sees the work that is queued meanwhile", function()
    local a = gpu.zeros(2 ^ 20, { memory = "host" })
    a:with_data(function(pointer, count)
      for i = 1, 20 do
        a:add_(1)
        assert.equal(i, pointer[count - 1])
      end
    end)
  end)

  support.with_and_without_jit(function(mode)
    it("through views of two dtypes sees the other's writes, " .. mode, function()
      local a, bytes = gpu.zeros(2, { dtype = "int64", memory = "host" }), ffi.new("uint8_t[16]")
      local wraps = { gpu.wrap(bytes, { dtype = "int64" }), gpu.wrap(bytes, { dtype = "uint16" }) }
      for _, arrays in ipairs({ { a, a:view("uint16") }, wraps }) do
        local wide, narrow, total = arrays[1]:host(), arrays[2]:host(), 0
        for i = 1, 500 do
          wide[0] = i
          narrow[4] = i
          total = total + narrow[0] + wide[1]
        end
        assert.equal(500 * 501, total)
      end
    end)
  end)
end)
