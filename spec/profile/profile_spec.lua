local ffi = require("ffi")
local gpu = require("perigee")
local helpers = require("spec.profile.helpers")
local slow = require("spec.support.slow")
local support = require("spec.support")

local twice, ONE, rows_of, line, calls_by = helpers.twice, helpers.ONE, helpers.rows, helpers.line, helpers.calls_by

describe("gpu.profile", function()
  local x, y = gpu.ones(100), gpu.ones(100)
  local function launch() twice:launch(ONE, y, x) end

  describe("measures", function()
    it("a kernel's calls, and the bytes of its arrays", function()
      local rows = rows_of(function() for _ = 1, 3 do twice:launch(ONE, y, x) end end)
      assert.is_true(rows[1].seconds > 0)
      local expected = { kind = "kernel", name = "twice", line = line(-2), device = support.device, calls = 3 }
      expected.untimed, expected.bytes, expected.seconds = 0, 3 * 800, rows[1].seconds
      assert.same({ expected }, rows)
    end)

    it("the time that events show, without a wait for another stream, longest first", function()
      local other, start, finish = gpu.stream(), nil, nil
      slow.fill(other, x, 1, 0)
      launch()
      local rows = rows_of(function()
        start = gpu.event(other)
        slow.fill(other, x, 1, 2e8)
        finish = gpu.event(other)
        launch()
      end)
      assert.same({ "fill", "twice" }, { rows[1].name, rows[2].name })
      assert.is_true(rows[1].seconds > 0.05 and rows[1].seconds <= start:elapsed(finish) * 1.001)
      assert.is_true(rows[2].seconds < rows[1].seconds / 2)
    end)

    it("none of the work from before", function()
      slow.pause()
      assert.same({ twice = 1 }, calls_by("name", rows_of(launch)))
    end)

    it("copies and fills, whoever makes them", function()
      local n = 2 ^ 20
      local a, buffer = gpu.empty(n), ffi.new("float[?]", n)
      -- The host would make a smaller copy on the CPU, and a kernel a larger one on a GPU.
      local from, to = gpu.empty(30000), gpu.empty(30000)
      local pinned, twin = gpu.zeros(8, { memory = "host" }), gpu.zeros(8, { memory = "host" })
      gpu.sync()
      local function only(method, array, argument)
        local rows = rows_of(function() method(array, argument) end)
        assert.equal(1, #rows)
        assert.is_true(rows[1].seconds > 0)
        return { rows[1].kind, rows[1].name, rows[1].device, rows[1].bytes }
      end
      local device = support.device
      assert.same({ "fill", "fill", device, 4 * n }, only(a.fill_, a, 0))
      assert.same({ "copy", "copy device to device", device, 8 * 30000 }, only(a.copy_from, to, from))
      assert.same({ "copy", "copy pageable to device (staged)", device, 4 * n }, only(a.copy_from, a, buffer))
      assert.same({ "copy", "copy device to pageable (staged)", device, 4 * n }, only(a.copy_to, a, buffer))
      local reader = support.on_gpu and device or "host"
      assert.same({ "copy", "copy device to pageable", reader, 4 }, only(a.item, a[{ { 1, 1 } }]))
      assert.same({ "copy", "copy host to host", "host", 32 }, only(a.copy_from, twin, pinned))
      assert.same({ "fill", "fill", "host", 32 }, only(a.fill_, twin, 0))
      assert.same({ "copy", "copy host to host (strided)", "host", 32 }, only(a.copy_from, twin, pinned:flip()))
    end)

    it("a library's call", function()
      local z = gpu.zeros(8, { dtype = "complex64" }):eval()
      assert.equal(1, calls_by("kind", rows_of(function() return gpu.fft(z) end)).call)
    end)

    it("each kernel of a graph, by its own line", function()
      local graph = gpu.graph(function() for _ = 1, 5 do twice:launch(ONE, y, x) end end)
      local rows = rows_of(function() for _ = 1, 3 do graph() end end)
      assert.same({ [line(-2)] = 15 }, calls_by("line", rows))
      assert.same({ "kernel", 800 * 15 }, { rows[1].kind, rows[1].bytes })
    end)

    it("each device apart", function()
      local output = support.run([[
        gpu.profile(function() gpu.zeros(2 ^ 16, { device = "cpu:0" }):eval():to("cpu:1") end, { report = function(rows)
          table.sort(rows, function(a, b) return a.device < b.device end)
          for _, row in ipairs(rows) do print(row.device, row.name, row.bytes, row.seconds > 0) end
        end })]], { PERIGEE_DEVICE = "cpu", PERIGEE_CPU_DEVICES = "2" })
      assert.equal("cpu:0\tfill\t262144\ttrue\ncpu:1\tcopy cpu:0 to cpu:1\t262144\ttrue\n", output)
    end)

    it("many more launches than it has events, in bounded memory", function()
      local output = support.run([[
        local helpers, x = require("spec.profile.helpers"), gpu.ones(1)
        local function run(count)
          local row = helpers.rows(function() for _ = 1, count do helpers.twice:launch(helpers.ONE, x, x) end end,
            { lines = false })[1]
          return row.calls - row.untimed, io.open("/proc/self/status"):read("*a"):match("VmHWM:%s*(%d+)")
        end
        local _, before = run(100000) -- The heap and the queue reach their usual sizes.
        local calls, after = run(100000)
        print(calls, after - before)]], { ASAN_OPTIONS = "detect_leaks=0:protect_shadow_gap=0:quarantine_size_mb=0" })
      local calls, kibibytes = output:match("^(%d+)\t(%-?%d+)\n$")
      assert.equal("100000", calls, output)
      assert.is_true(tonumber(kibibytes) < 4000, output)
    end)

    local SHOW = [[
      local function show(rows)
        table.sort(rows, function(a, b) return a.line < b.line end)
        for _, row in ipairs(rows) do print(row.name, row.calls, row.untimed, row.seconds > 0) end
      end
      local stop = gpu.kernel("__global__ void stop() { __trap(); }")]]

    it("the work before and after a reset, and raises a fault that it finds", function()
      local output = support.run(SHOW .. [[
        gpu.profile(function() for _ = 1, 2 do gpu.zeros(2 ^ 16):eval(); gpu.reset_device() end end, { report = show })
        print(pcall(gpu.profile, function() stop:launch({ threads = 1 }) end))]])
      assert.matches("^fill\t2\t0\ttrue\nfalse\t[^\n]*profile: kernel 'stop' faulted", output)
    end)

    it("only the calls of work that a fault has lost", function()
      assert.equal("stop\t1\t1\tfalse\n", (support.run(SHOW .. [[
        gpu.profile(function() stop:launch({ threads = 1 }); gpu.reset_device() end, { report = show })]])))
    end)
  end)

  describe("charges work to", function()
    it("the lines of a loop that is already compiled", function()
      local function loop()
        for _ = 1, 300 do
          twice:launch(ONE, y, x)
          twice:launch(ONE, y, x)
        end
      end
      loop()
      assert.same({ [line(-5)] = 300, [line(-4)] = 300 }, calls_by("line", rows_of(loop)))
    end)

    it("a line that is a tail call", function()
      local function inner() return twice:launch(ONE, y, x) end
      local function outer() return inner() end
      assert.same({ [line(-2)] = 1 }, calls_by("line", rows_of(outer)))
    end)

    it("the caller's line again once a function has returned", function()
      local function source() return x end
      assert.same({ [line()] = 1 }, calls_by("line", rows_of(function() twice:launch(ONE, y, source()) end)))
    end)

    it("lines in coroutines, in callbacks and after a caught error", function()
      local rows = rows_of(function()
        coroutine.wrap(function() twice:launch(ONE, y, x) end)()
        gpu.scope(function() twice:launch(ONE, y, x) end)
        twice:launch(ONE, y, pcall(error) or x)
      end)
      assert.same({ [line(-4)] = 1, [line(-3)] = 1, [line(-2)] = 1 }, calls_by("line", rows))
    end)

    it("the line that needs an expression, or that returns it", function()
      local rows = rows_of(function()
        local sum = x + 1
        sum:eval()
        return 1, sum + 1
      end)
      assert.same({ [line(-3)] = 1, [line(-2)] = 1 }, calls_by("line", rows))
    end)

    it("no line, with the JIT on, if so asked", function()
      local rows = rows_of(function()
        assert.is_true((jit.status()))
        launch()
      end, { lines = false })
      assert.same({ 1 }, { rows[1].calls, rows[1].line })
    end)
  end)

  it("prints a table", function()
    local output = support.run([[
      local a = gpu.empty(2 ^ 16)
      gpu.profile(function() for _ = 1, 2 do a:fill_(0) end end)
      gpu.profile(function() end)
      gpu.profile(function() load(("(...):fill_(0);\n"):rep(32), "=long")(a) end)]])
    local time = "[%d.]+ [um]?s"
    assert.matches("^profile: 2 calls took " .. time .. ", in " .. time .. " of wall time\n"
      .. " +time +share +calls +each +GB/s +device +name +line\n"
      .. time .. " +100.0%% +2 +" .. time .. " +[%d.]+ +" .. support.device .. " +fill +%S+:2\n"
      .. "profile: no work was launched in " .. time .. "\nprofile: 32 calls", output)
    assert.matches("long:%d+\nand " .. time .. " in 2 more rows\n$", output)
  end)

  it("gives all of the function's results", function()
    local freed = gpu.empty(1)
    freed:free()
    local function count(...) return select("#", ...), ... end
    local n, first, _, third = count(gpu.profile(function() return 1, nil, freed, nil end, { report = count }))
    assert.same({ 4, 1, true }, { n, first, rawequal(third, freed) })
  end)

  it("passes an error on, with no report, and puts the hook and the JIT back", function()
    local problem, reported = {}, false
    local function hook() end
    finally(function()
      debug.sethook()
      jit.on()
    end)
    local function fail()
      launch()
      error(problem)
    end
    assert.equal(problem, select(2, pcall(gpu.profile, fail, { report = function() reported = true end })))
    assert.same({ false, true }, { reported, (jit.status()), (debug.gethook()) })
    jit.off()
    debug.sethook(hook, "r", 1000)
    assert.same({ twice = 1 }, calls_by("name", rows_of(launch)))
    assert.same({ false, hook, "r", 1000 }, { (jit.status()), debug.gethook() })
  end)

  it("refuses to nest, and the outer profile goes on", function()
    assert.same({ [line(2)] = 1 }, calls_by("line", rows_of(function()
      support.raises(function() gpu.profile(launch) end, "profile: cannot be called from a function that is being")
      twice:launch(ONE, y, x)
    end)))
  end)

  it("refuses a recording, a yield and bad arguments", function()
    support.raises(function() gpu.graph(gpu.profile)(launch) end, "graph: profile cannot be traced")
    assert.matches("yield", select(2, coroutine.resume(coroutine.create(gpu.profile), coroutine.yield)))
    support.raises(function() gpu.profile(x) end, "profile: expected a function, got an array")
    support.raises(function() gpu.profile(launch, { tracer = "a" }) end, "did you mean 'trace'?")
    support.raises(function() gpu.profile(launch, { trace = "a\0" }) end, "expected a path for the trace")
    assert.equal(1, #rows_of(launch))
  end)
end)
