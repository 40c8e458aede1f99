local ffi = require("ffi")
local gpu = require("perigee")
local support = require("spec.support")

local function shown(array) return (tostring(array):gsub(support.device, "DEVICE")) end

describe("printing", function()
  it("aligns the values and names dtype, shape and place", function()
    assert.equal(
      "{{   1, -2.5},\n { 300,  nan}}\n[float32 2x2, host memory on DEVICE]",
      shown(gpu.array({ { 1, -2.5 }, { 300, 0 / 0 } }, { memory = "host" }))
    )
    assert.equal("true\n[bool scalar, device memory on DEVICE]", shown(gpu.array(true)))
    assert.equal("{}\n[float32 0x3, device memory on DEVICE]", shown(gpu.zeros({ 0, 3 })))
    assert.truthy(
      shown(gpu.array({ 9007199254740993LL, 2 ^ 52 })):find("{9007199254740993, 4503599627370496}", 1, true)
    )
    assert.truthy(
      shown(gpu.array({ ffi.new("struct { int a; float b[2]; }", 1, { 2, 0.5 }) })):find("{a = 1, b = {2, 0.5}}")
    )
  end)

  it("fetches only the corners of a large array", function()
    local large, text = gpu.range(1, 1e6):reshape({ 1000, 1000 }), nil
    assert.equal(36 * 8, support.growth("copied_bytes", function() text = shown(large) end))
    assert.truthy(text:find("{{      1,       2,       3, ...,     998,     999,    1000},\n", 1, true))
    assert.truthy(text:find("\n ...,\n", 1, true))
    assert.truthy(text:find("999999, 1000000}}\n[int64 1000x1000", 1, true))
  end)

  it("keeps lines short and output bounded", function()
    for line in shown(gpu.range(1, 400)):gmatch("[^\n]+") do
      assert.is_true(#line <= 100)
    end
    assert.is_true(#shown(gpu.zeros(1):expand({ 9, 9, 9, 9, 9, 9, 9, 9 })) < 8000)
  end)
end)
