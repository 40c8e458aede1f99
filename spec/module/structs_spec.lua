local ffi = require("ffi")
local gpu = require("perigee")
local hard = require("spec.module.hard")
local support = require("spec.support")

local ONE = { threads = 1 }

describe("a struct argument", function()
  local m, out

  setup(function()
    m = gpu.module(hard.path)
    out = gpu.zeros({ 8 }, { dtype = "float64" })
  end)

  local function reported(name, count, ...)
    out:fill_(-1)
    m:kernel(name):launch(ONE, out, ...)
    return { unpack(out:totable(), 1, count) }
  end

  local function refuses(name, value, ...)
    local kernel, parts = m:kernel(name), { ... }
    pcall(kernel.launch, kernel, ONE, out, value) -- It may launch a probe for default values.
    local launches = support.growth("launches", function()
      support.raises(function() kernel:launch(ONE, out, value) end, name .. ": argument 2 (p", unpack(parts))
    end)
    assert.equal(0, launches)
  end

  for _, case in ipairs(hard.cases) do
    it("carries " .. case.about .. " from a table", function()
      assert.same(case.reports, reported(case.kernel, #case.reports, unpack(case.arguments)))
    end)

    if case.type then
      it("carries " .. case.about .. " packed, and as an FFI struct of the module's ctype", function()
        assert.same(case.reports, reported(case.kernel, #case.reports, m:struct(case.type, case.arguments[1])))
        assert.same(case.reports, reported(case.kernel, #case.reports, m:ctype(case.type)(case.arguments[1])))
      end)
    end
  end

  it("takes enumerators by name, in bit-fields too", function()
    assert.equal(200, reported("physics::derived", 4, { 1, 2, 3, "fast", { { 4, 5 } } })[4])
    assert.equal(-1, reported("bits", 5, { 0, 0, 0, false, "LOW", 0, 0 })[5])
    refuses("physics::derived", { 1, 2, 3, "fats", { { 4, 5 } } }, "p.mode", "'fats'; did you mean 'fast'?")
  end)

  it("is copied at launch, so the caller may change it at once", function()
    local value, kernel = { tag = 0, wide = { 0, 0, 0, 0 }, last = 0 }, m:kernel("aligned")
    local rows = gpu.zeros({ 200, 4 }, { dtype = "float64" })
    for i = 1, 200 do
      value.wide[4] = i
      kernel:launch(ONE, rows[i], value)
    end
    for i, row in ipairs(rows:totable()) do assert.equal(i, row[3]) end
  end)

  it("refuses unknown, missing and surplus fields", function()
    local wide = { 1, 2, 3, 4 }
    refuses("aligned", { tag = 1, wide = wide, lsat = 1 }, "Aligned has no field 'lsat'")
    refuses("aligned", { tag = 1, wide = wide, last = 1, wider = 1 }, "no field 'wider'; did you mean 'wide'?")
    refuses("aligned", { tag = 1, wide = wide }, "needs the field 'last'")
    refuses("aligned", { 1, wide, 2, 3 }, "takes 3 values, got 4")
    refuses("aligned", { 1, wide, last = 2 }, "by name or by position, not both")
    refuses("aligned", { 1, { 1, 2, 3 }, 2 }, "p.wide", "float4 takes 4 values, got 3")
    refuses("large", { values = { 1, 2 }, last = 1 }, "p.values", "float[999] takes 999 values, got 2")
    refuses("aligned", 3, "expected a table or an FFI value (Aligned), got 3")
  end)

  it("names the path to a value that it refuses", function()
    refuses("tails", { { { 1, 2 }, { 1, 300 } }, 0 }, "(p.pair[2].last)", "from -128 to 127", "got 300")
    refuses("bits", { 0, 4, 0, false, 0, 0, 0 }, "(p.small)", "from -4 to 3")
    refuses("nested", { { 1, 2, 3 }, { { 1, 2, 3 }, { 4, "x", 6 } }, "", 0 }, "(p.grid[2][2])", "expected a number")
    refuses("nested", { { 1, 2, 3 }, { { 1, 2, 3 }, { 4, 5, 6 } }, "sixsix", 0 }, "(p.label)", "no room")
  end)

  it("wants exactly one member of a union", function()
    refuses("tagged", { tag = 1, real = 1, low = 1, high = 1, either = { 1 } }, "exactly one", "got 2")
    refuses("tagged", { tag = 1, real = 1, either = {} }, "(p.either)", "exactly one", "got 0")
    refuses("tagged", { tag = 1, low = 1, either = { 1 } }, "needs the field 'high'")
  end)

  it("takes the user's own FFI struct if its layout is the same", function()
    local value = ffi.new("struct { char tag; char pad[15]; float wide[4]; char renamed; char rest[15]; }[1]")
    value[0].tag, value[0].wide[3], value[0].renamed = 1, 2, 3
    assert.same({ 1, 0, 2, 3 }, reported("aligned", 4, value[0]))
  end)

  it("refuses an FFI struct whose layout differs", function()
    refuses("aligned", ffi.new("struct { char tag; float wide[4]; char last; }"), "'wide' is at offset 4", "at 16")
    refuses("aligned", ffi.new("struct { char tag, pad[15]; int wide[4]; char last, rest[15]; }"), "'wide[]'", "float")
    refuses("aligned", ffi.new("struct { char tag, pad[15]; float wide[4]; char last; }"), "36-byte", "48 bytes")
    refuses("aligned", ffi.new("struct { char last, pad[15]; float wide[4]; char tag, rest[15]; }"), "at offset 32")
    refuses("aligned", ffi.cast("void *", 0), "does not have the layout")
    refuses("aligned", m:ctype("Aligned"), "got a ctype")
    refuses("aligned", m:struct("Tail", { 1, 2 }), "got a packed Tail")
  end)

  it("has a ctype with the compiler's size and alignment, made once", function()
    assert.same({ 48, 16 }, { ffi.sizeof(m:ctype("Aligned")), ffi.alignof(m:ctype("Aligned")) })
    assert.same({ 64, 64 }, { ffi.sizeof(m:ctype("Over64")), ffi.alignof(m:ctype("Over64")) })
    assert.equal(tonumber(m:ctype("Bits")), tonumber(gpu.module(hard.path):ctype("Bits")))
    support.raises(function() m:ctype("WideBits") end, "cannot reach the bit-field 'low'")
    support.raises(function() m:ctype("PackedBits") end, "cannot reach the bit-field 'third'")
    support.raises(function() m:ctype("Alinged") end, "no type 'Alinged'; did you mean 'Aligned'?")
  end)

  describe("with pointer fields", function()
    local function node(values, target)
      local counts = gpu.array({ 5, 6, 7 }, { dtype = "int32" })
      return { next = gpu.null, values = values, targets = { gpu.null, target }, counts = counts[{ { 3, 1, -2 } }] }
    end

    it("takes arrays, pending ones too, and views", function()
      local target = gpu.zeros({ 1 })
      assert.same({ 1, 1, 5 }, reported("node", 3, node(gpu.array({ 1, 2 }) * 4, target)))
      assert.equal(8, target[1])
    end)

    it("names the field of an array that it refuses", function()
      local floats = gpu.zeros({ 4 })
      refuses("node", node(floats, floats[{ { 1, 4, 2 } }]), "(p.targets[2])", "contiguous")
      refuses("node", node(gpu.zeros({ 2 }, { dtype = "int32" }), floats), "(p.values)", "an array of int32")
    end)

    it("owns its arrays once packed", function()
      local values, target = gpu.array({ 1, 2 }), gpu.zeros({ 1 })
      local value = m:struct("Node", node(values, target))
      values:free()
      support.settle()
      gpu.full({ 2 }, 9):eval()
      assert.same({ 1, 1, 5 }, reported("node", 3, value))
      assert.equal(2, target[1])
      support.raises(function() value.values = target end, "packed Node", "'values'")
      support.raises(function() m:struct("Node", node(values, target)) end, "Node.values", "freed")
    end)

    it("looks up the raw pointers in an FFI struct, and orders the arrays behind them", function()
      local values, target, counts = gpu.array({ 1, 2 }), gpu.zeros({ 1 }), gpu.array({ 3, 4 }, { dtype = "int32" })
      local value = m:ctype("Node")()
      value.values, value.targets[1] = values:unsafe_ptr(), target:unsafe_ptr()
      value.counts = { counts:unsafe_ptr(), { 2 }, { 4 } }
      assert.same({ 1, 1, 4 }, reported("node", 3, value))
      assert.equal(2, target[1])
      local plain = ffi.new("float[2]")
      value.targets[0] = plain
      refuses("node", value, "(p.targets[1])", "cannot reach")
      assert.same({ 2, 2, 0 }, { #values, #counts, plain[0] })
    end)
  end)

  describe("behind a pointer", function()
    it("takes an array of a struct dtype with the same layout", function()
      local items = ffi.new("struct __attribute__((aligned(32))) { char value; }[1]", { { 9 } })
      assert.same({ 9 }, reported("first_of", 1, gpu.wrap(items)))
    end)

    it("refuses another layout, and an array that is not aligned for the kernel's type", function()
      local kernel = m:kernel("first_of")
      local other = gpu.zeros({ 1 }, { dtype = m:ctype("Over64") })
      support.raises(function() kernel:launch(ONE, out, other) end, "argument 2 (items)", "its field 'value'")
      local bytes = ffi.new([[
        struct __attribute__((aligned(32))) { char head[8]; struct { char value, rest[31]; } items[1]; }]])
      local shifted = gpu.wrap(bytes.items, { owner = bytes })
      support.raises(function() kernel:launch(ONE, out, shifted) end, "misaligned", "multiples of 32")
    end)
  end)
end)
