local ranks = require("spec.support.ranks")
local support = require("spec.support")

describe("one rank under mpirun #gpu", function()
  it("gets every result from NCCL", function()
    support.with_folder(function(folder)
      local env = { NCCL_DEBUG = "INFO", NCCL_DEBUG_SUBSYS = "COLL,P2P", NCCL_DEBUG_FILE = folder .. "/log" }
      assert.same({ "1 agree\n", 0 }, { ranks.run_file(1, "spec/dist/values.lua", { env = env }) })
      local log = support.shell("cat " .. support.quote(folder .. "/log"))
      for name in ("AllReduce ReduceScatter AllGather Broadcast Send Recv"):gmatch("%S+") do
        assert.truthy(log:find(name .. ": opCount", 1, true), "NCCL logged no " .. name)
      end
    end)
  end)
end)
