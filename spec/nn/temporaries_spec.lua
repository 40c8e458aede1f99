local gpu = require("perigee")
local nn = require("perigee.nn")
local floats = require("spec.nn.pytorch").floats
local raises = require("spec.support").raises
local temporaries = require("perigee.nn.temporaries")

describe("a layer's temporaries", function()
  local x
  before_each(function() x = floats({ 8, 64 }, 1):eval() end)

  --- With the collector stopped, only what frees itself gives memory back.
  local function bytes_left_by(fn)
    collectgarbage()
    collectgarbage("stop")
    finally(function() collectgarbage("restart") end)
    local before = gpu.stats().live_bytes
    fn()
    return gpu.stats().live_bytes - before
  end

  it("are freed when it returns", function()
    local weight, bias = floats({ 16, 64 }, 2):eval(), floats({ 16 }, 3):eval()
    assert.equal(0, bytes_left_by(function()
      nn.layer_norm(x):free()
      nn.linear(x, weight, bias):eval():free()
    end))
  end)

  it("are freed when it raises, and the next layer is right", function()
    local expected = nn.silu(x):totable()
    local failing = temporaries.freed_after(function() return (x + 1):eval():reshape({ 7 }) end)
    assert.equal(0, bytes_left_by(function() assert.error_matches(failing, "reshape") end))
    assert.same(expected, nn.silu(x):totable())
  end)

  it("never include its result, which belongs to the caller's scope", function()
    local inner
    local first, second = gpu.scope(function()
      inner = nn.relu(x)
      return nn.relu(x), nn.relu(-x)
    end)
    nn.layer_norm(x)
    assert.is_true((first - second):equal(x))
    raises(function() inner:sum() end, "freed")
  end)

  it("may be more than there are handles to reuse", function()
    local long = temporaries.freed_after(function(y)
      for _ = 1, 300 do y = y + 1 end
      return y
    end)
    local first, second = long(gpu.zeros(1)), long(gpu.ones(1))
    assert.same({ 300, 301 }, { first[1], second[1] })
  end)

  it("leave alone what a finalizer keeps, and the layers that it runs", function()
    local kept
    local interrupted = temporaries.freed_after(function()
      local doubled = x * 2
      getmetatable(newproxy(true)).__gc = function() kept = { (x + 1):keep(), nn.relu(x):keep() } end
      collectgarbage()
      return doubled - x
    end)
    assert.is_true(interrupted():equal(x))
    nn.layer_norm(x)
    assert.is_true(kept[1]:equal(x + 1))
    assert.is_true(kept[2]:equal(x:maximum(0)))
  end)
end)
