local ranks = require("spec.support.ranks")
local support = require("spec.support")

describe("examples/heat_ranks.lua", function()
  local function check(output, status)
    assert.equal(0, status, output)
    assert.matches("step 8 of 40: .*equal to the one%-rank result\n$", output)
    return tonumber(output:match("step 40 of 40: mean heat (%S+)"))
  end

  it("equals the one-rank result, with even and uneven shares", function()
    local alone = check(support.shell(support.command("examples/heat_ranks.lua") .. " 24 40"))
    for _, count in ipairs(support.on_gpu and { 1 } or { 2, 4 }) do
      assert.near(alone, check(ranks.run_file(count, "examples/heat_ranks.lua", { arguments = "24 40" })), 2e-6)
    end
  end)
end)

describe("examples/train_ranks.lua", function()
  -- Gives an early loss, before differences in rounding have grown.
  local function check(output, status)
    assert.equal(0, status, output)
    assert.matches("every rank has the same weights\n$", output)
    assert.is_true(tonumber(output:match("step 150 of 150: loss (%S+)")) < 0.1, output)
    return tonumber(output:match("step 30 of 150: loss (%S+)"))
  end

  it("learns the spirals, by the same steps as one rank takes", function()
    local alone = check(support.shell(support.command("examples/train_ranks.lua") .. " 150"))
    local count = support.on_gpu and 1 or 2
    assert.near(alone, check(ranks.run_file(count, "examples/train_ranks.lua", { arguments = "150" })), 1e-3)
  end)
end)
