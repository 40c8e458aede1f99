local gpu = require("perigee")

describe("the least int16", function()
  it("is its own negative and absolute value, also when the same kernel widens it", function()
    local a = gpu.array({ -32768, -5, 7 }, { dtype = "int16" })
    local negative, size = gpu.eval((-a):astype("int64"), a:abs():astype("int64"))
    assert.same({ { -32768, 5, -7 }, { -32768, 5, 7 } }, { negative:totable(), size:totable() })
  end)
end)
