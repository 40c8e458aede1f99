local gpu = require("perigee")
local raises = require("spec.support").raises

describe("a name from NumPy or Torch", function()
  local a = gpu.empty({ 2, 2 })

  it("gives Perigee's, on the module, on an array and in help", function()
    raises(function() return gpu.arange end, "there is no gpu.arange; write gpu.range(first, last)")
    raises(function() return gpu.float32 end, 'there is no gpu.float32; write the string "float32"')
    raises(function() return a.arcsin end, "an array has no 'arcsin'; write a:asin()")
    raises(function() gpu.help("np.mm") end, "there is no name 'np.mm'; write a:matmul(b)")
    raises(function() a:astype("float") end, "unknown dtype 'float'; write 'float32' or 'float64'")
  end)

  it("is not taken for a misspelling of another function", function()
    raises(function() return a.power end, "an array has no 'power'; write a:pow(b)")
    raises(function() return a.meen end, "did you mean 'mean'?")
  end)

  it("is nil on the module if it has no counterpart, so that a program can test for it", function()
    assert.is_nil(gpu.no_such_name)
    assert.is_nil(gpu[1])
  end)
end)
