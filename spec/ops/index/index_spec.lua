local ffi = require("ffi")
local gpu = require("perigee")
local model = require("spec.ops.index.model")
local support = require("spec.support")

local counting, ints, raises = support.counting, model.ints, support.raises

local ATOMIC = { atomic = true }

describe("a[indices] and take", function()
  it("gather in every kind of memory, with negative indices from the end", function()
    local dice = model.dice(1)
    local picks = model.list(5003, function() return dice(1, 700) * (2 * dice(0, 1) - 1) end)
    local expected = model.list(#picks, function(i) return picks[i] % 701 end)
    for _, memory in ipairs(support.MEMORY_KINDS) do
      assert.same(expected, counting({ 700 }, "float32", memory)[ints(picks, memory)]:totable())
    end
  end)

  it("gather rows, whether or not they are full and aligned vectors", function()
    for _, view in ipairs({ counting({ 5, 32 }), counting({ 5, 33 }), counting({ 5, 32 })[{ {}, { 1, 30 } }] }) do
      local rows = view:totable()
      assert.same({ rows[4], rows[1], rows[5] }, view[ints({ 4, 1, -1 })]:totable())
      assert.same(rows[2], view:take(2, 1):totable())
    end
  end)

  it("put the shape of the indices in place of the dimension", function()
    local a = counting({ 2, 3 })
    assert.same({ { { 3, 1 }, { 2, 2 } }, { { 6, 4 }, { 5, 5 } } }, a:take({ { 3, 1 }, { 2, 2 } }, -1):totable())
  end)

  it("take row-major positions of the view without a dimension", function()
    assert.same({ 4, 6 }, counting({ 2, 3 }):t():take(gpu.array({ 2, 6 }, { dtype = "uint8" })):totable())
  end)

  it("fuse the indices", function()
    local a, picks, rows = counting({ 3, 4 }), ints({ 2, 1 }), nil
    assert.equal(1, support.growth("launches", function() rows = a[picks + 1]:eval() end))
    assert.same({ { 9, 10, 11, 12 }, { 5, 6, 7, 8 } }, rows:totable())
  end)

  it("work on one dimension of a list", function()
    local a = counting({ 2, 2, 3 })
    assert.same({ { 9, 7 }, { 12, 10 } }, a[{ 2, {}, ints({ 3, 1 }) }]:totable())
    a[{ 1, {}, model.bools({ true, false, true }) }] = 0
    assert.same({ { 0, 2, 0 }, { 0, 5, 0 } }, a[1]:totable())
    assert.same({ { 7, 8, 9 }, { 10, 11, 12 } }, a[{ ints({ 2 }), ints({ 1, 2 }) }]:totable())
    raises(function() local _ = a[{ {}, model.bools({ true }) }] end, "must have the shape {2}")
  end)

  it("move structs", function()
    local a = gpu.zeros(3, { dtype = ffi.typeof("struct { int16_t p, q, r; }") })
    a[ints({ 3 })] = { p = 1, q = 2, r = 3 }
    a[ints({ 2, 1 })] = a[ints({ 1, 3 })]
    assert.same({ 3, 0, 3 }, a:field("r"):totable())
  end)

  it("take empty indices and arrays", function()
    local a, none = gpu.zeros({ 0, 3 }), ints({})
    assert.same({ 0, 3 }, a[none].shape)
    assert.same({ 0, 2 }, a:take({ 1, 2 }, 2).shape)
    a[none] = 1
    a:index_add_(none, 1)
    raises(function() a:take({ 1 }, 1) end, "which has 0 elements")
  end)

  it("refuse indices that are not integers, and results of too many dimensions", function()
    local a = counting({ 2, 2 })
    raises(function() local _ = a[gpu.ones(1)] end, "indices must be integers, got float32")
    raises(function() a:take(a:gt(1)) end, "nonzero()")
    raises(function() a:take({ 1.5 }) end, "1.5")
    raises(function() a:take({ 1 }, 3) end, "dimension 3 is out of range")
    raises(function() local _ = a[ints(1):expand({ 1, 1, 1, 1, 1, 1, 1, 1 })] end, "more than 8 dimensions")
    raises(function() local _ = gpu.ones({})[ints({ 1 })] end, "no dimensions")
  end)
end)

describe("take_along", function()
  it("picks from each line, and broadcasts both ways", function()
    local a = counting({ 2, 4 })
    assert.same({ { 4, 1 }, { 6, 8 } }, a:take_along({ { 4, 1 }, { 2, -1 } }, 2):totable())
    assert.same({ { 5, 2, 3, 8 } }, a:take_along({ { 2, 1, 1, 2 } }, 1):totable())
    assert.same({ { 3 }, { 7 } }, a:take_along({ { 3 } }, 2):totable())
    assert.same({ { 2 }, { 4 } }, a[{ { 1, 1 } }]:take_along({ { 2 }, { 4 } }, 2):totable())
  end)

  it("refuses other shapes", function()
    raises(function() counting({ 2, 4 }):take_along({ 1 }, 2) end, "they must have as many")
    raises(function() counting({ 2, 4 }):take_along({ { 1 }, { 1 }, { 1 } }, 2) end, "do not broadcast in dimension 1")
  end)
end)

describe("a[indices] = values", function()
  it("lets the last of repeated indices win, in a small target and in a large one", function()
    for _, spacing in ipairs({ 1, 997 }) do
      local dice, expected = model.dice(2), model.list(100 * spacing, function() return 0 end)
      local picks = model.list(6001, function() return dice(1, 100) * spacing end)
      for i, pick in ipairs(picks) do expected[pick] = i end
      local a = gpu.zeros(#expected)
      a[ints(picks)] = counting({ #picks })
      assert.same(expected, a:totable())
    end
  end)

  it("writes whole rows from one index, also when two name a row in different ways", function()
    local a = gpu.zeros({ 3, 4 })
    a[ints({ 3, 1, -1 })] = counting({ 3, 4 })
    assert.same({ { 5, 6, 7, 8 }, { 0, 0, 0, 0 }, { 9, 10, 11, 12 } }, a:totable())
  end)

  it("takes numbers, tables and broadcast arrays, in one kernel where all indices get the same", function()
    local a, picks = gpu.zeros({ 3, 2 }), ints({ 0, 2 })
    assert.equal(1, support.growth("launches", function() a[picks + 1] = 7 end))
    a[ints({ 2 })] = { 1, 2 }
    assert.same({ { 7, 7 }, { 1, 2 }, { 7, 7 } }, a:totable())
    a[picks + 1] = ints({ { 4 }, { 5 } }) * 2
    assert.same({ { 8, 8 }, { 1, 2 }, { 10, 10 } }, a:totable())
    raises(function() a[picks + 1] = { 1, 2, 3 } end, "cannot broadcast shape {3} to {2, 2}")
  end)

  it("acts as if the values and the indices were read first", function()
    local count = 6000
    local a = ints(model.list(count, function(i) return count + 1 - i end))
    local earlier = a + 0
    a[a] = a
    assert.same(model.list(count, function(i) return i end), a:totable())
    assert.equal(count, earlier[1])
  end)
end)

describe("index_add_", function()
  it("adds every value of a repeated index, for each kind of atomic", function()
    local picks = ints(model.list(3000, function(i) return i % 3 == 0 and 2 or 3 end))
    local sums = { float32 = { 1000, 2000 }, float16 = { 1000, 2000 }, int64 = { 1000, 2000 }, uint8 = { 232, 208 } }
    for dtype, sum in pairs(sums) do
      assert.same({ 0, sum[1], sum[2], 0 }, gpu.zeros(4, { dtype = dtype }):index_add_(picks, 1, ATOMIC):totable())
    end
    local z = gpu.zeros(3, { dtype = "complex64" }):index_add_(picks, ffi.new("complex", 1, -1), 1, ATOMIC)
    assert.same({ 0, -1000, -2000 }, z:imag():totable())
  end)

  it("adds slices along any dimension", function()
    local a = gpu.ones({ 2, 2 })
    assert.equal(a, a:index_add_({ 2, 1, 2 }, counting({ 3, 2 })))
    assert.same({ { 4, 5 }, { 7, 9 } }, a:totable())
    assert.same({ { 4, 8 }, { 7, 16 } }, a:index_add_({ -1, 2 }, counting({ 2, 2 }), 2):totable())
  end)

  it("adds many rows into a few, whether the target is contiguous or not", function()
    local dice, expected = model.dice(3), { { 1, 1, 1 }, { 1, 1, 1 }, { 1, 1, 1 }, { 1, 1, 1 } }
    local picks = model.list(9001, function() return dice(1, 3) end)
    local rows = model.list(#picks, function() return { dice(-9, 9), dice(0, 9), 1 } end)
    for i, pick in ipairs(picks) do
      for j = 1, 3 do expected[pick][j] = expected[pick][j] + rows[i][j] end
    end
    for _, target in ipairs({ gpu.ones({ 5, 3 })[{ { 2, 5 } }], gpu.ones({ 3, 4 }):t() }) do
      assert.same(expected, target:index_add_(ints(picks), gpu.array(rows), ATOMIC):totable())
      assert.same(expected, target:fill_(1):index_add_(ints(picks), gpu.array(rows)):totable())
    end
  end)

  it("refuses sums that the array cannot hold", function()
    raises(function() ints({ 1 }):index_add_({ 1 }, gpu.ones(1)) end, "the sums are float64")
  end)

  it("refuses unknown options", function()
    raises(function() gpu.ones(1):index_add_({ 1 }, 1, { atomics = true }) end, "did you mean 'atomic'")
  end)
end)

describe("a bad index", function()
  -- Some set-ups wait within the call, so the wait goes inside the same function.
  local function reported(operation, index, fn)
    raises(fn, ("in %s, index %s is out of range for 4 elements"):format(operation, index))
    gpu.sync()
  end

  it("is an error by the next wait that names it, touches nothing, and leaves the device usable", function()
    local whole = counting({ 12 })
    local a = whole[{ { 5, 8 } }]
    for _, bad in ipairs({ 0, 5, -5, 2 ^ 40, -2 ^ 63 }) do
      local picks, shown = ints({ bad, bad }), ("%.0f"):format(bad)
      reported("a[indices]", shown, function() a[picks]:totable() end)
      reported("take", shown, function()
        a:take(picks)
        gpu.sync()
      end)
      reported("take_along", shown, function() a:take_along(picks, 1):sum() end)
      reported("index_add_", shown, function() local _ = a:index_add_(picks, 1)[1] end)
      reported("a[indices] = values", shown, function()
        a[picks] = { 7, 8 }
        gpu.event():sync()
      end)
    end
    reported("index_add_", "5", function() a:index_add_(gpu.full(3000, 5, { dtype = "int64" }), 1):sum() end)
    assert.same(counting({ 12 }):totable(), whole:totable())
  end)

  it("is not mistaken for a negative one when it is a large uint64", function()
    local picks = gpu.array({ -1ULL }, { dtype = "uint64" })
    reported("take", "18446744073709551615", function() counting({ 4 }):take(picks):totable() end)
  end)

  it("is reported once, as the first of its consequences, however many there are", function()
    local order, picks = ints({ 4, 3, 2, 1 }), gpu.full(300000, 9, { dtype = "int64" })
    reported("take", "9", function() order[order:take(picks)]:totable() end)
  end)

  it("outlasts the waits that only make room, and shows in a read that need not wait", function()
    local other = counting({ 2 }, "float32", "host")
    reported("take", "6", function()
      counting({ 4 }):take({ 6 })
      gpu.reclaim()
      local _ = other[1]
    end)
  end)

  it("is reported by a stream's sync and by work on a wrapped buffer", function()
    local stream, a, picks = gpu.stream(), counting({ 4 }), ints({ 6 })
    reported("take", "6", function()
      gpu.with_stream(stream, function() a:take(picks) end)
      stream:sync()
    end)
    reported("take", "6", function() gpu.wrap(ffi.new("float[4]")):take(picks) end)
  end)

  it("is reported for each replay of a graph that meets one", function()
    local a, picks, out = counting({ 4 }), ints({ 2, 3 }), gpu.zeros(2)
    local step = gpu.graph(function() out:copy_from(a[picks]) end)
    for _, bad in ipairs({ 5, 0 }) do
      picks[1] = bad
      reported("a[indices]", tostring(bad), function()
        step()
        gpu.sync()
      end)
      picks[1] = 4
      step()
      assert.same({ 4, 3 }, out:totable())
    end
  end)

  it("is left for the thread that queued it", function()
    local output = support.run([[
      ffi.cdef("int pthread_create(size_t *, void *, void *, void *); int pthread_join(size_t, int32_t *);")
      local thread, result = ffi.new("size_t[1]"), ffi.new("int32_t[2]", -1)
      gpu.ones(4):take({ 5 })
      assert(ffi.C.pthread_create(thread, nil, require("perigee.clib").peri_sync, nil) == 0)
      ffi.C.pthread_join(thread[0], result)
      print(result[0], pcall(gpu.sync))]], { PERIGEE_DEBUG = false })
    assert.matches("^0\tfalse\t.*index 5 is out of range", output)
  end)

  it("is raised at the latest by a reset, and a later one is reported as usual", function()
    local output = support.run([[
      local function slip(index) return gpu.ones(4):take({ index }) end
      print(pcall(function() slip(5) end))
      print(pcall(gpu.reset_device))
      gpu.sync()
      print(pcall(function() slip(6):totable() end))]])
    assert.matches("index 5 is out of range.*index 6 is out of range", output)
  end)
end)
