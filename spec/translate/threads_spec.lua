-- gpu.thread: shared memory, atomics, warps, random numbers and vecs, in a kernel and under LuaJIT.

local gpu = require("perigee")
local support = require("spec.support")
local translated = require("spec.translate.support")

local thread, vec = gpu.thread, gpu.thread.vec
local both, counting, refuses = translated.both, support.counting, translated.refuses

describe("a shared array", function()
  it("starts as zeros, so a block that is not full sums rightly", function()
    local size = 64
    local function sum(out, x)
      local t, partial = thread.in_block(), thread.shared(size)
      partial[t] = x[thread.index()]
      local half = size / 2
      while half >= 1 do
        thread.barrier()
        if t <= half then partial[t] = partial[t] + partial[t + half] end
        half = half / 2
      end
      if t == 1 then out[thread.block()] = partial[1] end
    end
    assert.same({ 2080, 2970 }, both(sum, { over = 100, block = 64 }, 2, nil, counting({ 100 })))
    size = 128
    assert.same({ 5050 }, both(sum, { over = 100, block = 128 }, 1, nil, counting({ 100 })))
  end)

  it("has any shape and dtype, which arguments and extents may give", function()
    both(function(out, x, halo)
      local i, j = thread.in_block()
      local tile, flags = thread.shared({ #x + 2 * halo, x:size(2) }, "int16"), thread.shared(2, "bool")
      tile[i + halo][j], flags[1] = x[i][j], true
      thread.barrier()
      out[j][i] = tile[i][j] + #tile + (flags[1] and not flags[2] and 100 or 0)
    end, { grid = { 1, 1 }, block = { 3, 5 } }, { 5, 3 }, nil, counting({ 3, 5 }), 1)
  end)

  it("is refused if its size varies or is too large, and is checked", function()
    refuses(function(a) thread.shared(a[1]) end, "known before the launch")
    refuses(function() thread.shared(thread.block_size()) end, "known before the launch")
    refuses(function() thread.shared({ 128, 128 }) end, "65536 bytes, of at most 49152")
    refuses(function(a) for _ = 1, #a do thread.shared(4) end end, "in a loop")
    translated.fails(function() thread.shared(3)[thread.index()] = 1 end, "index 4 is out of range", 0)
  end)
end)

describe("an atomic", function()
  it("works on each dtype of 32 and 64 bits", function()
    for _, dtype in ipairs({ "int32", "uint32", "int64", "float32", "float64" }) do
      assert.same({ 5050, 0, 100, 7, 9, 1, 1 }, both(function(out)
        local i = thread.index()
        thread.atomic_add(out, 1, i)
        thread.atomic_min(out, 2, i)
        thread.atomic_max(out, { 3 }, i)
        if thread.atomic_exchange(out, 4, 7) == 0 then thread.atomic_add(out, 6, 1) end
        if thread.atomic_cas(out, 5, 0, 9) == 0 then thread.atomic_add(out, 7, 1) end
      end, 100, 7, { dtype = dtype }))
    end
    refuses(function(_, bytes) thread.atomic_add(bytes, 1, 1) end, "32 or 64 bits", 0,
      gpu.zeros(1, { dtype = "uint8" }))
  end)
end)

describe("a warp", function()
  it("shuffles and votes", function()
    local got = both(function(out)
      local i = thread.index()
      local sum = i * 0.5
      for power = 4, 0, -1 do sum = sum + thread.shuffle_down(sum, 2 ^ power) end
      out[i] = {
        thread.shuffle(sum, 1), thread.shuffle_up(i, 2), thread.shuffle_xor(i, 5), thread.ballot(i % 16 == 3) % 2 ^ 20,
        thread.any(i == 40) and 1 or 0, thread.all(i < 40) and 1 or 0,
      }
    end, 64, { 64, 6 })
    assert.same({ 776, 33, 38, 2 ^ 2 + 2 ^ 18, 1, 0 }, got[33])
  end)

  it("gives nil for a lane that has no thread", function()
    for _, checks in ipairs({ true, false }) do
      assert.same({ 3, 4, 5, 0, 0 }, both(function(out)
        out[thread.index()] = thread.shuffle_down(thread.index(), 2) or 0
      end, { over = 5, block = 32 }, 5, { check_bounds = checks }))
    end
    translated.fails(function(a) a[1] = 1 + thread.shuffle_down(a[2], 1) end, "add `or 0`", 0, gpu.zeros(2))
  end)

  it("that would hang is an error under LuaJIT", function()
    local kernel = gpu.kernel(function() if thread.index() == 1 then thread.barrier() else thread.any(true) end end)
    support.raises(function() kernel:launch({ over = 2, interpret = true }) end, "would hang")
  end)
end)

describe("a kernel's random numbers", function()
  local function draw(out)
    out[thread.index()] = { thread.random(), thread.random(6), thread.random(-2 ^ 20, 2 ^ 20), thread.normal() }
  end

  it("are the same under LuaJIT, and for any block", function()
    local first = both(draw, 40, { 40, 4 }, { rtol = 1e-4 })
    assert.same(first, both(draw, { over = 40, block = 8 }, { 40, 4 }, { rtol = 1e-4 }))
  end)

  it("have the right distributions, and are new at each launch", function()
    local kernel, out, again, generator = gpu.kernel(draw), gpu.zeros({ 20000, 4 }), gpu.zeros({ 20000, 4 }),
      gpu.generator(3)
    kernel:launch({ over = #out, generator = generator }, out)
    kernel:launch({ over = #out, generator = generator }, again)
    local columns = out:t()
    assert.near(0.5, columns[1]:mean(), 0.01)
    assert.same({ 1, 6 }, { columns[2]:min(), columns[2]:max() })
    assert.near(1, columns[4]:std(), 0.02)
    assert.is_true(columns[1]:eq(again:t()[1]):sum() < 3)
    kernel:launch({ over = #out, generator = generator:seed(3) }, again)
    assert.is_true(out:equal(again))
  end)
end)

describe("a vec", function()
  it("has arithmetic, dot, cross, length and normalize", function()
    local light = vec(0, 3, 4)
    local got = both(function(out, rows)
      local a = vec(rows[thread.index()], 3)
      local b = -(2 * a - light) / 2 + a * a
      for _ = 1, thread.index() do b = b + 1 end
      b.z = b.z + vec({ 1, 2 }):dot(vec(3, 4)) + thread.length(vec(1, 1, 1, 1))
      local i = thread.index()
      out[i][1], out[i][2], out[i][3] = b, a:cross(light), light:normalize() * (a == vec(1, 2, 3) and 1 or 2)
    end, 2, { 2, 3, 3 }, { rtol = 1e-6 }, counting({ 2, 3 }))
    assert.same({ { 1, 4.5, 22 }, { -1, -4, 3 } }, { got[1][1], got[1][2] })
  end)

  it("is refused with another size, at the user's line", function()
    refuses(function(a) a[1] = (vec(1, 2) + vec(1, 2, 3)).x end, "different sizes")
    refuses(function(a) a[1] = vec(a).x end, "vec(row, 3)")
    support.raises(function() local _ = vec(1, 2):cross(vec(1, 2)) end, "three components")
  end)
end)
