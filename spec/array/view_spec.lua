local gpu = require("perigee")
local support = require("spec.support")

local counting, raises = support.counting, support.raises

describe("indexing", function()
  it("counts from 1, and from the end with negatives", function()
    local m = counting({ 3, 4 })
    assert.same({ 7, 12, 9 }, { m[{ 2, 3 }], m[{ -1, -1 }], m[3LL][1] })
    assert.same({ 5, 6, 7, 8 }, m[2]:totable())
  end)

  it("takes inclusive ranges with any step", function()
    local m = counting({ 3, 4 })
    assert.same({ { 2, 3 }, { 6, 7 }, { 10, 11 } }, m[{ {}, { 2, -2 } }]:totable())
    assert.same({ 5, 7 }, m[{ 2, { 1, -1, 2 } }]:totable())
    assert.same({ 12, 8, 4 }, m[{ { -1, 1, -1 }, 4 }]:totable())
    assert.same({ 1, 4 }, m[{ { 2 } }].shape)
    assert.same({ 0, 4 }, m[{ { 1, 0 } }].shape)
    assert.same({ 0, 4 }, m[{ { 4, 3 } }][{ { 1, -1 } }].shape)
  end)

  it("assigns elements, values, tables and broadcast arrays, in every kind of memory", function()
    for _, memory in ipairs(support.MEMORY_KINDS) do
      local m = gpu.zeros({ 3, 3 }, { memory = memory })
      m[{ {}, 1 }] = 1
      m[2] = { 4, 5, 6 }
      m[{ { 1, 3, 2 }, { 2, 3 } }] = gpu.array({ 7, 8 }, { dtype = "int32" })
      m[{ 3, 3 }] = -1
      m[1][1] = gpu.array(2)
      assert.same({ { 2, 7, 8 }, { 4, 5, 6 }, { 1, 7, -1 } }, m:totable())
    end
  end)

  it("refuses an index that is out of range or is no index, and changes nothing", function()
    local m = counting({ 2, 3 }, "int32")
    raises(function() print(m[0]) end, "index: 0 is out of range for dimension 1, which has 2 elements")
    raises(function() print(m[{ 1, -4 }]) end, "-4 is out of range for dimension 2")
    raises(function() print(m[{ {}, { 2, 4 } }]) end, "the range {2, 4} is out of range")
    raises(function() print(m[{ { 0, 1 } }]) end, "the range {0, 1} is out of range")
    raises(function() print(m[{ { 1, 2, 0 } }]) end, "the step is 0")
    raises(function() print(m[1.5]) end, "whole number, got 1.5")
    raises(function() print(m[{ 1, 1, 1 }]) end, "3 indices for an array of 2 dimensions")
    raises(function() print(m[{ row = 1 }]) end, "expected a list of indices and ranges")
    raises(function() print(m.shaep) end, "did you mean 'shape'?")
    raises(function() m.shape = 1 end, "cannot set 'shape'")
    raises(function() m[{ 1, 1 }] = 0.5 end, "0.5 does not fit in int32")
    raises(function() m[1] = { 1, 2 } end, "cannot broadcast shape {2} to {3}")
    raises(function() m[1] = nil end, "nil does not fit")
    assert.same({ { 1, 2, 3 }, { 4, 5, 6 } }, m:totable())
  end)
end)

describe("views", function()
  it("all alias their array", function()
    local views = {
      reshape = function(a) return a:reshape({ -1, 2 })[{ 3, 2 }], a:reshape(6) end,
      permute = function(a) return a:permute({ 2, 1 })[{ 3, 2 }], a:permute({ -1, 1 }) end,
      t = function(a) return a:t()[{ 3, 2 }], a:t() end,
      transpose = function(a) return a:transpose(1, 2)[{ 3, 2 }], a:transpose() end,
      flip = function(a) return a:flip()[{ 1, 1 }], a:flip(2) end,
      squeeze = function(a) return a:unsqueeze(2):squeeze()[{ 2, 3 }], a:unsqueeze(-1):squeeze(3) end,
      view = function(a) return a:view("int32"):view("float32")[{ 2, 3 }], a:view("uint8") end,
    }
    for name, make in pairs(views) do
      local a = counting({ 2, 3 })
      local last, view = make(a)
      assert.equal(6, last, name)
      view:fill_(0)
      assert.same({ { 0, 0, 0 }, { 0, 0, 0 } }, a:totable(), name)
    end
  end)

  it("reshape a strided array where its strides allow, and otherwise suggest contiguous", function()
    local columns = counting({ 4, 6 })[{ {}, { 1, 4 } }]
    assert.same({ { 15, 16 }, { 21, 22 } }, columns:reshape({ 2, 2, 2, 2 })[{ 2, {}, 2 }]:totable())
    assert.same({ 1, 3, 5, 7, 9, 11 }, counting({ 2, 6 })[{ {}, { 1, -1, 2 } }]:reshape(-1):totable())
    raises(function() columns:reshape(-1) end, "call contiguous() first")
    raises(function() counting({ 2, 3 }):t():reshape({ 2, 3 }) end, "call contiguous() first")
    raises(function() columns:reshape({ 3, -1 }) end, "16 elements of shape {4, 4} do not make shape {3, -1}")
    raises(function() columns:reshape(2, 8) end, "one table")
    assert.equal(7, columns:contiguous():reshape(-1)[5])
  end)

  it("broadcast with expand, and refuse a write through it", function()
    local wide = counting({ 2, 1 }):expand({ 2, 2, 3 })
    assert.same({ { 1, 1, 1 }, { 2, 2, 2 } }, wide[2]:totable())
    raises(function() wide:fill_(0) end, "elements overlap")
    raises(function() wide:add_(1) end, "elements overlap")
    raises(function() wide[{ 1, 1, 1 }] = 0 end, "elements overlap")
    raises(function() wide:copy_from(gpu.zeros({ 2, 2, 3 })) end, "elements overlap")
    raises(function() wide:expand({ 2, 3, 3 }) end, "cannot broadcast")
  end)

  it("with a negative step slice, sum and copy out as NumPy's do", function()
    local reversed = counting({ 4 }):flip(1)
    assert.same({ 3, 2 }, reversed[{ { 2, 3 } }]:totable())
    assert.same({ 10, 7 }, { reversed:sum(), reversed[{ { 1, 2 } }]:sum() })
    assert.same({ 14, 13, 12, 11 }, (reversed + 10):totable())
  end)

  it("refuse a reinterpretation that would be misaligned or ragged", function()
    local bytes = gpu.zeros(9, { dtype = "uint8" })
    assert.same({ 2 }, bytes[{ { 1, 8 } }]:view("float32").shape)
    raises(function() bytes[{ { 2, 9 } }]:view("float32") end, "not be aligned")
    raises(function() bytes:view("float32") end, "not a whole number of float32")
    raises(function() counting({ 2, 2 }):t():view("uint8") end, "contiguous last dimension")
    raises(function() bytes:permute({ 2 }) end, "dimension 2 is out of range")
    raises(function() counting({ 2, 2 }):permute({ 1, 1 }) end, "each of the 2 dimensions once")
    raises(function() bytes:flip(1, 2) end, "flip: give several dimensions as one table")
    raises(function() bytes:squeeze(1, 2) end, "squeeze: give several dimensions as one table")
    raises(function() bytes:squeeze(1) end, "has 9 elements, not 1")
  end)

  it("outlive a freed handle, whose own use is an error", function()
    local a = counting({ 2, 2 })
    local row, pending = a[2], a + 1
    a:free()
    a:free()
    assert.same({ { 3, 4 }, { { 2, 3 }, { 4, 5 } } }, { row:totable(), pending:totable() })
    assert.equal("[freed array]", tostring(a))
    raises(function() print(a[1]) end, "has been freed")
    raises(function() print(a + 1) end, "has been freed")
    raises(function() print(a.shape) end, "has been freed")
    raises(function() row:copy_from(a) end, "has been freed")
  end)
end)

describe("a shape or a range", function()
  it("is checked for stray keys in a program that does not export LuaJIT's C API", function()
    local script = [[
      package.loadlib = nil
      local gpu = require("perigee")
      print(#gpu.empty({ 2, 3 })[{ {}, 1 }], (pcall(gpu.empty, { 2, 3, x = 1 })), (pcall(gpu.empty, { 2, x = 1 })))]]
    support.with_folder(function(folder)
      local command = support.command(support.write(folder .. "/script.lua", script))
      assert.equal("2\tfalse\tfalse\n", (support.shell(command)))
    end)
  end)
end)
