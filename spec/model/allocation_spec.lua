local child = require("spec.model.child")
local support = require("spec.support")

-- A CPU device's allocation takes a block of the host heap, so these fail device memory too.
describe("failing each allocation in turn #cpu #slow", function()
  local outcomes = {
    once = "is cured by the retry",
    always = "along with all later ones gives a clear error",
  }
  for _, mode in ipairs({ "once", "always" }) do
    for workload in ("arrays wraps transfers expressions fft streams graphs modules profiles"):gmatch("%a+") do
      it(("%s, and leaks nothing, for %s"):format(outcomes[mode], workload), function()
        child("starve.lua", workload .. " " .. mode, "all survived")
      end)
    end

    it(outcomes[mode] .. ", and leaks nothing, for a module that is not in the cache", function()
      support.with_folder(function(folder)
        local env = { CXX = "spec/model/replay-cxx", REPLAY_FOLDER = folder, PERIGEE_CACHE_DIR = folder }
        child("starve.lua", "modules " .. mode .. " cold", "all survived", env)
      end)
    end)
  end
end)
