-- Lua functions in gpu.elementwise, reduce and accumulate, and all translated Lua in a graph.

local gpu = require("perigee")
local support = require("spec.support")
local translated = require("spec.translate.support")
local twins = require("spec.graph.twins")

local thread = gpu.thread
local counting, growth, raises = support.counting, support.growth, support.raises

describe("a Lua function in gpu.elementwise", function()
  local function collatz(n)
    local steps = 0
    while n > 1 do n, steps = n % 2 == 0 and n / 2 or 3 * n + 1, steps + 1 end
    return steps
  end

  it("broadcasts, and fuses with what comes before and after", function()
    local softplus = gpu.elementwise(function(x, limit) return x > limit and x or math.log(1 + math.exp(x)) end)
    local x, limits, sum = counting({ 2, 3 }), gpu.array({ { 0 }, { 100 } }), nil
    assert.equal(1, growth("launches", function() sum = (softplus(x - 1, limits) * 2):sum() end))
    assert.near(2 * (math.log(2) + 3 + math.log((1 + math.exp(3)) * (1 + math.exp(4)) * (1 + math.exp(5)))), sum, 1e-4)
    assert.equal(1, growth("launches", function() (gpu.elementwise(collatz)(x:t() + 1) + 1):eval() end))
  end)

  it("takes each operand as it is, and gives the dtype that its result calls for", function()
    local ints, halves = gpu.array({ 27, 2 ^ 24 + 1 }, { dtype = "int32" }), gpu.array({ 1, 2 }, { dtype = "float16" })
    local function check(expected, dtype, fn, options, ...)
      local result = gpu.elementwise(fn, options)(...)
      assert.same({ expected, dtype }, { result:totable(), result.dtype })
    end
    check({ 111, collatz(2 ^ 24 + 1) }, "int32", collatz, nil, ints)
    check({ 13.5, 2 ^ 23 + 0.5 }, "float64", function(n, k) return n / k end, nil, ints, 2)
    check({ false, true }, "bool", function(n) return n > 27 end, nil, ints)
    check({ 5, 2 }, "float16", function(on, x) return on and x or 5 end, nil, ints:gt(27), halves)
    check({ 27, 1 }, "uint8", function(n) return n % 256 end, { dtype = "uint8" }, ints)
  end)

  it("reads its upvalues when the call is written", function()
    local gain, x = 2, counting({ 3 })
    local scale = gpu.elementwise(function(v) return v * gain end)
    local first = scale(x)
    gain = 0.5
    assert.equal(0, translated.count_builds(function() x = scale(x) end))
    assert.same({ { 2, 4, 6 }, { 0.5, 1, 1.5 } }, { first:totable(), x:totable() })
  end)

  it("may look things up in an array, which it reads at once", function()
    local prices = gpu.array({ 10, 20, 30 })
    local cost = gpu.elementwise(function(item, count) return prices[item] * count end, { dtype = "float32" })
    local result = cost(gpu.array({ 3, 1 }, { dtype = "int64" }), gpu.array({ { 1 }, { 2 } }))
    prices:fill_(0)
    assert.same({ { 30, 10 }, { 60, 20 } }, result:totable())
  end)

  it("reports its errors at their lines, in flat kernels and in loop nests", function()
    local square = gpu.elementwise(function(n) return n * n end)
    local line = "functions_spec.lua:" .. debug.getinfo(1).currentline - 1
    local bytes = gpu.array({ { 3, 16 } }, { dtype = "uint8" })
    raises(function() square(bytes):totable() end, line, "256 does not fit in uint8")
    raises(function() square(bytes):sum() end, line, "256 does not fit in uint8")
    assert.equal(9, square(bytes[{ {}, { 1, 1 } }]):pad(1):sum())
    raises(function() square(2) end, "at least one operand must be an array")
    raises(function() square(bytes, bytes) end, "takes 1 operand")
    raises(function() gpu.elementwise(function(x) return x > 0 and x end)(bytes) end, "a number on some paths")
    raises(function() gpu.elementwise(function() return thread.index() end)(bytes) end, "takes 0 operands")
    raises(function() gpu.elementwise(function(_) return thread.index() end)(bytes) end, "needs a kernel")
  end)
end)

describe("a Lua function as an operator", function()
  local function add(a, b) return a + b end

  it("reduces and scans, with what comes before fused", function()
    local x, sum = counting({ 300, 70 }), nil
    assert.equal(1, growth("launches", function() sum = (x % 7):reduce(add, 0) end))
    assert.equal(63000, sum)
    assert.same(x:max(1):totable(), x:reduce(math.max, -math.huge, 1):totable())
    assert.same({ 1, 3, 6 }, counting({ 3 }):accumulate(add):totable())
    assert.is_true(x:gt(0):reduce(function(a, b) return a and b end, true))
  end)

  it("widens integers whose partial results might not fit", function()
    local bytes = gpu.full(1000, 200, { dtype = "uint8" })
    assert.equal(200000, bytes:reduce(add, 0))
    assert.same({ "int64", "uint8" }, { bytes:accumulate(add).dtype, bytes:accumulate(math.min).dtype })
  end)

  it("is given its upvalues at each call, and is translated once for all its closures", function()
    local x = counting({ 20 }, "int32")
    local function factorial(m) return x:reduce(function(a, b) return a * b % m end, 1) end
    assert.equal(tonumber(2432902008176640000LL % 1009), factorial(1009))
    assert.equal(0, translated.count_builds(factorial, 23))
    assert.equal(tonumber(2432902008176640000LL % 23), factorial(23))
  end)

  it("raises if it fails, is not associative, or uses an array", function()
    local x = counting({ 1000 })
    raises(function() x:reduce(function(a, b) return a + assert(b < 900 and b, "too much") end, 0) end, "too much")
    raises(function() x:reduce(function(a, b) return a - b end, 0) end, "associative", "functions_spec.lua")
    raises(function() x:reduce(function(a, b) return a + b + x[1] end, 0) end, "cannot use the array 'x'")
  end)
end)

describe("translated Lua in a graph", function()
  it("follows its upvalues and arguments, even those that the step itself changes", function()
    assert.is_true(3 >= twins(function()
      local p, u, v = { rate = 0.5, name = "heat" }, counting({ 6 }), gpu.zeros(6)
      local diffuse = gpu.kernel(function(shift)
        local i = thread.index()
        v[i] = u[(i + shift) % #u + 1] * p.rate + thread.random(4)
      end)
      local damp = gpu.elementwise(function(x, k) return x * p.rate + k end)
      local function step(i)
        p.rate = p.rate + 0.25
        diffuse:launch({ over = v }, i)
        u, v = v, u
        local floor = 1
        return damp(u, i), u:reduce(function(a, b) return math.max(a, b, floor) end, 0), u:accumulate(math.min)
      end
      return step, function(graph, i) return graph(i) end
    end, 8))
  end)

  it("is traced although busted has emptied package.loaded", function()
    local a, name = gpu.zeros(1), "perigee.translate.builds"
    local add = gpu.kernel(function() a[1] = a[1] + 1 end)
    package.loaded[name] = nil
    local step = gpu.graph(function() add:launch({ over = 1 }) end)
    for _ = 1, 3 do step() end
    assert.equal(3, a[1])
    assert.not_matches("plainly", gpu.explain(step))
  end)

  it("reports a bad index at each replay that has one", function()
    local a = gpu.zeros(4)
    local poke = gpu.kernel(function(i) a[i] = 1 end)
    local step = gpu.graph(function(i) poke:launch({ over = 1 }, i) end)
    for i = 1, 4 do step(i) end
    gpu.sync()
    step(5)
    raises(function() gpu.sync() end, "index 5 is out of range")
    assert.same({ 1, 1, 1, 1 }, a:totable())
  end)
end)
