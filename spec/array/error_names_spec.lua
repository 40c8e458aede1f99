local gpu = require("perigee")
local support = require("spec.support")

local function name_in_error(fn, ...) return support.raises(fn, ...):match("^.-:%d+: ([%w_]+): ") end

describe("a function that is built from others", function()
  it("reports a kernel's error under its own name", function()
    local unsorted = gpu.array({ 3, 1, 2 })
    assert.equal("searchsorted", name_in_error(function() unsorted:searchsorted(2) end, "ascending"))
  end)

  it("reports a refused argument under its own name", function()
    local three, four = gpu.empty(3), gpu.empty(4)
    assert.equal("allclose", name_in_error(function() three:allclose(four) end, "{3}", "{4}"))
    local structs = gpu.empty(3, { dtype = require("ffi").typeof("struct { int x; }") })
    assert.equal("equal", name_in_error(function() structs:equal(three) end))
  end)
end)
