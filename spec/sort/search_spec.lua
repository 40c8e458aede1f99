local gpu = require("perigee")
local support = require("spec.support")

local raises = support.raises
local NAN, RIGHT = 0 / 0, { side = "right" }

describe("searchsorted", function()
  it("gives the index that each value would take, on either side of its equals", function()
    local sorted = gpu.array({ -1, 0, 2, 2, 2, 5, NAN })
    local values = gpu.array({ { -9, 2, NAN }, { 0, 3, math.huge } })
    assert.same({ { 1, 3, 7 }, { 2, 6, 7 } }, sorted:searchsorted(values):totable())
    assert.same({ { 1, 3 }, { 6, 6 }, { 8, 7 } }, sorted:searchsorted(values:t(), RIGHT):totable())
    assert.same({ 3 }, sorted:searchsorted(-gpu.zeros(1), RIGHT):totable())
  end)

  it("reads a strided array in any kind of memory", function()
    for _, memory in ipairs(support.MEMORY_KINDS) do
      local sorted = (1001 - support.counting({ 1000 }, "float32")):to(memory)[{ { -1, 1, -2 } }]
      for value, place in ipairs(sorted:searchsorted(support.counting({ 1000 }, "float32", memory)):totable()) do
        assert.equal(math.floor(value / 2) + 1, place)
      end
    end
  end)

  it("does not round integers to meet floats", function()
    local sorted = gpu.array({ 2 ^ 24, 2 ^ 24 + 1, 2 ^ 24 + 2 }, { dtype = "int32" })
    assert.same({ 2 }, sorted:searchsorted(gpu.array({ 2 ^ 24 }), RIGHT):totable())
    assert.equal(2, sorted:searchsorted(2 ^ 24 + 0.5))
    assert.equal(4, sorted:searchsorted(2 ^ 40))
    assert.equal(2, gpu.array({ 2LL ^ 60, 2LL ^ 60 + 1 }):searchsorted(2LL ^ 60 + 1))
  end)

  it("gives a Lua number the array's dtype", function()
    local sorted = gpu.array({ 0.1, 0.2 })
    assert.same({ 1, 2 }, { sorted:searchsorted(0.1), sorted:searchsorted(0.1, RIGHT) })
  end)

  it("takes empty arrays", function()
    assert.same({ 1, 1 }, gpu.zeros(0):searchsorted(gpu.ones(2)):totable())
    assert.same({ 0, 3 }, gpu.ones(2):searchsorted(gpu.zeros({ 0, 3 })).shape)
  end)

  it("refuses bad arguments", function()
    local a = gpu.zeros(3)
    raises(function() gpu.zeros({ 2, 2 }):searchsorted(a) end, "one dimension")
    raises(function() a:searchsorted(a, { side = "up" }) end, "option 'side'")
    raises(function() a:searchsorted({ 1 }) end, "gpu.asarray")
  end)
end)

describe("unique", function()
  local ALL = { index = true, inverse = true, counts = true }

  local function lists(...)
    local results = { ... }
    for i, array in ipairs(results) do results[i] = array:totable() end
    return results
  end

  it("gives the sorted values, and then what is asked for", function()
    local a = gpu.array({ { 5, 1 }, { 3, 5 }, { 5, -2 } }):t()
    local values, index, counts = { -2, 1, 3, 5 }, { 6, 4, 2, 1 }, { 1, 1, 1, 3 }
    assert.same({ values }, lists(a:unique()))
    assert.same({ values, counts }, lists(a:unique({ counts = true })))
    assert.same({ values, index, { { 4, 3, 4 }, { 2, 4, 1 } }, counts }, lists(a:unique(ALL)))
  end)

  it("counts every NaN as one value, and both zeros", function()
    local a = gpu.array({ NAN, 0, 1, NAN, 0 })
    a:view("uint32")[5] = 0x80000000
    local values, index, inverse, counts = a:unique(ALL)
    assert.same({ { 2, 3, 1 }, { 3, 1, 2, 3, 1 }, { 2, 1, 2 } }, lists(index, inverse, counts))
    assert.is_true(values[3] ~= values[3])
  end)

  it("agrees with a tally of a long array", function()
    local a, tally = gpu.randint(1, 300, 20000, { generator = gpu.generator(1) }):astype("float32"), {}
    for _, value in ipairs(a:totable()) do tally[value] = (tally[value] or 0) + 1 end
    local values, inverse, counts = a:unique({ inverse = true, counts = true })
    assert.same(tally, counts:totable())
    assert.same(a:totable(), values[inverse]:totable())
  end)

  it("takes no elements, and one", function()
    assert.same({ {}, {}, {}, {} }, lists(gpu.zeros({ 0, 3 }):unique(ALL)))
    assert.same({ { 4 }, { 1 }, 1, { 1 } }, lists(gpu.full({}, 4):unique(ALL)))
  end)
end)
