local ffi = require("ffi")
local gpu = require("perigee.busted")
local support = require("spec.support")

local NAN, INFINITY = 0 / 0, math.huge

-- The message of a failed assertion, without its position.
local function failure(assertion, ...)
  local ok, problem = pcall(assertion, ...)
  assert.is_false(ok)
  assert.equal("table", type(problem), problem)
  return (tostring(problem):gsub("^[^\n]-:%d+: ", ""))
end

local function says(part, ...)
  assert.is_not.allclose(...)
  assert.matches(part, failure(assert.allclose, ...), 1, true)
end

describe("assert.allclose", function()
  local m = support.counting({ 2, 3 })

  it("takes arrays, nested tables and numbers on either side", function()
    assert.allclose(m, m:clone())
    assert.allclose(m, { { 1, 2, 3 }, { 4, 5, 6.00001 } })
    assert.allclose({ { 1, 2, 3 }, { 4, 5, 6 } }, m)
    assert.allclose(0.1 + 0.2, 0.3)
    assert.allclose(gpu.array({ 2, 2 }), 2)
    assert.allclose({ 2, { 2 } }, 2)
    assert.allclose(gpu.array(2), 2)
    assert.allclose(gpu.array({ true, false }), { true, false })
    assert.allclose(gpu.array({ 1, 2 }, { dtype = "int64" }), { 1LL, 2 })
    assert.allclose(gpu.array({ 1, 2 }, { device = "cpu:0" }), gpu.array({ 1, 2 }, { dtype = "uint8" }))
    assert.allclose(gpu.empty({ 2, 0 }), { {}, {} })
    assert.allclose(m:to("host"):t(), { { 1, 4 }, { 2, 5 }, { 3, 6 } })
  end)

  it("shows the worst element, both values and how many differ", function()
    assert.equal([[
why
Expected the values to be close (rtol 1e-05, atol 1e-08), but 2 of 6 differ. The worst is at [{2, 1}]:
  actual:   4
  expected: 4.7
They are 0.7 apart, and 4.7e-05 is allowed.]], failure(assert.allclose, m, { { 1, 2.5, 3 }, { 4.7, 5, 6 } }, "why"))
    says("1 of 1 differs.\n  actual:   0.1\n  expected: 0.10001\n", 0.1, 0.10001)
    says("actual:   0.1\n  expected: 100\n", gpu.array({ 0.1 }), 100)
    says("at [1]:", { 1, 1000 }, { 2, 1100.5 }, { rtol = 0.0909 })
    says("actual:   1+2i\n  expected: 1-2i\nThey are 4 apart", gpu.array({ 2i }):fill_(ffi.new("complex", 1, 2)),
      ffi.new("complex", 1, -2))
  end)

  it("takes the difference of 64-bit integers exactly", function()
    local exact = { rtol = 0, atol = 0 }
    for dtype, big in pairs({ int64 = -1700000000000000000LL, uint64 = 17000000000000000000ULL }) do
      local a = gpu.array({ big }, { dtype = dtype })
      says("They are 10 apart", a, { big + 10 }, exact)
      assert.allclose(a, { big }, exact)
      assert.allclose(a, { big - 10 }, { rtol = 0, atol = 10 })
      assert.allclose(a, { big + 10 })
    end
    says("They are 1 apart", 2 ^ 60, 2LL ^ 60 + 1, exact)
  end)

  it("finds an element far into a large array", function()
    local large = gpu.zeros({ 3, 200000 })
    large[{ 3, 199999 }] = 1
    says("1 of 600000 differs. The worst is at [{3, 199999}]", large, 0)
  end)

  it("follows tables that hold arrays", function()
    assert.allclose({ w = m, b = { 1 } }, { w = m, b = gpu.array({ 1 }) })
    says("at .layers[1].w[3]:", { layers = { { w = m[1] } } }, { layers = { { w = { 1, 2, 4 } } } })
    says("only the expected table has an entry, at [3]", { 1, 2 }, { 1, 2, 3 })
    says('only the actual table has an entry, at ["a b"]', { ["a b"] = 1 }, {})
  end)

  it("does not broadcast", function()
    says("the actual shape is {2, 3} and the expected one is {3}.", m, m[1])
    says("the actual shape is {} and the expected one is {1}, at .a.", { a = 1 }, { a = { 1 } })
    says("the actual shape is {0} and", gpu.empty(0), { 1 })
  end)

  it("explains NaN and infinity", function()
    says("at [2]:\n  actual:   nan\n  expected: nan\nA NaN is close to nothing", gpu.array({ 9, NAN }), { 1, NAN })
    says("A NaN is close only to a NaN", NAN, 1, { equal_nan = true })
    says("expected: inf\nAn infinity is close only to itself", 1e300, INFINITY, { rtol = 1 })
    says("actual:   inf\n  expected: 1000000", gpu.array({ INFINITY }, { dtype = "float16" }), 1e6)
  end)

  it("agrees with gpu.allclose", function()
    local values = { 0, 1e-9, 0.1, 1, 1.000005, 1.45, 2, -1, INFINITY, -INFINITY, NAN }
    for _, options in ipairs({ {}, { rtol = 0.3, atol = 0 }, { rtol = 0, atol = 0 }, { rtol = INFINITY } }) do
      for _, a in ipairs(values) do
        for _, b in ipairs(values) do
          local array = gpu.array({ a })
          local verdict = pcall(assert.allclose, array, b, options)
          assert.equal(array:allclose(b, options), verdict, ("%g, %g"):format(a, b))
        end
      end
    end
    assert.allclose(gpu.array({ NAN, 1 }), { NAN, 1 }, { equal_nan = true })
  end)

  it("can be negated", function()
    assert.equal("Expected the values not to be close (rtol 0, atol 1), but 0 of 6 differ.",
      failure(assert.are_not.allclose, m, m, { rtol = 0, atol = 1 }))
  end)

  it("raises at the spec's line for what it cannot compare, negated or not", function()
    local cycle, freed = {}, gpu.empty(1)
    cycle.self = cycle
    freed:free()
    support.raises(function() assert.is_not.allclose(m) end, "allclose: expected arrays, numbers or", "got nil")
    support.raises(function() assert.allclose({ a = "1" }, { a = 1 }) end, 'got the string "1" at .a')
    support.raises(function() assert.allclose(m, { { 1, 2, 3 }, { 4 } }) end, "ragged")
    support.raises(function() assert.allclose(m, m, { tol = 1 }) end, "unknown option 'tol'")
    support.raises(function() assert.allclose(m, m, 1e-3) end, "expected a table of options")
    support.raises(function() assert.allclose(m, m, { atol = -1 }) end, "a tolerance must be 0 or more")
    support.raises(function() assert.allclose(freed, 1) end, "has been freed")
    support.raises(function() assert.allclose(cycle, cycle) end, "nest more than")
    local structs = gpu.empty(1, { dtype = ffi.typeof("struct { int a; }") })
    support.raises(function() assert.allclose(structs, 1) end, "with numbers")
  end)
end)

describe("assert.has_no.leaks", function()
  it("passes over garbage, results, chains of owners and compiled loops", function()
    assert.has_no.leaks(function()
      local buffer = ffi.new("float[4]")
      local link = gpu.wrap(buffer)
      for _ = 1, 5 do link = gpu.wrap(ffi.new("float *", buffer), { shape = { 4 }, owner = link }) end
      local held = gpu.empty(10)
      local function count() return held:numel() end
      for _ = 1, 500 do count() end
      return link, gpu.empty(10)
    end)
  end)

  it("tells the bytes and the owners that are left", function()
    local kept = {}
    assert.equal("why\nExpected no leak, but the function left 4000 bytes of arrays alive.",
      failure(assert.no_leaks, function() kept[1] = gpu.empty(1000) end, "why"))
    assert.equal("Expected no leak, but the function left 1 owner of wrapped memory alive.",
      failure(assert.has_no.leaks, function() kept[2] = gpu.wrap(ffi.new("float[4]")) end))
    assert.matches("Expected a leak", failure(assert.leaks, function() return kept end))
  end)

  it("does not let earlier garbage hide a leak", function()
    local kept = { gpu.empty(5000) }
    kept[1] = nil
    assert.leaks(function() kept[1] = gpu.empty(1) end)
    assert.equal(1, #kept)
  end)

  it("passes on the function's error, and refuses anything else", function()
    assert.has_error(function() assert.has_no.leaks(function() error("stop", 0) end) end, "stop")
    support.raises(function() assert.has_no.leaks(3) end, "leaks: expected a function, got 3")
  end)
end)

describe("assert.same", function()
  it("is exact on arrays, and minds dtypes, shapes and the other entries", function()
    local a = gpu.array({ 1, 0 / 0 })
    assert.same({ a = a, [1] = "x" }, { a = a:clone(), [1] = "x" })
    assert.same({ 0.1, 2 }, gpu.array({ 0.1, 2 }))
    assert.is_not.same(a, a:astype("float64"))
    assert.is_not.same(a, a:reshape({ 1, 2 }))
    assert.is_not.same(1, gpu.ones(2))
    assert.is_not.same({ a, "x" }, { a, "y" })
    assert.is_not.same(gpu.array({ 2LL ^ 60 }), gpu.array({ 2LL ^ 60 + 1 }))
  end)

  it("takes values of different kinds as different, and tables that hold themselves", function()
    for _, other in ipairs({ "x", print, { 1, x = 2 } }) do assert.is_not.same(gpu.ones(1), other) end
    assert.is_not.same(gpu.ones(1), nil)
    local a, b = { w = gpu.ones(1), loss = NAN }, { w = gpu.ones(1), loss = NAN }
    a.self, b.self = a, b
    assert.same(a, b)
  end)

  it("compares struct elements by value", function()
    local points = gpu.array({ { x = 1, y = 2 }, { x = 3, y = 4 } }, { dtype = ffi.typeof("struct { float x, y; }") })
    assert.same(points[1], points[1])
    assert.same({ x = 3, y = 4 }, points[2])
    assert.same({ { x = 1, y = 2 }, { x = 3, y = 4 } }, points:totable())
    assert.is_not.same(points[1], points[2])
    assert.is_not.same({ x = 1 }, points[1])
  end)

  it("names the member of a struct that differs, as allclose does", function()
    local Body = require("ffi").typeof("struct { char tag; struct { float x, y; } at; }")
    local a = gpu.array({ Body(1, { 2, 3 }), Body(4, { 5, 6 }) })
    local b = a:clone()
    assert.same(a, b)
    assert.allclose(a[2], { tag = 4, at = { x = 5, y = 6.000001 } })
    b[2].at.y = 7
    assert.error_matches(function() assert.same(a, b) end, "at %.at%.y%[2%]:\n  actual:   7\n  expected: 6")
    assert.error_matches(function() assert.allclose(b, a) end, "at %.at%.y%[2%]")
  end)
end)
