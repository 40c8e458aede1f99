local child = require("spec.model.child")

describe("random programs on two devices and several streams", function()
  it("give what a plain Lua model gives and leak nothing, with the JIT on", function()
    child("play.lua", "1 42 on", "all agree")
  end)

  it("do so with the JIT off", function() child("play.lua", "101 107 off", "all agree") end)

  it("do so without fusion", function() child("play.lua", "201 204 on", "all agree", { PERIGEE_FUSE = "0" }) end)
end)
