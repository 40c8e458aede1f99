local ffi = require("ffi")
local gpu = require("perigee")
local model = require("spec.ops.reduce.model")
local support = require("spec.support")

local check, raises, scrambled = model.check, support.raises, model.scrambled
local NAN, INF = 0 / 0, math.huge

local function first_largest(line)
  local best = 1
  for i = 2, #line do
    if line[i] > line[best] then best = i end
  end
  return best
end

describe("reductions", function()
  it("give Lua values", function()
    local a = gpu.array({ 3, -1, 2, 4 })
    assert.same({ -24, -1, 4, 2, 3.5 }, { a:prod(), a:min(), a:max(), a:mean(), a:var() })
    assert.equal(math.sqrt(3.5), a:std())
    assert.same({ 2, 4, 4 }, { a:argmin(), a:argmax(), a:count_nonzero() })
    assert.same({ { -1, 2 }, { 4, 4 } }, { { a:findmin() }, { a:findmax() } })
    local some = gpu.array({ 0, 0, 0.5 })
    assert.same({ true, false, true, false }, { some:any(), some:all(), a:all(), gpu.array({ 0, -0.0 }):any() })
  end)

  it("have NumPy's dtypes, with float32 for the mean of narrow integers", function()
    local function dtypes(dtype)
      local a, list = gpu.zeros({ 0, 2 }, { dtype = dtype }), {}
      for name in ("prod max mean std any count_nonzero argmin findmin cumsum"):gmatch("%S+") do
        list[#list + 1] = a[name](a, 2).dtype
      end
      return table.concat(list, " ")
    end
    assert.equal("int64 bool float32 float32 bool int64 int64 bool int64", dtypes("bool"))
    assert.equal("uint64 uint8 float32 float32 bool int64 int64 uint8 uint64", dtypes("uint8"))
    assert.equal("int64 int32 float64 float64 bool int64 int64 int32 int64", dtypes("int32"))
    assert.equal("float16 float16 float16 float16 bool int64 int64 float16 float16", dtypes("float16"))
    assert.equal("complex64 complex64 complex64 float32 bool int64 int64 complex64 complex64", dtypes("complex64"))
  end)

  it("give the identity for no elements, or an error where there is none", function()
    local empty = gpu.zeros({ 0, 4 })
    assert.same({ 0, 1, 0 }, { empty:sum(), empty:prod(), empty:count_nonzero() })
    assert.same({ false, true }, { empty:any(), empty:all() })
    check({ 0, 0, 0, 0 }, empty:sum(1))
    check({ NAN, NAN }, gpu.array({ empty:mean(), empty:var() }))
    assert.same({ 0 }, empty:min(2).shape)
    raises(function() empty:min() end, "min: there are no elements to choose from", "{0, 4}")
    raises(function() empty:max(1) end, "max: there are no elements")
    raises(function() empty:findmax(1) end, "findmax: there are no elements")
  end)

  it("let NaN win, and find the first", function()
    local a = gpu.array({ 1, INF, NAN, -INF, NAN })
    check({ NAN, NAN, NAN, NAN }, gpu.array({ a:min(), a:max(), a:var(), gpu.array({ NAN }):max() }))
    assert.same({ 3, 3, 1 }, { a:argmin(), a:argmax(), gpu.array({ NAN }):argmax() })
    assert.same({ -INF, 1 }, { gpu.array({ -INF, -INF }):findmax() })
    assert.is_true(gpu.array({ NAN }):all())
  end)

  it("reach the ends of the integers", function()
    local a = gpu.array({ -2 ^ 63, -2 ^ 63 }, { dtype = "int64" })
    assert.same({ "-9223372036854775808LL", -2 ^ 63 }, { tostring((a:findmax())), a:mean() })
    assert.equal(255, gpu.array({ 255, 255 }, { dtype = "uint8" }):min())
  end)

  it("take complex numbers", function()
    local z = ffi.typeof("complex double")
    local a = gpu.array({ z(1, 2), z(1, 3), z(-2, 4) }, { dtype = "complex128" })
    assert.same({ "-10-30i", "0+3i", 2 }, { tostring(a:prod()), tostring(a:mean()), a:argmax() })
    assert.near(8 / 3, a:var(), 1e-14)
  end)

  it("fuse what feeds them", function()
    local a = scrambled({ 1000 }, 10)
    assert.equal(1, support.growth("launches", function() assert.equal(-1, (-a - 1):max()) end))
  end)

  it("count and find past 2^32 #gpu", function()
    gpu.scope(function()
      local bytes = gpu.zeros(2 ^ 32 + 1, { dtype = "uint8" })
      bytes[5], bytes[-1] = 1, 1
      assert.same({ 2, 5, 1 }, { bytes:count_nonzero(), bytes:argmax(), bytes:flip():argmax() })
      bytes[5] = 0
      assert.same({ 1, 2 ^ 32 + 1 }, { bytes:findmax() })
    end)
    gpu.reclaim()
  end)

  it("refuse what they cannot use", function()
    local m = gpu.zeros({ 2, 3 })
    raises(function() m:mean({ correction = 1 }) end, "mean: unknown option 'correction'")
    raises(function() m:var({ correction = "1" }) end, "option 'correction' takes a number")
    raises(function() m:argmax(1, true) end, "keepdims = true")
    raises(function() gpu.max(1, m) end, "max: expected an array")
    local structs = gpu.empty(2, { dtype = ffi.typeof("struct { int x; }") })
    raises(function() structs:any() end, "any: cannot compute with an array of")
  end)
end)

describe("findmax", function()
  it("gives the first of equal elements, for every shape", function()
    model.each_case(function(shape, dim, label)
      local a = scrambled(shape, 300)
      local values, positions = a:findmax({ dims = dim })
      check(model.reduce(a, dim, first_largest), positions, label)
      check(model.reduce(a, dim, function(line) return line[first_largest(line)] end), values, label)
    end, true)
  end)

  it("counts positions row-major in the view, not in memory", function()
    local a = scrambled({ 200, 300 }, 5000)
    for _, view in ipairs({ a:t(), a:flip(), a[1]:expand({ 7, 300 }) }) do
      assert.equal(first_largest(model.flat(view)), view:argmax())
    end
    local cube = a:reshape({ 200, 3, 100 })
    local rows = cube:permute({ 2, 1, 3 }):contiguous():reshape({ 3, -1 })
    local positions = cube:argmax({ dims = { 3, 1 }, keepdims = true })
    assert.same({ 1, 3, 1 }, positions.shape)
    check(model.reduce(rows, 2, first_largest), positions)
  end)
end)

describe("var", function()
  local function variance(line)
    local sum, squares = 0, 0
    for _, x in ipairs(line) do
      sum = sum + x
    end
    for _, x in ipairs(line) do
      squares = squares + (x - sum / #line) ^ 2
    end
    return squares / #line
  end

  it("keeps its digits when the mean dwarfs the spread", function()
    model.each_case(function(shape, dim, label)
      local a = scrambled(shape, 10, "float64")
      check(model.reduce(a, dim, variance), (a + 1e9):var({ dims = dim }), label, 1e-6)
    end)
    assert.equal(0, gpu.full(100000, 0.1):var())
  end)

  it("takes a correction", function()
    local a = gpu.array({ 1, 3, 5 })
    assert.same({ 4, 2 }, { a:var({ correction = 1 }):item(), a:std({ correction = 1 }):item() })
    assert.equal(INF, a:var({ correction = 4 }):item())
  end)

  it("overflows to infinity, and is NaN with an infinite element", function()
    local function of(list) return (gpu.array(list, { dtype = "float64" }) + 0):var({}) end
    check({ INF }, of({ 1e200, -1e200 }))
    check({ NAN }, of({ 1, INF }))
  end)
end)

describe("reduce", function()
  local IDENTITY = 256

  local function composed(line)
    local total = IDENTITY
    for _, x in ipairs(line) do
      total = model.compose(total, x)
    end
    return total
  end

  it("keeps the order for an operator that does not commute", function()
    model.each_case(function(shape, dim, label)
      local a = scrambled(shape, 65536, "int32")
      check(model.reduce(a, dim, composed), a:reduce(model.COMPOSE, IDENTITY, { dims = dim }), label)
    end)
    local turned = scrambled({ 70, 90 }, 65536, "int32"):t()
    assert.equal(composed(model.flat(turned)), turned:reduce(model.COMPOSE, IDENTITY))
  end)

  it("uses its identity once, first", function()
    assert.equal(5100, gpu.ones(5000):reduce("a + b", 100))
    assert.equal(7, gpu.zeros(0):reduce("a + b", 7))
  end)

  it("refuses a bad operator or identity", function()
    local a = gpu.zeros(4, { dtype = "uint8" })
    raises(function() a:reduce("a + oops", 0) end, "reduce: ", "oops")
    raises(function() a:reduce(1, 0) end, "or a CUDA expression in a and b")
    raises(function() a:reduce("a + b") end, "expected an identity")
    raises(function() a:reduce("a + b", 256) end, "256 does not fit in uint8")
  end)
end)
