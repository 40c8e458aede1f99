local ffi = require("ffi")
local gpu = require("perigee")
local support = require("spec.support")

local raises = support.raises

local Particle = ffi.typeof("struct { float position[3]; int16_t id; struct { uint8_t r, g; } colour; }")

local function particle(id) return { position = { id, 2 * id, 3 * id }, id = id, colour = { r = 1, g = id } } end

describe("arrays of structs", function()
  it("are made from tables, FFI structs or elements", function()
    local a = gpu.array({ particle(1), Particle({ 4, 5, 6 }, 2) }, { dtype = Particle })
    assert.is_true(a.dtype == Particle)
    assert.same({ 6, 2, 3 }, { a[2].position[2], a[2].id, a:totable()[1].position[2] })
    for _, made in ipairs({ gpu.array({ a[2] }), gpu.full(1, a[2]), gpu.array(a[2]):reshape(1) }) do
      assert.is_true(made.dtype == Particle)
      assert.equal(5, made[1].position[1])
    end
    assert.same({ 4, 5, 6 }, gpu.array(a[2].position):totable())
  end)

  it("are named in errors by their tag, their typedef or their fields", function()
    ffi.cdef("struct spec_tagged { int n; }; typedef struct { int n; } spec_alias;")
    local names = {
      ["struct spec_tagged"] = ffi.typeof("struct spec_tagged"),
      ["struct spec_alias"] = ffi.typeof("spec_alias"),
      ["struct { position, id, colour }"] = Particle,
      ["union { a, b, c, d, ... }"] = ffi.typeof("union { int a, b, c, d, e; }"),
    }
    for name, ctype in pairs(names) do
      local a = gpu.empty(1, { dtype = ctype })
      raises(function() a:field("nothing") end, name .. " has no field")
      raises(function() a:sum() end, name)
      raises(function() a[1] = 3 end, name)
      raises(function() gpu.zeros(ffi.new(ctype)) end, name)
    end
  end)

  it("give each member as a strided view that computes and assigns", function()
    local a = gpu.array({ particle(1), particle(2) }, { dtype = Particle })
    assert.same({ { 1, 2, 3 }, { 2, 4, 6 } }, a:field("position"):totable())
    a:field("position"):multiply_(a:field("id"):unsqueeze(2))
    a:field("colour.g"):fill_(200)
    assert.same({ 12, 2, 1, 200 }, { a[2].position[2], a[2].id, a[2].colour.r, a[2].colour.g })
    raises(function() a:field("positon") end, "did you mean 'position'?")
  end)

  it("are filled, gathered and scattered whole, at any size", function()
    local a = gpu.full({ 5000, 2 }, particle(3), { dtype = Particle })
    a[{ -1, 2 }] = particle(4)
    local copy = a:t():flip(2):clone()
    assert.same({ 4, 12, 3 }, { copy[{ 2, 1 }].id, copy[{ 2, 1 }].position[2], copy[{ 1, 1 }].id })
    assert.equal(3 * 10000 + 1, copy:field("id"):sum())
    local deep = gpu.full({ 3, 3, 3, 3, 3, 3, 3, 3 }, particle(2), { dtype = Particle })
    assert.equal(3 ^ 8 * 12, deep:transpose():clone():reshape(-1):field("position"):sum())
  end)

  it("print and convert with a const member or a flexible array member", function()
    local Record = ffi.typeof("struct { const int id; float rest[]; }")
    local a = gpu.array({ Record(7) })
    assert.same({ 7, "{id = 7, rest = {}}" }, { a:totable()[1].id, tostring(a[1]) })
    raises(function() a[1] = { id = 8 } end, "field 'id': it is const")
  end)

  it("refuse arithmetic, other types and wrong fields", function()
    local a = gpu.array({ particle(1) }, { dtype = Particle })
    raises(function() print(a + 1) end, "cannot compute with an array of struct", "field(name)")
    raises(function() a:sum() end, "cannot compute with an array of struct")
    raises(function() a:astype("float32") end, "cannot compute with an array of struct")
    raises(function() a:copy_from(gpu.zeros(1)) end, "cannot copy float32 into struct")
    raises(function() a[1] = { position = { 0, 0, 0 }, id = 1 } end, "field 'colour' is missing")
    raises(function() a[1] = { idd = 1 } end, "did you mean 'id'?")
    raises(function() a[1] = { { 0, 0 }, 1, { 0, 0 } } end, "field 'position': expected 3 values, got 2")
    raises(function() a[1] = { { 0, 0, 0 }, 1, { 0, 300 } } end, "field 'g': 300 does not fit")
    raises(function() a[1] = ffi.new("struct { char other[16]; }") end, "expected a table or")
    assert.same({ 1, 1 }, { a[1].id, a[1].position[0] })
  end)
end)
