local gpu = require("perigee")
local support = require("spec.support")
local twins = require("spec.graph.twins")

local function draw(generator) return gpu.rand(4, { generator = generator }):totable() end

describe("a generator's state", function()
  it("makes another generator go on with the same numbers", function()
    local g = gpu.generator()
    draw(g)
    assert.same(draw(gpu.generator():set_state(g:state())), draw(g))
  end)

  it("is text that keeps all 64 bits of the seed and of the count", function()
    local g = gpu.generator(0xfedcba9876543210ULL)
    assert.equal("philox fedcba9876543210 0000000000000000", g:state())
    draw(g:set_state("philox ffffffffffffffff 80000000ffffffff"))
    assert.equal("philox ffffffffffffffff 8000000100000000", g:state())
  end)

  it("is, for gpu.default_generator, that of the calls that name none", function()
    gpu.seed(3)
    assert.equal(gpu.generator(3):state(), gpu.default_generator():state())
    local state, first = gpu.default_generator():state(), draw()
    gpu.default_generator():set_state(state)
    assert.same(first, draw())
  end)

  it("can be read and set between a graph's replays", function()
    assert.equal(1, twins(function()
      local g = gpu.generator(1)
      return function() return gpu.rand(4, { generator = g }) end, function(step, i)
        if i == 4 then g:set_state(gpu.generator(9):state()) end
        return step(), g:state()
      end
    end))
  end)

  it("is left as it was by a text that is not a state", function()
    local g = gpu.generator(1)
    for _, bad in ipairs({ 3, "", "philox 1 2", g:state() .. "0" }) do
      support.raises(function() g:set_state(bad) end, "set_state: expected what g:state() gives")
    end
    support.raises(function() g.state() end, "call it with a colon")
    assert.equal(gpu.generator(1):state(), g:state())
  end)
end)
