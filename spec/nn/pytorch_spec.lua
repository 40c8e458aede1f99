local cases = require("spec.nn.pytorch_cases").functions
local pytorch = require("spec.nn.pytorch")

local function check(case, dtype, as_graph)
  local fn, inputs = pytorch.prepare(case, dtype)
  local results = as_graph and pytorch.replay(fn, inputs) or fn(inputs())
  pytorch.compare(case.expected, results, pytorch.TOLERANCE[dtype])
  local is_widened = dtype:find("16") and case.title:find("^cross_entropy")
  for i, result in ipairs(results) do assert.equal(i == 1 and is_widened and "float32" or dtype, result.dtype) end
end

describe("perigee.nn has PyTorch's values and gradients for", function()
  for _, case in ipairs(cases) do
    it(case.title .. (case.quick and "" or " #gpu"), function() check(case, "float64") end)

    it(case.title .. ", in a graph #gpu", function()
      check(case, "float64", true)
      if not case.second then check(case, "bfloat16", true) end
    end)

    it(case.title .. ", in narrower floats #gpu", function()
      check(case, "float32")
      if not case.second then check(case, "float16") end
    end)
  end
end)
