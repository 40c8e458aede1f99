local gpu = require("perigee")
local model = require("spec.ops.reduce.model")
local support = require("spec.support")

local check, raises, scrambled = model.check, support.raises, model.scrambled
local NAN, INF = 0 / 0, math.huge

local function add(a, b) return a + b end

describe("cumsum", function()
  it("runs along a dimension, or flat", function()
    local m = support.counting({ 2, 3 })
    assert.same({ { 1, 2, 3 }, { 5, 7, 9 } }, m:cumsum(1):totable())
    assert.same({ { 1, 3, 6 }, { 4, 9, 15 } }, m:cumsum(-1):totable())
    assert.same({ 1, 3, 6, 10, 15, 21 }, m:cumsum():totable())
    assert.same({ 1, 2, 6, 24, 120, 720 }, m:cumprod():totable())
    assert.same({ 5 }, gpu.array(5):cumsum():totable())
    assert.same({ { 0 }, { 0, 3 } }, { gpu.zeros({ 0, 3 }):cumsum().shape, gpu.zeros({ 0, 3 }):cumsum(1).shape })
  end)

  it("matches a plain loop for every shape", function()
    model.each_case(function(shape, dim, label)
      local a = scrambled(shape, 100)
      check(model.scan(a, dim, add), a:cumsum(dim), label)
    end, true)
  end)

  it("follows the view's order, and fuses what feeds it", function()
    local a = scrambled({ 40, 50 }, 100)
    check(model.scan(a:t(), nil, add), a:t():cumsum())
    local counts
    assert.equal(1, support.growth("launches", function() counts = a:lt(1000):cumsum() end))
    assert.same({ "int64", 2000 }, { counts.dtype, counts[-1] })
  end)

  it("accumulates wide", function()
    assert.equal(2 ^ 24 + 1000, gpu.array({ 2 ^ 24, unpack(gpu.ones(1000):totable()) }):cumsum()[-1])
    assert.equal(60000, gpu.ones(60000, { dtype = "float16" }):cumsum()[-1])
    assert.equal(76500, gpu.full(300, 255, { dtype = "uint8" }):cumsum()[-1])
  end)

  it("lets no element touch an earlier result", function()
    check({ 1, INF, NAN, NAN }, gpu.array({ 1, INF, -INF, 1 }):cumsum())
    assert.equal(-INF, 1 / gpu.array({ -1 / INF, 1 }):cumsum()[1])
  end)

  it("gives the same bits on every run, where the order of additions shows", function()
    local a = gpu.rand(support.on_gpu and 2e7 or 3e5, { dtype = "float64" })
    local first = a:cumsum()
    assert.near(a:sum(), first[-1], 1e-5)
    for _ = 1, 10 do
      assert.is_false(gpu.scope(function() return a:cumsum():ne(first):any() end))
    end
  end)

  it("is right for 1e9 ones, large matrices, and past 2^32 #gpu", function()
    assert.equal(1e9, gpu.scope(function() return gpu.ones(1e9):cumsum()[-1] end))
    local shapes = { { 9000, 9000 }, { 10007, 9973 }, { 100000, 500 }, { 500, 100000 }, { 1e7, 3 }, { 3, 1e7 + 1 } }
    for _, shape in ipairs(shapes) do
      gpu.scope(function()
        local a = gpu.randint(0, 99, shape):astype("float32"):eval()
        for dim = 1, 2 do
          local sums = a:astype("int32"):eval():accumulate("a + b", dim):transpose(1, dim)
          assert.is_false((sums[{ { 2, -1 } }] - sums[{ { 1, -2 } }]):ne(a:transpose(1, dim)[{ { 2, -1 } }]):any())
          local rounded = sums:astype("float32")
          assert.is_false(a:cumsum(dim):transpose(1, dim):ne(rounded):any())
          assert.is_false(a:sum(dim):ne(rounded[-1]):any())
        end
      end)
    end
    gpu.reclaim()
    gpu.scope(function()
      local bytes = gpu.zeros(2 ^ 32 + 1, { dtype = "uint8" })
      bytes[5], bytes[-1] = 1, 1
      local sums = bytes:cumsum()
      assert.same({ 0, 1, 1, 2, 2 ^ 32 - 2 }, { sums[4], sums[5], sums[-2], sums[-1], sums:sum() })
    end)
    gpu.reclaim()
  end)

  it("refuses a bad dimension", function()
    local m = gpu.zeros({ 2, 3 })
    raises(function() m:cumsum(3) end, "cumsum: dimension 3 is out of range")
    raises(function() m:cumprod({ dims = 1 }) end, "cumprod: a dimension must be a whole number")
    raises(function() m:cumsum(1, 2) end, "works along one dimension")
  end)
end)

describe("accumulate", function()
  it("keeps the order for an operator that does not commute", function()
    model.each_case(function(shape, dim, label)
      local a = scrambled(shape, 65536, "int32")
      check(model.scan(a, dim, model.compose), a:accumulate(model.COMPOSE, dim), label)
    end)
  end)

  it("needs no identity", function()
    assert.same({ -5, -5, -2, -2 }, gpu.array({ -5, -7, -2, -3 }):accumulate("max(a, b)"):totable())
  end)

  it("refuses a bad operator", function()
    raises(function() gpu.zeros(4):accumulate(1) end, "accumulate: expected a function of two elements, or a CUDA")
  end)
end)

describe("softmax", function()
  local function softmax(line)
    local sum = 0
    for _, x in ipairs(line) do
      sum = sum + math.exp(x)
    end
    for i, x in ipairs(line) do
      line[i] = math.exp(x) / sum
    end
  end

  it("matches a plain loop for every shape, with elements whose exponentials would overflow", function()
    model.each_case(function(shape, dim, label)
      local a = scrambled(shape, 20)
      if dim then check(model.transform(a, dim, softmax), (a + 1000):softmax(dim), label, 2e-6) end
    end)
  end)

  it("is right for rows that fill a block's registers #gpu", function()
    for _, length in ipairs({ 4100, 8192, 16384, 32768, 32772, 5001, 8191 }) do
      local a = scrambled({ 3, length }, 20)
      check(model.transform(a, 2, softmax), a:softmax(), length, 2e-6)
    end
  end)

  it("gives 0 for minus infinity, and NaN for a row that has no answer", function()
    local masked = gpu.full(30000, -INF)
    masked[20000] = -500
    assert.same({ 1, 1 }, { masked:softmax()[20000], masked:softmax():sum() })
    for _, row in ipairs({ { -INF, -INF }, { 1, NAN }, { 1, INF }, { NAN, -INF } }) do
      check({ NAN, NAN }, gpu.array(row):softmax())
    end
  end)

  it("gives float32 for integers, passes empty arrays, and refuses the rest", function()
    local halves = gpu.array({ 3, 3 }, { dtype = "int8" }):softmax()
    assert.same({ "float32", { 0.5, 0.5 } }, { halves.dtype, halves:totable() })
    assert.same({ 3, 0 }, gpu.zeros({ 3, 0 }):softmax().shape)
    raises(function() gpu.zeros(2, { dtype = "complex64" }):softmax() end, "softmax: expected real numbers")
    raises(function() gpu.array(1):softmax() end, "softmax: dimension -1 is out of range")
  end)
end)
