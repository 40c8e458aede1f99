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

  it("compares 64-bit integers exactly with floats, and across signs", function()
    local big = 2LL ^ 60
    local sorted = gpu.array({ big - 1, big, big + 1, 0x7fffffffffffffffLL })
    assert.same({ 2, 3 }, { sorted:searchsorted(2 ^ 60), sorted:searchsorted(2 ^ 60, RIGHT) })
    assert.same({ 5, 3 }, { sorted:searchsorted(2 ^ 63), sorted:searchsorted(2ULL ^ 60 + 1) })
    local floats = gpu.array({ 2 ^ 60 }, { dtype = "float32" })
    assert.same({ 2, 1 }, { floats:searchsorted(big + 1), floats:searchsorted(big - 1, RIGHT) })
  end)

  it("takes a Lua number for the element that it is the shortest spelling of, and rounds no other", function()
    local sorted = gpu.array({ 0, 0.1, 1, 2 ^ 24, math.huge }, { dtype = "float32" })
    local function both(value) return { sorted:searchsorted(value), sorted:searchsorted(value, RIGHT) } end
    assert.same({ 2, 3 }, both(0.1))
    assert.same({ { 2, 2 }, { 4, 4 }, { 3, 3 } }, { both(1e-60), both(1 + 1e-9), both(1 - 1e-9) })
    assert.same({ { 5, 5 }, { 5, 5 }, { 6, 6 } }, { both(2 ^ 24 + 1), both(1e300), both(NAN) })
  end)

  it("refuses an array that is not ascending, wherever it descends, and every time", function()
    for _, place in ipairs({ 1, 2048, 49999 }) do
      local a = gpu.range(1, 50000, { dtype = "float32" }):eval()
      assert.same({ 7, 7 }, { a:searchsorted(7), a:searchsorted(7) })
      a[place] = 1e6
      for _ = 1, 2 do
        raises(function() a:searchsorted(7) end, ("element %d sorts after element %d"):format(place, place + 1))
      end
      a[place] = place
      assert.equal(7, a:searchsorted(7))
      raises(function() a:flip():searchsorted(7) end, "needs an ascending array")
    end
    raises(function() gpu.array({ 1, NAN, 2 }):searchsorted(1) end, "element 2 sorts after element 3")
  end)

  it("checks memory that the host writes at each call, and any at each replay of a graph", function()
    local host = gpu.array({ 1, 2, 3 }, { memory = "host" })
    assert.equal(2, host:searchsorted(2))
    host[1] = 9
    raises(function() host:searchsorted(2) end, "needs an ascending array")
    local sorted, values, places = gpu.array({ 1, 2, 3 }), gpu.array({ 2 }), gpu.zeros(1, { dtype = "int64" })
    assert.same({ 2 }, sorted:searchsorted(values):totable())
    local graph = gpu.graph(function() places:copy_from(sorted:searchsorted(values)) end)
    graph()
    assert.same({ 2 }, places:totable())
    sorted[1] = 9
    graph()
    raises(function() gpu.sync() end, "needs an ascending array")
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

  it("gives millions of values the places that it gives a few at a time #gpu", function()
    for _, dtype in ipairs({ "uint8", "float16", "float32", "int64", "complex128" }) do
      for _, length in ipairs({ 256, 1000, 70001 }) do
        local sorted = (gpu.rand(2 * length) * 200 + 9):astype(dtype):sort()[{ { 1, -1, 2 } }]
        local values = (gpu.rand({ 10, 2 ^ 19 }) * 220):astype(dtype)
        for _, how in ipairs({ {}, RIGHT }) do
          local places = sorted:searchsorted(values, how)
          for i = 1, #values do assert.is_true(places[i]:equal(sorted:searchsorted(values[i], how)), dtype) end
        end
      end
    end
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

  it("agrees with a plain loop over a long array", function()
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
