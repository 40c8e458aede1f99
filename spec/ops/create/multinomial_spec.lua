local gpu = require("perigee")
local support = require("spec.support")
local twins = require("spec.graph.twins")

local raises = support.raises

local WEIGHTS, DRAWS = { 0, 1, 2, 0, 5, 0 }, 8000

local function wide(values) return gpu.array(values, { dtype = "float64" }) end

local function rows_of(weights, count)
  local rows = {}
  for i = 1, count do rows[i] = weights end
  return wide(rows)
end

-- Within four and a half standard deviations, which is exactly for a chance of 0.
local function assert_share(chance, count)
  assert.near(DRAWS * chance, count or 0, 4.5 * math.sqrt(DRAWS * chance * (1 - chance)))
end

local function assert_in_proportion(weights, positions)
  local counts = {}
  for _, position in ipairs(positions:totable()) do counts[position] = (counts[position] or 0) + 1 end
  for i, weight in ipairs(weights) do assert_share(weight / 8, counts[i]) end
end

describe("multinomial", function()
  before_each(function() gpu.seed(1) end)

  it("draws one position from each row, in proportion to the weights", function()
    local drawn = rows_of(WEIGHTS, DRAWS):multinomial()
    assert.same({ "int64", { DRAWS, 1 } }, { drawn.dtype, drawn.shape })
    assert_in_proportion(WEIGHTS, drawn:reshape({ DRAWS }))
  end)

  it("draws with replacement, from a vector or from each row", function()
    local others, how = { 4, 0, 0, 1, 1, 2 }, { replacement = true }
    assert_in_proportion(WEIGHTS, wide(WEIGHTS):multinomial(DRAWS, how))
    local drawn = wide({ WEIGHTS, others }):multinomial(DRAWS, how)
    assert_in_proportion(WEIGHTS, drawn[1])
    assert_in_proportion(others, drawn[2])
  end)

  it("gives many tiny weights no more chance than they have", function()
    local weights, rand = { 1 }, gpu.rand
    for i = 2, 2 ^ 12 do weights[i] = 1e-30 end
    finally(function() gpu.rand = rand end)
    gpu.rand = function() return wide({ 1 - 2 ^ -48 }) end
    assert.same({ 1 }, wide(weights):multinomial({ replacement = true }):totable())
  end)

  it("draws without replacement, each time in proportion to the weights that are left", function()
    local counts = {}
    for _, pair in ipairs(rows_of(WEIGHTS, DRAWS):multinomial(2):totable()) do
      counts[10 * pair[1] + pair[2]] = (counts[10 * pair[1] + pair[2]] or 0) + 1
    end
    for i, first in ipairs(WEIGHTS) do
      for j, second in ipairs(WEIGHTS) do
        assert_share(i == j and 0 or first / 8 * second / (8 - first), counts[10 * i + j])
      end
    end
  end)

  it("takes weights of any magnitude", function()
    for _, unit in ipairs({ 2 ^ -1074, 2 ^ 1021 }) do
      local weights = wide({ 0, unit, 2 * unit, 0, 5 * unit, 0 })
      assert_in_proportion(WEIGHTS, weights:multinomial(DRAWS, { replacement = true }))
    end
  end)

  it("takes one draw from its generator", function()
    local g, other = gpu.generator(2), gpu.generator(2)
    rows_of(WEIGHTS, 4):multinomial({ generator = g })
    gpu.rand(1, { generator = other })
    assert.equal(other:state(), g:state())
  end)

  it("draws in a graph as it does outside", function()
    local weights = rows_of(WEIGHTS, 4)
    assert.equal(1, twins(function() return function() return weights:multinomial() end end))
  end)

  it("refuses bad weights by the next wait", function()
    for _, row in ipairs({ { 0, 0 }, { 2, -1 }, { 1, 0 / 0 }, { 1, math.huge } }) do
      for _, replacement in ipairs({ false, true }) do
        raises(function() wide({ { 1, 1 }, row }):multinomial({ replacement = replacement }):totable() end,
          "multinomial's weights must be finite and not negative")
      end
    end
    raises(function() rows_of(WEIGHTS, 2):multinomial(4):totable() end, "enough of them above 0")
  end)

  it("refuses bad shapes, dtypes and counts at once", function()
    raises(function() gpu.multinomial({ 1, 2 }) end, "multinomial: expected an array")
    raises(function() gpu.empty({ 2, 0 }):multinomial() end, "expected rows of real weights")
    raises(function() gpu.empty(2, { dtype = "complex64" }):multinomial() end, "got complex64")
    raises(function() gpu.empty(2):multinomial(0) end, "cannot draw 0 of 2")
    raises(function() gpu.empty(2):multinomial(3) end, "cannot draw 3 of 2 without { replacement = true }")
  end)
end)
