-- Launching kernels that are written in Lua: their threads, their arrays, and what they read from the host.

local ffi = require("ffi")
local gpu = require("perigee")
local support = require("spec.support")
local translated = require("spec.translate.support")

local thread = gpu.thread
local both, count_builds, counting, raises = translated.both, translated.count_builds, support.counting, support.raises

describe("a Lua kernel's threads", function()
  local count = gpu.kernel(function(out) thread.atomic_add(out, { thread.index() }, 1) end)

  it("are exactly one for each index of a number, a shape or an array", function()
    for _, shape in ipairs({ { 1 }, { 1000 }, { 33, 70 }, { 3, 5, 41 }, { 70, 1, 2 }, { 2, 3, 2, 37 },
      { 2 ^ 20 + 3, 32 } }) do
      local out = gpu.zeros(shape, { dtype = "int32" })
      if support.on_gpu or shape[1] < 2 ^ 20 then
        count:launch({ over = out }, out)
        count:launch({ threads = #shape == 1 and shape[1] or shape }, out)
        assert.is_true(out:eq(2):all())
      end
    end
    local out = gpu.zeros({ 70000, 2 }, { dtype = "int32" })
    count:launch({ over = out, block = { 1, 2 } }, out) -- That is too many blocks for CUDA's second axis.
    count:launch({ over = { 0, 2 } }, out)
    assert.is_true(out:eq(1):all())
  end)

  it("know their places in a grid, with the last dimension fastest", function()
    local places = both(function(out)
      local i, j = thread.index()
      local _, column = thread.in_block()
      out[i][j] = { thread.block(), column, select(2, thread.block_size()), thread.grid_size(), thread.lane() }
    end, { grid = { 3, 2 }, block = { 2, 4 } }, { 6, 8, 5 })
    assert.same({ 2, 3, 4, 3, 7 }, places[4][7])
  end)

  it("count past 2^31 #gpu", function()
    local out = gpu.zeros(3, { dtype = "int64" })
    gpu.kernel(function()
      local i = thread.index()
      if i > 2 ^ 32 then out[i - 2 ^ 32] = i end
    end):launch({ over = 2 ^ 32 + 3 })
    assert.same({ 2 ^ 32 + 1, 2 ^ 32 + 2, 2 ^ 32 + 3 }, out:totable())
    local large = gpu.zeros(2 ^ 31 + 5, { dtype = "uint8" })
    gpu.kernel(function() large[thread.index()] = thread.index() % 251 end):launch({ over = large })
    assert.same({ 2 ^ 24 % 251, (2 ^ 31 + 5) % 251 }, { large[2 ^ 24], large[-1] })
    large:free()
  end)

  it("are refused if the configuration is bad", function()
    local out = gpu.zeros(4, { dtype = "int32" })
    raises(function() count:launch(out) end, "{ over = n }")
    raises(function() count:launch({ over = 4, grid = 1 }, out) end, "either 'over', or 'grid' with 'block'")
    raises(function() count:launch({ ovre = 4 }, out) end, "did you mean 'over'")
    raises(function() count:launch({ over = 2.5 }, out) end, "whole numbers", "2.5")
    raises(function() count:launch({ over = { 2, 2 }, block = 4 }, out) end, "as many sizes")
    raises(function() count:launch({ over = 4, block = 2048 }, out) end, "at most 1024")
    raises(function() count:launch({ over = 2 ^ 50 }, out) end, "blocks")
    raises(function() count:launch({ over = 4, shared = 8 }, out) end, "gpu.thread.shared")
    raises(function() count:launch({ over = 4 }, out, 1) end, "expected 1 argument")
    raises(function() count.launch({ over = 4 }, out) end, "colon")
    raises(function() gpu.kernel("__global__ void f() {}"):launch({ over = 4 }) end, "'over' is for kernels in Lua")
    raises(function() gpu.kernel(print) end, "written in Lua")
    raises(function() gpu.kernel(function() end, { float = "float16" }) end, '"float32" or "float64"')
    raises(function() thread.index() end, "interpret = true")
  end)
end)

describe("an array in a Lua kernel", function()
  it("is indexed as on the host, whatever its strides", function()
    local function pick(out, a, single)
      local i = thread.index()
      local row = a[i]
      out[i] = { row[1], a[{ i, 2 }], a[-i][-1], #a, a:size(2), row:numel(), a.shape[2], single[{}] + single:item() }
    end
    local a, single = counting({ 3, 2 }), gpu.array(4)
    assert.same({ 3, 4, 4, 3, 2, 2, 2, 8 }, both(pick, 3, { 3, 8 }, nil, a, single)[2])
    both(pick, 2, { 2, 8 }, nil, a:t():flip(2), single)
    both(pick, 3, { 3, 8 }, { check_bounds = false }, a[1]:expand({ 3, 2 }), single)
  end)

  it("may have any real dtype, and copies 64-bit integers whole", function()
    local copy = gpu.kernel(function(to, from) to[thread.index()] = from[thread.index()] end)
    for _, dtype in ipairs({ "bool", "uint8", "int16", "uint32", "float16", "bfloat16", "float64" }) do
      local from = gpu.array({ 1, 0, 1 }):astype(dtype)
      local to = from:zeros_like()
      copy:launch({ over = 3 }, to, from)
      assert.same(from:totable(), to:totable())
    end
    local long, to = gpu.array({ 2LL ^ 62 + 1 }, { dtype = "int64" }), gpu.zeros(1, { dtype = "int64" })
    copy:launch({ over = 1 }, to, long)
    assert.equal(2LL ^ 62 + 1, to[1])
    translated.fails(function(a) a[1] = a[1] + 1 end, "past 2^53", 0, long)
  end)

  it("counts as written only if the kernel writes it", function()
    local copy = gpu.kernel(function(to, from) to[thread.index()] = from[thread.index()] end)
    local a, stream = counting({ 4 }), gpu.stream()
    local selected, pending = a[a:gt(0)], a * 2
    copy:launch({ over = 4, stream = stream }, a, selected:flip(1))
    assert.same({ { 4, 3, 2, 1 }, { 2, 4, 6, 8 } }, { a:totable(), pending:totable() })
    raises(function() copy:launch({ over = 4 }, selected, a) end, "kernel: to: ")
    a:free()
    raises(function() copy:launch({ over = 4 }, a, selected) end, "'to' has been freed")
  end)

  it("has a bad index or value reported at its line, and not followed", function()
    local whole = gpu.zeros(8)
    translated.fails(function(a)
      a[thread.index() + 1] = 1
    end, "index 5 is out of range for dimension 1 of 'a', which has 4 elements", 1, whole[{ { 1, 4 } }])
    assert.same({ 0, 1, 1, 1, 0, 0, 0, 0 }, whole:totable())
    translated.fails(function(a) a[thread.index() - 1] = 1 end, "index 0 ", 0, whole)
    translated.fails(function(a) a[thread.index() / 2 + 1] = 1 end, ".5 is out of range", 0, whole)
    translated.fails(function(a) a[math.floor(a[8] / 0) + 1] = 1 end, "index nan ", 0, whole)
    translated.fails(function(a) a[2 ^ 32 + thread.index()] = 1 end, "index 42949672", 0, whole)
    translated.fails(function(a) a[1] = 1 end, "has 0 elements", 0, gpu.zeros(0))
    local bytes = gpu.zeros(4, { dtype = "uint8" })
    translated.fails(function(a) a[thread.index()] = 64 * thread.index() end, "256 does not fit in uint8", 0, bytes)
    translated.fails(function(a, x) a[1] = x end, "0.5 does not fit in uint8", 0, bytes, 0.5)
    assert.same({ 64, 128, 192, 0 }, bytes:totable())
  end)
end)

describe("what a Lua kernel reads from the host", function()
  it("may be nested tables, with inherited and unread fields, and FFI structs", function()
    local defaults = { __index = { scale = 2, name = "run" } }
    local p = setmetatable({ inner = { on = true, list = { 10, 20, 30 } }, file = io.stdout }, defaults)
    local s = ffi.new("struct { int n; struct { double y; } part; float f[2]; unsigned bits : 3; }", 3, { 0.5 },
      { 7, 8 }, 5)
    assert.same({ 20, 3.5, 13, 1 }, both(function(out, given, struct, absent)
      local i = thread.index()
      out[i] = { given.inner.on and given.inner.list[i] * given.scale or 0, struct.n + struct.part.y,
        struct.f[i] + struct.bits,
        (given.missing or absent) and 0 or 1 }
    end, 1, { 1, 4 }, nil, p, s)[1])
  end)

  it("is read again at each launch, without a new build", function()
    local gain, settings, target, other = 2, { shift = 1 }, gpu.zeros(2), gpu.zeros(2)
    local function scaled(x) return gain * x + settings.shift end
    local fn = function(scale) target[thread.index()] = scaled(scale) + EXTRA end -- luacheck: ignore 113
    local kernel = gpu.kernel(setfenv(fn, { EXTRA = 100 }))
    kernel:launch({ over = 2 }, 3)
    assert.same({ 107, 107 }, target:totable())
    gain, settings, target, getfenv(fn).EXTRA = 0.5, { shift = -1 }, other, 200
    assert.equal(0, count_builds(function()
      kernel:launch({ over = 2 }, 2.5)
      assert.equal(200.25, other[1])
      setfenv(fn, { EXTRA = 300 })
      kernel:launch({ over = 2 }, 2)
      assert.equal(300, other[1])
    end))
  end)

  it("builds it again for another function, dtype or shape of a table, but not for a new closure", function()
    local out = gpu.zeros(1)
    local kernel = gpu.kernel(function(a, f, list) a[1] = f(list[#list]) end)
    local function adder(k) return function(x) return x + k end end
    local function builds_for(...) return count_builds(function(...) kernel:launch({ over = 1 }, ...) end, ...) end
    assert.same({ 1, 3 }, { builds_for(out, adder(1), { 2 }), out[1] })
    assert.same({ 0, 9 }, { builds_for(out, adder(4), { 5 }), out[1] })
    assert.same({ 1, 10 }, { builds_for(out, adder(4), { 5, 6 }), out[1] })
    assert.same({ 1, 3 }, { builds_for(out, math.sqrt, { 9 }), out[1] })
    assert.equal(1, builds_for(gpu.zeros(1, { dtype = "float64" }), math.sqrt, { 9 }))
    assert.equal(0, builds_for(out, adder(1), { 2 }))
  end)

  it("gives the right value when an integer argument stops being a small whole number", function()
    local function sum_to(out, last, divisor)
      for k = 1, math.min(last, 10) do out[1] = out[1] + k end
      out[2] = out[1] % divisor
      for _ = 1, divisor, 2 ^ 40 do out[3] = 1 end
    end
    assert.same({ 6, 2, 1 }, both(sum_to, 1, 3, nil, 3, 4))
    assert.same({ 3, 0.5, 1 }, both(sum_to, 1, 3, nil, 2.5, 2.5))
    assert.same({ 55, 55, 1 }, both(sum_to, 1, 3, nil, math.huge, 2 ^ 40))
  end)

  it("is not kept alive by the kernel's builds", function()
    local function use_once()
      local state = { a = gpu.zeros(1000) }
      state.kernel = gpu.kernel(function(b) state.a[1] = b[1] end)
      state.kernel:launch({ over = 1 }, gpu.ones(1000))
    end
    support.settle()
    assert.equal(0, support.growth("live_bytes", function()
      use_once()
      support.settle()
    end))
  end)
end)

describe("a Lua kernel", function()
  it("shows its CUDA, and is profiled under its name", function()
    local out = gpu.zeros({ 2, 2 })
    local kernel = gpu.kernel(function(a, gain)
      local i, j = thread.index()
      a[i][j] = a[i][j] * gain
    end, { name = "amplify" })
    assert.matches("__global__ void lua_kernel.*launch_spec%.lua:%d+", kernel:source(out, 2))
    assert.equal(kernel:source(out, 2), kernel:source({ over = out }, out, 0.5))
    assert.is_nil(kernel:source(out, 2):find("f64 a%d"))
    gpu.profile(function() kernel:launch({ over = out }, out, 2) end, { report = function(rows) out = rows end })
    assert.equal("amplify", out[#out].name)
  end)

  it("needs no source: it works from stripped code and at the REPL", function()
    local stripped = load(string.dump(load("local t = ... return function(a) a[t.index()] = math.abs(-7) end"), true))
    assert.same({ 7, 7 }, both(stripped(thread), 2, 2))
    local path = support.write(os.tmpname(), [[
      local n = 3
      function twice(x) for _ = 1, 2 do x = x + n end return x end
      k = gpu.kernel(function(a) a[gpu.thread.index()] = twice(1) end)
      a = gpu.zeros(2) k:launch({ over = 2 }, a) n = 5 k:launch({ over = 1 }, a)
      a[1], a[2] ]])
    assert.equal("11\t7\n", (support.shell("timeout 300 bin/perigee < " .. support.quote(path))))
    os.remove(path)
  end)

  it("is refused by a LuaJIT whose bytecode is not understood", function()
    local output = support.run([[
      require("perigee.bytecode.opcodes").names[34] = "SUBVV"
      require("perigee.bytecode.opcodes").names[22] = "SUBVN"
      print(pcall(gpu.kernel, function(a) a[1] = a[1] + 1 end))
      print(pcall(gpu.elementwise, function(x) return x + 1 end))]])
    assert.matches("^false[^\n]*bytecode of LuaJIT[^\n]*not understood[^\n]*\nfalse[^\n]*not understood", output)
  end)

  it("prints as Lua does", function()
    assert.equal('1\t0.5\ttrue\tnil\t%d "q"\\\tvec(1, 2)\tnan\n', (support.run([[
      gpu.kernel(function(a, text)
        print(gpu.thread.index(), a[1], a[1] > 0, a[1] > 1 and 3 or nil, text, gpu.thread.vec(1, 2), (a[1] - 0.5) / 0)
      end):launch({ over = 1 }, gpu.array({ 0.5 }), '%d "q"\\')
      gpu.sync()]])))
  end)

  it("is launched rightly when a finalizer launches it too", function()
    local kernel = gpu.kernel(function(a, p) thread.atomic_add(a, 1, p.by) end)
    local ours, theirs, calls = gpu.zeros(1), gpu.zeros(1), 0
    local function finalizer()
      calls = calls + 1
      kernel:launch({ over = 3 }, theirs, { by = 2 })
    end
    jit.off()
    for _ = 1, 3000 do
      getmetatable(newproxy(true)).__gc = finalizer
      kernel:launch({ over = 2 }, ours, { by = 1 })
    end
    jit.on()
    collectgarbage()
    assert.same({ 6000, 6 * calls }, { ours[1], theirs[1] })
  end)
end)

describe("an index that a test has compared with an extent", function()
  it("is checked only as far as the test leaves it in doubt", function()
    local u = gpu.ones(4)
    local function checks(fn) return select(2, gpu.kernel(fn):source(u):gsub("goto failure", "")) end
    assert.equal(0, checks(function(a)
      local i = thread.index()
      if i > 1 and i <= #a - 1 then a[i] = a[i - 1] + a[i + 1] + a[#a] end
    end))
    for _, fn in ipairs({
      function(a) local i = thread.index() if i <= #a then a[i + 1] = 0 end end,
      function(a) local i = thread.index() if i - 1 < #a then a[i + 1] = 0 end end,
      function(a) local i = thread.index() if i < #a + 2 then a[i + 1] = 0 end end,
      function(a) local i = thread.index() if i < #a or i == 4 then a[i + 1] = 0 end end,
      function(a) local i = thread.index() if i < #a then for _ = 1, 2 do i = i + 1 a[i] = 0 end end end,
      function(a, b) local i = thread.index() if i < #b then a[i + 1] = 0 end end,
    }) do
      translated.fails(fn, "index 5 is out of range", 0, unpack({ u, gpu.zeros(9) }, 1, debug.getinfo(fn, "u").nparams))
    end
  end)
end)
