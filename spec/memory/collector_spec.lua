local ffi = require("ffi")
local gpu = require("perigee")
local slow = require("spec.support.slow")
local support = require("spec.support")

local raises = support.raises
local MIB = 2 ^ 20

local function is_freed(array) return not pcall(array.numel, array) end

local function limited(limit, code)
  local output, status = support.run(code, { PERIGEE_MEMORY_LIMIT = limit })
  assert.equal(0, status, output)
  return output
end

describe("the collector", function()
  for _, memory in ipairs(support.MEMORY_KINDS) do
    it(("keeps up with 2,000 temporaries of 40 MB in %s memory under a limit"):format(memory), function()
      local limit = memory == "unified" and support.on_gpu and 256 or 512
      local peak = limited(limit .. "M", ([[
        for i = 1, 2000 do
          local a = gpu.empty(1e7, { memory = %q })
          if i %% 100 == 0 then a:fill_(i) else a[-1] = i end
          assert(a[-1] == i)
        end
        print(gpu.stats().peak_bytes)]]):format(memory))
      assert.is_true(tonumber(peak) <= limit * MIB)
    end)
  end

  it("is paced by the bytes in arrays where there is no limit", function()
    local peak = limited(false, [[
      collectgarbage("stop")
      for _ = 1, 10 do gpu.empty(1e7) end
      print(gpu.stats().peak_bytes)]])
    assert.is_true(tonumber(peak) < 10 * 4e7, peak)
  end)

  it("stays stopped once the program has stopped it", function()
    assert.equal("false\n", limited("64M", [[
      collectgarbage("stop")
      for _ = 1, 10 do gpu.empty(1e7) end
      gpu.sync()
      gpu.reclaim()
      print(collectgarbage("isrunning"))]]))
  end)

  it("is paced by the bytes in wraps", function()
    assert.is_true(tonumber(limited(false, [[
      collectgarbage("stop")
      ffi.cdef("void *calloc(size_t, size_t); void free(void *);")
      local alive, most = 0, 0
      for _ = 1, 60 do
        local owner = ffi.gc(ffi.C.calloc(1, 2 ^ 24), function(pointer) alive = alive - 1; ffi.C.free(pointer) end)
        gpu.wrap(owner, { owner = owner, dtype = "uint8", shape = 2 ^ 24 })
        alive = alive + 1
        most = math.max(most, alive)
      end
      print(most)]])) < 60)
  end)

  it("runs while sync would wait, when it is due", function()
    assert.equal("0\n", (support.run([[
      local function litter() gpu.empty(2 ^ 23, { memory = "host" }) end
      require("spec.support.slow").hold(gpu.stream(), 1e9)
      litter()
      gpu.sync()
      print(math.floor(gpu.stats().live_bytes / 2 ^ 20))]])))
  end)

  it("steps through a whole cycle while sync would wait after a large result, before it is due", function()
    assert.equal("0\n", (support.run([[
      local function litter() gpu.empty(2 ^ 20, { memory = "host" }) end
      require("spec.support.slow").hold(gpu.stream(), 1e9)
      collectgarbage()
      litter()
      gpu.sync()
      print(math.floor(gpu.stats().live_bytes / 2 ^ 20))]])))
  end)

  it("finds room in garbage, in other sizes and kinds, and behind queued work, before it gives up", function()
    assert.equal("done\n", limited("32M", [[
      local slow = require("spec.support.slow")
      local function bytes(mib, memory) return gpu.empty(mib * 2 ^ 20, { dtype = "uint8", memory = memory }) end
      for _, case in ipairs({ { 20 }, { 20 }, { 26 }, { 20, "host" }, { 20, "unified" } }) do bytes(unpack(case)) end
      local function own_through_a_wrap()
        local owner = gpu.empty(5 * 2 ^ 20)
        slow.fill(gpu.stream(), gpu.unsafe_wrap(owner:unsafe_ptr(), { shape = 4, async = true }), 1)
        local holder = newproxy(true)
        getmetatable(holder).array = owner
        slow.fill(gpu.stream(), gpu.wrap(owner:unsafe_ptr(), { owner = holder, shape = 4, async = true }), 1)
      end
      own_through_a_wrap()
      bytes(30)
      print("done")]]))
  end)

  it("raises with the sizes when nothing can be freed, and works on", function()
    local output = limited("32M", [[
      local kept = gpu.zeros(5 * 2 ^ 20):eval()
      print(select(2, pcall(gpu.empty, 4 * 2 ^ 20)))
      print(select(2, pcall(gpu.eval, kept + 1)))
      print(gpu.stats().live_bytes / 2 ^ 20, kept[1], gpu.full(3, 2)[3])]])
    assert.matches("out of memory on .* 16.00 MiB of device memory, with 20.00 MiB in arrays and 32.00 MiB", output)
    assert.matches("PERIGEE_MEMORY_LIMIT.*\n[^\n]*eval: out of memory.*\n20\t0\t2\n$", output)
  end)

  it("refuses unified memory beyond what is free without asking the driver for it", function()
    raises(function() gpu.empty(2 ^ 55, { memory = "unified" }) end, "out of memory", "unified memory may not exceed")
    assert.equal(1, gpu.ones(1, { memory = "unified" })[1])
  end)
end)

describe("PERIGEE_MEMORY_LIMIT", function()
  it("takes bytes or a unit, and lets small arrays fill it", function()
    for _, limit in ipairs({ "524288", "512k", "0.5MiB" }) do
      assert.equal("8\n", limited(limit, [[
        local arrays = {}
        while pcall(function() arrays[#arrays + 1] = gpu.empty(2 ^ 14) end) do end
        print(#arrays)]]))
    end
  end)

  it("is refused if it is no size", function()
    for _, bad in ipairs({ "lots", "0", "-1G", "12X", "nan", "1e30" }) do
      local output = limited(bad, "print(pcall(gpu.zeros, 1))")
      assert.matches("PERIGEE_MEMORY_LIMIT must be a size such as 512M or 2G, got '" .. bad, output, 1, true)
    end
  end)
end)

describe("stats and reclaim", function()
  it("count live, peak and reserved bytes, and give the spare ones back", function()
    gpu.reclaim()
    local before = gpu.stats()
    local a = gpu.empty(2 * MIB)
    local view, during = a[{ { 1, 2 } }], gpu.stats()
    assert.equal(8 * MIB, during.live_bytes - before.live_bytes)
    assert.equal(8 * MIB, during.reserved_bytes - before.reserved_bytes)
    assert.is_true(during.peak_bytes >= during.live_bytes)
    assert.equal(0, support.growth("live_bytes", function() a:free() end))
    view:free()
    assert.same({ before.live_bytes, during.reserved_bytes }, { gpu.stats().live_bytes, gpu.stats().reserved_bytes })
    gpu.reclaim()
    assert.same({ before.reserved_bytes, during.peak_bytes }, { gpu.stats().reserved_bytes, gpu.stats().peak_bytes })
  end)

  it("count launches and copied bytes", function()
    local a = gpu.zeros(100)
    assert.equal(1, support.growth("launches", function() slow.fill(nil, a, 1, 0) end))
    assert.equal(400, support.growth("copied_bytes", function() a:to("host") end))
  end)
end)

describe("a scope", function()
  it("frees at once what it made, but for its results and what is kept", function()
    support.settle()
    local outside, made = gpu.ones(10), {}
    local results
    assert.equal(4 * 40, support.growth("live_bytes", function()
      results = { gpu.scope(function(count)
        for i = 1, 6 do made[i] = gpu.full(count, i):eval() end
        made[4]:keep()
        local nested = { deep = { made[2] }, [made[3]] = true }
        nested.cycle = nested
        return made[1], nested, "text"
      end, 10) }
    end))
    for i = 1, 6 do assert.equal(i > 4, is_freed(made[i])) end
    assert.same({ 1, 2, "text", 1 }, { results[1][1], results[2].deep[1][1], results[3], outside[1] })
    raises(function() gpu.scope(1) end, "expected a function")
  end)

  it("leaves a returned view or expression its operands", function()
    local view, pending = gpu.scope(function() return support.counting({ 4 })[{ { 3, 4 } }], gpu.full(2, 3) * 2 end)
    gpu.zeros(4):eval()
    assert.same({ { 3, 4 }, { 6, 6 } }, { view:totable(), pending:totable() })
  end)

  it("frees on an error too, and passes the error on as it is", function()
    local made, problem = nil, {}
    local ok, caught = pcall(gpu.scope, function()
      made = gpu.ones(2)
      error(problem)
    end)
    assert.same({ false, true, true }, { ok, rawequal(problem, caught), is_freed(made) })
    assert.is_false(is_freed(gpu.ones(1)))
  end)

  it("hands its results to the scope around it, which keep outlasts", function()
    local passed, kept
    gpu.scope(function()
      passed = gpu.scope(function()
        kept = gpu.ones(1):keep()
        return gpu.ones(1), kept
      end)
      assert.is_false(is_freed(passed))
    end)
    assert.same({ true, false }, { is_freed(passed), is_freed(kept) })
  end)

  it("belongs to its coroutine, and may yield", function()
    local resume = coroutine.wrap(function()
      gpu.scope(function() coroutine.yield(gpu.ones(1), gpu.ones(1)) end)
    end)
    local theirs, kept = gpu.scope(resume)
    local ours = gpu.ones(1)
    kept:keep()
    assert.is_false(is_freed(theirs))
    resume()
    assert.same({ true, false, false }, { is_freed(theirs), is_freed(kept), is_freed(ours) })
  end)

  it("lets a long loop's garbage be collected meanwhile", function()
    support.settle()
    gpu.scope(function()
      assert.equal(0, support.growth("live_bytes", function()
        for _ = 1, 10 do gpu.empty(1000) end
        support.settle()
      end))
    end)
  end)

  it("lets go of the owners of its wraps", function()
    support.settle()
    assert.equal(0, support.growth("anchors", function() gpu.scope(function() gpu.wrap(ffi.new("int[1]")) end) end))
  end)

  it("does not break a host view, a packed struct or a module's variable", function()
    local out, view, packed = gpu.zeros(1), nil, nil
    gpu.scope(function()
      view = gpu.full(1, 3, { memory = "host" }):host()
      packed = slow.module:struct("Pair", { from = gpu.full(1, 4), to = out })
      slow.stateful:global("remembered", gpu.full(1, 5))
      slow.stateful:global("counter"):fill_(10)
    end)
    local litter = { gpu.zeros(1, { memory = "host" }), gpu.zeros(1), gpu.zeros(1) }
    slow.module:kernel("pass"):launch({ threads = 1 }, packed)
    assert.same({ 3, 4, 0 }, { view[0], out[1], litter[3][1] })
    slow.stateful:kernel("recall"):launch({ threads = 1 }, out)
    assert.equal(15, out[1])
  end)
end)
