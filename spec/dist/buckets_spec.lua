local ranks = require("spec.support.ranks")

-- Every call that talks to the other ranks passes through origin.run. `traffic` gives the elements of each message, and
-- the number of rounds that only compare.
local TRAFFIC = [[
  local C, origin = require("perigee.clib"), require("perigee.dist.origin")
  local function traffic(fn, ...)
    local run, messages, rounds = origin.run, {}, 0
    function origin.run(call, f, ...)
      if rawequal(f, C.perix_dist_check_call) then rounds = rounds + 1 else messages[#messages + 1] = (...):numel() end
      return run(call, f, ...)
    end
    local result = fn(...)
    origin.run = run
    return ("%s after %d"):format(table.concat(messages, " "), rounds), result
  end
  local function expect(wanted, ...)
    local got, result = traffic(...)
    assert(got == wanted, got)
    return result
  end
]]

describe("all_reduce of a table #cpu", function()
  it("sends one message for each dtype after one comparison, and gives what separate calls do", function()
    ranks.passes(2, TRAFFIC .. [[
      local function make()
        local grads = { layers = {}, none = gpu.zeros({ 0, 3 }), steps = gpu.array(rank + 7, { dtype = "int64" }) }
        for i = 1, 50 do
          grads.layers[i] = { w = gpu.array({ { i, rank }, { 3, -i } }):t(), b = gpu.array({ i / 4, rank, 1 }) }
        end
        grads.low = { gpu.array({ 1.5, rank }, { dtype = "bfloat16" }), gpu.array({ 200 }, { dtype = "bfloat16" }) }
        grads.zero = gpu.zeros(0)
        return grads
      end
      local flatten = require("perigee.tree").flatten
      for _, op in ipairs({ "sum", "max" }) do
        local grads = make()
        local copies = flatten("", expect("350 3 1 after 1", dist.all_reduce, grads, op))
        local written = flatten("", expect("350 3 1 after 1", dist.all_reduce_, grads, op))
        for place, leaf in ipairs((flatten("", make()))) do
          local wanted = dist.all_reduce(leaf, op)
          assert(copies[place].dtype == leaf.dtype and copies[place]:tostring() == wanted:tostring())
          assert(table.concat(copies[place].shape, " ") == table.concat(leaf.shape, " "))
          assert(written[place]:tostring() == wanted:tostring())
        end
      end
      local sums = expect("2 after 1", dist.all_reduce, { loss = rank + 0.1, count = 3 })
      assert(sums.loss == 0.1 + 1.1 and sums.count == 6)
      expect(" after 1", dist.all_reduce_, {})]])
  end)

  it("bounds a bucket, and sends a large array by itself", function()
    ranks.passes(2, TRAFFIC .. [[
      local M, grads = 2 ^ 20, {}
      for i, count in ipairs({ 4 * M, 4 * M + 1, 4 * M, 1, 2 }) do grads[i] = gpu.full({ count }, i) end
      expect(("%d %d 3 after 1"):format(8 * M, 4 * M + 1), dist.all_reduce_, grads)
      for i, each in ipairs(grads) do assert(each[1] == 2 * i and each[-1] == 2 * i) end]])
  end)

  it("sums tied arrays once, even if they are in different buckets or are tied on one rank only", function()
    ranks.passes(2, TRAFFIC .. [[
      local tied = gpu.array({ 1, 2 })
      expect("2 after 1", dist.all_reduce_, { a = tied, b = tied })
      assert(tied[2] == 4)
      local sums = expect("2 after 1", dist.all_reduce, { a = tied, b = tied })
      sums.a[2] = 0
      assert(sums.b[2] == 8)
      local uneven = dist.all_reduce_({ a = tied, b = rank == 0 and tied or tied:clone() })
      assert(uneven.a[2] == 8 and uneven.b[2] == 8)
      local large = gpu.full({ 2 ^ 22 + 1 }, 1)
      dist.all_reduce_({ a = tied, b = large[{ { 1, 2 } }], c = large })
      assert(large[1] == 2 and large[-1] == 2 and tied[2] == 16)]])
  end)

  it("still notices names that are permuted over several calls", function()
    ranks.passes(2, [[
      local params = { a = gpu.array({ 1 }), b = gpu.array({ 2 }), c = gpu.array({ 3 }) }
      fails("pairs has another order", function()
        for _, key in ipairs(rank == 0 and { "a", "b", "c" } or { "b", "a", "c" }) do
          dist.all_reduce({ params[key] })
        end
      end)]])
  end)
end)
