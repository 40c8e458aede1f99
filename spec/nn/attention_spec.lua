local attention = require("perigee.nn.attention")
local cases = require("spec.nn.pytorch_cases").functions
local gpu = require("perigee")
local nn = require("perigee.nn")
local pytorch = require("spec.nn.pytorch")
local support = require("spec.support")
local twins = require("spec.graph.twins")

describe("attention in blocks of queries", function()
  local usual = attention.MAX_SCORES
  before_each(function() attention.MAX_SCORES = 1 end)
  after_each(function() attention.MAX_SCORES = usual end)

  it("has PyTorch's values and gradients", function()
    local count = 0
    for _, case in ipairs(cases) do
      if case.title:find("70 queries with a mask") then
        local fn, inputs = pytorch.prepare(case, "float64")
        pytorch.compare(case.expected, fn(inputs()), pytorch.TOLERANCE.float64)
        count = count + 1
      end
    end
    assert.equal(1, count)
  end)

  -- The result is linear in v, so its sum is that of v times the gradient if both passes drop the same weights.
  it("drops the same weights for the gradient as for the result #gpu", function()
    local q = pytorch.floats({ 1, 2, 70, 8 }, 1, "float64")
    local step = gpu.value_and_grad(function(v) return nn.attention(q, q, v, { dropout = 0.5 }):sum({}) end)
    for _, fn in ipairs({ step, gpu.graph(step) }) do
      local total, g = fn(q)
      assert.near(total:item(), (g * q):sum(), 1e-9)
      assert.are_not.equal(total:item(), fn(q):item())
    end
  end)
end)

describe("attention", function()
  it("of one query is that of the same query among two #gpu", function()
    for _, case in ipairs({
      { "float16", 64, 700, 1 }, { "bfloat16", 128, 33, 1 }, { "float32", 4, 3000, 1 }, { "float32", 24, 1, 1 },
      { "float16", 40, 129, 2 },
    }) do
      local dtype, size, keys, first = unpack(case)
      local function random(heads, rows)
        return gpu.randn({ 2, heads, rows, size + first - 1 }, { dtype = dtype })[{ {}, {}, {}, { first, -1 } }]
      end
      local q, k, v = random(6, 2), random(3, keys), random(3, keys)
      local row, tolerance = { {}, {}, { 1, 1 } }, { atol = dtype == "float32" and 1e-5 or 0.02 }
      local past = math.floor(keys / 2)
      for _, how in ipairs({ {}, { causal = true, offset = past }, { causal = true, offset = gpu.array(past) } }) do
        assert.is_true(nn.attention(q[row], k, v, how):allclose(nn.attention(q, k, v, how)[row], tolerance), dtype)
      end
    end
  end)

  it("decodes at a changing offset with two traces #gpu", function()
    local traces = twins(function()
      local q, cache = pytorch.floats({ 1, 2, 1, 8 }, 1), pytorch.floats({ 1, 2, 9, 8 }, 2)
      return function(past)
        return nn.attention(nn.rope(q, { offset = past }), cache, cache, { causal = true, offset = past })
      end, function(step, i) return step(i) end
    end, 8)
    assert.equal(2, traces)
  end)
end)

describe("attention's peak memory grows no faster than the length", function()
  -- The peak cannot be reset, so a new process takes the lengths in rising order.
  local PROGRAM = [[
    local attention = require("perigee.nn.attention")
    attention.MAX_SCORES = %s or attention.MAX_SCORES
    local function forward(q) return attention.attention(q, q, q, { causal = true }):sum({}) end
    for _, length in ipairs({ %d, %d }) do
      gpu.scope(%s, gpu.randn({ 1, 1, length, 8 }):astype("%s")):eval()
      gpu.sync()
      print(gpu.stats().peak_bytes)
      collectgarbage()
    end]]

  local function check(fn, length, dtype, max_scores)
    local output, status = support.run(PROGRAM:format(tostring(max_scores), length, 4 * length, fn, dtype))
    assert.equal(0, status, output)
    local short, long = output:match("^(%d+)\n(%d+)\n$")
    assert.is_true(tonumber(long) < 5 * tonumber(short), output)
  end

  it("with its gradient", function() check("gpu.grad(forward)", 256, "float32", 2 ^ 14) end)

  it("with its gradient, in a graph", function() check("gpu.graph(gpu.grad(forward))", 256, "float32", 2 ^ 14) end)

  for _, fn in ipairs({ "forward", "gpu.graph(forward)", "gpu.grad(forward)", "gpu.graph(gpu.grad(forward))" }) do
    it("at full size, for " .. fn .. " #gpu", function()
      for _, dtype in ipairs({ "float32", "bfloat16" }) do check(fn, 8192, dtype) end
    end)
  end
end)
