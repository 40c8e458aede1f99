local ffi = require("ffi")
local gpu = require("perigee")
local support = require("spec.support")

local raises = support.raises

describe("wrap", function()
  it("aliases an FFI array both ways, and has finished when a call returns", function()
    local buffer = ffi.new("float[?]", 6, { 1, 2, 3, 4, 5, 6 })
    local a = gpu.wrap(buffer, { shape = { 2, 3 } })
    assert.same({ "float32", "host" }, { a.dtype, a.memory })
    buffer[5] = 60
    a:multiply_(2)
    assert.same({ 2, 120 }, { buffer[0], buffer[5] })
    assert.equal(0, support.growth("live_bytes", function() gpu.wrap(buffer) end))
  end)

  it("takes dtype and shape from the cdata", function()
    assert.same({ 2, 3 }, gpu.wrap(ffi.new("int16_t[2][3]")).shape)
    assert.same({ 5, 3 }, gpu.wrap(ffi.new("double[?][3]", 5)).shape)
    assert.equal("uint64", gpu.wrap(ffi.new("uint64_t[1]")).dtype)
    assert.same({ 2 }, gpu.wrap(ffi.new("uint8_t[8]"), { dtype = "float32" }).shape)
    assert.equal(1, gpu.wrap(ffi.new("uint16_t[1]", 0x3c00), { dtype = "float16" })[1])
    local points = ffi.new("struct { float x, y; }[2]", { { 1, 2 }, { 3, 4 } })
    gpu.wrap(points):field("y"):add_(10)
    assert.same({ 3, 14 }, { points[1].x, points[1].y })
  end)

  it("takes strides in elements, and a pointer or reference with its owner", function()
    local m = ffi.new("int32_t[2][3]", { { 1, 2, 3 }, { 4, 5, 6 } })
    assert.same({ { 1, 4 }, { 2, 5 }, { 3, 6 } }, gpu.wrap(m, { shape = { 3, 2 }, strides = { 1, 3 } }):totable())
    assert.same({ 4, 5, 6 }, gpu.wrap(m[1], { owner = m }):totable())
    assert.equal(12, gpu.wrap(m[1] + 2, { owner = m, shape = 3, strides = { -2 } }):sum())
    assert.same({ 2, 3 }, gpu.unsafe_wrap(m[0] + 1, { shape = 2 }):totable())
  end)

  it("wraps strings and const buffers read-only", function()
    local text = gpu.wrap("abc")
    assert.equal(97 + 98 + 99, text:sum())
    raises(function() text:fill_(0) end, "read-only")
    raises(function() text:host()[0] = 0 end, "read-only")
    raises(function() gpu.wrap(ffi.new("const float[2]"))[1] = 1 end, "read-only")
    raises(function() gpu.wrap(ffi.new("float[2]"), { readonly = true }):add_(1) end, "read-only")
  end)

  it("refuses what it cannot keep alive or would overrun", function()
    local m = ffi.new("float[2][4]")
    local pointer = ffi.cast("float *", m)
    raises(function() gpu.wrap(pointer, { shape = 2 }) end, "keeps nothing alive", "owner")
    raises(function() gpu.wrap(m[1]) end, "keeps nothing alive")
    raises(function() gpu.wrap(m[1], { owner = { m } }) end, "cdata, userdata or string, got a table")
    raises(function() gpu.wrap(m[1] + 0, { owner = m[1], shape = 1 }) end, "itself a reference")
    raises(
      function() gpu.wrap(pointer, { owner = ffi.new("float[8]"), shape = 1 }) end,
      "does not point into its owner"
    )
    raises(function() gpu.wrap(pointer, { owner = m }) end, "needs the option 'shape'")
    raises(function() gpu.wrap(pointer + 1, { owner = m, shape = 8 }) end, "needs 32 bytes and the buffer has 28")
    raises(function() gpu.wrap(m, { shape = { 3, 3 } }) end, "needs 36 bytes and the buffer has 32")
    raises(function() gpu.wrap(m, { shape = 2, strides = { -1 } }) end, "before the start of the buffer")
    raises(function() gpu.wrap(m, { dtype = "int32" }) end, "holds float32, not int32")
    raises(function() gpu.wrap(ffi.cast("char *", m) + 1, { owner = m, shape = 1, dtype = "float32" }) end, "aligned")
    raises(function() gpu.unsafe_wrap(ffi.cast("float *", nil), { shape = 1 }) end, "NULL")
    raises(function() gpu.unsafe_wrap(ffi.cast("void *", m), { shape = 1 }) end, "needs the option 'dtype'")
    raises(function() gpu.wrap(ffi.new("void *[2]")) end, "no dtype holds")
    raises(function() gpu.wrap({ 1 }) end, "got a table")
    raises(function() gpu.wrap(gpu.zeros(1)) end, "asarray")
  end)

  it("may repeat, overlap and share pages, whichever ends first", function()
    for freed = 1, 3 do
      local buffer = ffi.new("float[300]")
      local function part(first, count) return gpu.wrap(buffer + first, { owner = buffer, shape = count }) end
      local parts = { part(100, 100), part(50, 100), part(0, 300) }
      local expected = 100 + 100 + 300 - parts[freed]:numel()
      table.remove(parts, freed):free()
      gpu.sync()
      for _, a in ipairs(parts) do
        a:add_(1)
      end
      assert.equal(expected, gpu.wrap(buffer):sum())
    end
  end)

  it("copies and fills across the edge of a registration", function()
    local count = 600000
    local buffer = ffi.new("float[?]", count)
    local middle = gpu.wrap(buffer + 1001, { owner = buffer, shape = 1000 })
    gpu.range(1, count, { dtype = "float32" }):copy_to(buffer)
    assert.same({ 1002, count }, { middle[1], buffer[count - 1] })
    local whole = gpu.wrap(buffer)
    assert.equal(count, whole:to("device")[-1])
    whole:copy_from(gpu.full(count, 2))
    assert.same({ 2, 2, 2 }, { buffer[0], middle[1], buffer[count - 1] })
    whole:fill_(3)
    assert.same({ 3, 3, 3 }, { buffer[0], middle[1], buffer[count - 1] })
  end)

  it("sees that two wraps overlap", function()
    local buffer = ffi.new("float[5]", 1, 2, 3, 4, 5)
    gpu.wrap(buffer + 1, { owner = buffer, shape = 4 }):add_(gpu.wrap(buffer, { shape = 4 }))
    assert.same({ 1, 3, 5, 7, 9 }, gpu.array(buffer):totable())
  end)
end)

describe("an anchor", function()
  support.with_and_without_jit(function(mode)
    it("keeps the owner while a view lives, and lets it go afterwards, " .. mode, function()
      support.settle()
      local anchors, owners, views = gpu.stats().anchors, setmetatable({}, { __mode = "v" }), {}
      for i = 1, 200 do
        local buffer = ffi.new("float[4]", i, i, i, i)
        owners[i], views[i] = buffer, gpu.wrap(buffer)[{ { 2, 3 } }]
      end
      support.settle()
      assert.equal(anchors + 200, gpu.stats().anchors)
      for i = 1, 200 do
        assert.same({ i, i }, { owners[i][0], views[i][2] })
      end
      for i = 1, 200 do
        views[i] = nil
      end
      support.settle()
      assert.equal(anchors, gpu.stats().anchors)
      assert.is_nil(next(owners))
    end)
  end)

  it("is not left behind by a wrap that fails", function()
    support.settle()
    assert.equal(
      0,
      support.growth("anchors", function()
        raises(function() gpu.wrap(ffi.new("float[4]"), { shape = { -1 } }) end, "negative extent")
      end)
    )
  end)
end)

describe("a host view", function()
  it("is a flat, 0-based alias that waits for the device", function()
    for _, memory in ipairs({ "host", "unified" }) do
      local a = gpu.zeros({ 300, 400 }, { memory = memory })
      local h = a:host()
      for turn = 1, 3 do
        h[#h - 1] = h[#h - 1] + 10
        a:add_(1)
        assert.same({ turn, 11 * turn }, { h[0], h[119999] })
      end
    end
  end)

  it("keeps the storage alive", function()
    local h = gpu.full(1000, 5, { memory = "host" }):host()
    support.settle()
    gpu.zeros(1000, { memory = "host" }):eval()
    assert.equal(5, h[999])
  end)

  it("converts half floats and gives structs by reference", function()
    local halves = gpu.zeros(1, { dtype = "bfloat16", memory = "host" })
    halves:host()[0] = 257
    assert.same({ 256, 256 }, { halves[1], halves:host()[0] })
    local points = gpu.zeros(2, { dtype = ffi.typeof("struct { int x, y; }"), memory = "unified" })
    points:host()[1].y = 4
    assert.same({ 0, 4 }, points:field("y"):totable())
  end)

  it("checks each index and value", function()
    local h = gpu.zeros(3, { dtype = "uint8", memory = "host" }):host()
    raises(function() print(h[3]) end, "index 3 is out of range; there are 3 elements, counted from 0")
    raises(function() h[-1] = 0 end, "index -1 is out of range")
    raises(function() print(h[0.5]) end, "whole number")
    raises(function() h[0] = 256 end, "256 does not fit in uint8")
    raises(function() gpu.zeros(1):host() end, 'a:to("host")')
    raises(function() gpu.zeros({ 2, 2 }, { memory = "host" }):t():host() end, "contiguous()")
  end)
end)

describe("with_data", function()
  it("lends the pointer, after the device's work, even if the array is freed meanwhile", function()
    local a = gpu.zeros(70000, { dtype = "int32", memory = "host" }):add_(3)
    local last, count = a:with_data(function(pointer, n)
      a:free()
      gpu.zeros(70000, { dtype = "int32", memory = "host" }):totable()
      return pointer[n - 1], n
    end)
    assert.same({ 3, 70000 }, { last, count })
    raises(function() gpu.zeros(1):with_data(print) end, "cannot address device memory")
  end)
end)

describe("asarray and adapt", function()
  it("alias when they can and copy when they must", function()
    local buffer = ffi.new("float[2]", 1, 2)
    local wrapped, moved = gpu.asarray(buffer), gpu.asarray(buffer, { memory = "device" })
    local again, converted = gpu.asarray(wrapped:host()), gpu.asarray(wrapped, { dtype = "float64" })
    buffer[0] = 9
    assert.same({ 9, 9, 1, 1 }, { wrapped[1], again[1], moved[1], converted[1] })
    assert.same({ 5 }, gpu.asarray({ 5 }):totable())
  end)

  it("go through nested tables, either way", function()
    local buffer = ffi.new("int32_t[2]", 1, 2)
    local state = setmetatable({ name = "x", parts = { buffer, buffer } }, { __index = { kind = "state" } })
    state.parts.parent = state
    local arrays = gpu.adapt(state, "array")
    arrays.parts[1]:add_(1)
    assert.same({ "x", "state", 3 }, { arrays.name, arrays.kind, buffer[1] })
    assert.is_true(rawequal(arrays.parts[1], arrays.parts[2]) and arrays.parts.parent == arrays)
    local hosted = gpu.adapt({ arrays, gpu.full(1, 7) }, "host")
    hosted[1].parts[1][0] = 8
    assert.same({ 8, 7 }, { buffer[0], hosted[2][0] })
    raises(function() gpu.adapt(state, "device") end, 'expected "array" or "host"')
  end)
end)
