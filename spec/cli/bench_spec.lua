local json = require("dkjson")
local support = require("spec.support")

-- Runs the benchmarks' command line. `prelude` is Lua code that each of its processes runs first.
local function bench(words, prelude, python)
  local variables = ("LUA_PATH=%s LUA_CPATH=%s LUA_INIT=%s PERIGEE_DEVICE=cpu"):format(
    support.quote(package.path), support.quote(package.cpath), support.quote(prelude or ""))
  return support.shell(("%s timeout 300 %s -B -m bench --peers none %s"):format(variables, python or "python3", words))
end

-- The specs need Debian's scikit-learn for its digits, and that brings NumPy to the system's interpreter.
local function python_with_numpy()
  for _, python in ipairs({ os.getenv("PYTHON") or "python3", "/usr/bin/python3" }) do
    if select(2, support.shell(python .. " -c 'import numpy'")) == 0 then return python end
  end
  error("these specs need NumPy: install python3-sklearn, or set PYTHON")
end

local read = support.read

local MEAN = { title = "Mean", order = 1, against = "peer", least = 2, mean = true }
local EACH = { title = "Each", order = 2, against = "peer", least = 1 }
local SHARE = { title = "Share", order = 3, against = "row", row = "bandwidth/copy", least = 0.85 }
local COST = { title = "Cost", order = 4, against = "floor", most = 1.2, slack = 0.3 }
local EAGER = { title = "Eager", order = 5, against = "eager", least = 3 }

-- Writes a made-up result file. `change` may alter it first.
local function made_up(path, change)
  local result = {
    format = "perigee-bench-1", date = "2026-01-01", command = "make bench", complete = true,
    hardware = { gpu = "A <card>", driver = "1", cpu = "A CPU", cores = 2 }, versions = { Perigee = "0" },
    rows_in_target = { Mean = 2, Each = 2, Share = 2, Cost = 1, Eager = 1 },
    rows = {
      { name = "bandwidth/copy", us = 100, bytes = 2000 },
      { name = "add/small", us = 10, peers = { cupy = 200, jax = 180 }, goals = { MEAN, EACH } },
      { name = "sum/small", us = 20, peers = { torch = 10 }, errors = { jax = "it broke" }, goals = { MEAN, EACH } },
      { name = "add/large", us = 200, bytes = 3000, peers = { cupy = 800, jax = 201 }, goals = { SHARE, EAGER } },
      { name = "launch/one", us = 1.4, floors = { driver = 1, other = 2 }, goals = { COST } },
    },
  }
  for _, row in ipairs(result.rows) do
    row.goals, row.note = row.goals or {}, ""
    for _, key in ipairs({ "peers", "floors", "errors" }) do
      row[key] = setmetatable(row[key] or {}, { __jsontype = "object" })
    end
  end
  if change then change(result) end
  return support.write(path, json.encode(result))
end

describe("the benchmarks #cpu", function()
  local folder
  lazy_setup(function() folder = support.shell("mktemp -d"):gsub("\n", "") end)
  lazy_teardown(function() support.shell("rm -rf " .. support.quote(folder)) end)

  it("run a range of rows with right results, and write them as JSON", function()
    local words = "add/small sum/small mask/small heat-graph/small load/small launch/ sync/ views/1-set "
      .. "graph/call graph/memory visible/pinned-4K host-loop/host startup/require"
    local output, status = bench(words .. " --output " .. folder .. "/run.json")
    assert.equal(0, status, output)
    assert.matches("No GPU is in use", output)
    assert.matches("\nlaunch/struct +[%d.]+ ", output)
    local result = json.decode(read(folder .. "/run.json"))
    assert.is_true(result.complete)
    assert.equal("add/small", result.rows[1].name)
    assert.equal(3 * 4 * 100 * 64, result.rows[1].bytes)
    for _, row in ipairs(result.rows) do assert.is_true(row.us > 0, row.name) end
    assert.equal(require("perigee")._VERSION, result.versions.Perigee)
    assert.matches("^require", result.targets[1].title)

    output, status = bench(("slice/small add/small --output %s/run.json --compare %s/run.json"):format(folder, folder))
    assert.equal(0, status, output)
    assert.matches("previous.*\nslice/small +[%d.]+ +%- +%-\nadd/small +[%d.,]+ +[%d.,]+ +[%d.]+", output)
  end)

  it("get a right result from every operation and program #slow", function()
    local output, status = bench("'[!g]*/small' graph-network/small kmeans montecarlo --output " .. folder
      .. "/all.json", nil, python_with_numpy())
    assert.equal(0, status, output)
    assert.matches("\nsort/small +%d.*\nmontecarlo/price +%d.*\nstep%-conjugate%-gradient/small +%d", output)
    assert.no.matches("not checked", output)
  end)

  it("time a whole step and its graph at each size, beside a copy, and at the first call", function()
    local output, status = bench("stencil-slices --output " .. folder .. "/step.json", nil, python_with_numpy())
    assert.equal(0, status, output)
    local small, large, _, graph, first, first_graph = unpack(json.decode(read(folder .. "/step.json")).rows)
    assert.same({ "step-stencil-slices/small", "" }, { small.name, small.note })
    assert.is_true(large.floors["a copy"] > 0)
    assert.same({ "graph-stencil-slices/large", "" }, { graph.name, graph.note })
    assert.same({ "first-call-stencil-slices", "first-graph-call-stencil-slices" }, { first.name, first_graph.name })
    assert.matches("^%d+ compiled$", first.note)
  end)

  it("fail a whole step that differs from NumPy in one element, and say so if NumPy is missing", function()
    local sabotage = [[
      local gpu = require("perigee")
      local eval = gpu.eval
      function gpu.eval(a, ...)
        if a:size(1) % 4 == 2 then a[{ -1, -1 }] = 2 end -- Only the result has such an extent.
        return eval(a, ...)
      end]]
    local words = "step-stencil-slices --output " .. folder .. "/step.json"
    local output, status = bench(words, sabotage, python_with_numpy())
    assert.matches("/small [^\n]* FAILED: wrong result[^\n]*\n[^\n]*/large [^\n]* FAILED: wrong result", output)
    assert.equal(1, status)
    assert.matches("/small [^\n]* not checked: NumPy is missing\n", (bench(words, nil, "python3 -S -E")))
  end)

  it("choose rows by a part of the name, by a pattern or by their group", function()
    assert.equal("launch/struct\n", (bench("--list h/str")))
    assert.equal("sum/small\nsum/large\n", (bench("--list 'sum/*l' 'sum/l*'")))
    assert.matches("^heat/small\n.*\nstep%-network/large\n.*\nfirst%-call%-network\n", (bench("--list programs")))
  end)

  it("refuse a word that matches no row, an unknown peer, and an output that cannot be written", function()
    assert.same({ "bench: no row matches 'nothing'; --list shows the rows\n", 2 }, { bench("add nothing") })
    local output, status = bench("add --peers cupie")
    assert.matches("expected none, or some of cupy,.* got 'cupie'", output)
    assert.matches("^bench: cannot write", (bench("add --output " .. folder .. "/absent/run.json")))
    assert.equal(2, status)
  end)

  it("fail a row whose result is wrong or whose process dies, and go on", function()
    local sabotage = [[
      local gpu = require("perigee")
      function gpu.exp(a) return a end
      function gpu.randn() os.exit(7) end]]
    local words = "chain/small randn/small 'copy/s*' --output " .. folder .. "/wrong.json"
    local output, status = bench(words, sabotage)
    assert.matches("\nchain/small [^\n]* FAILED: [^\n]*wrong result", output)
    assert.matches("\nrandn/small [^\n]* FAILED: the process ended with status 7", output)
    assert.matches("\ncopy/small +[%d.]+ ", output)
    assert.equal(1, status)
  end)

  it("work out each kind of target", function()
    local output, status = bench("--load " .. made_up(folder .. "/a.json"))
    assert.equal(0, status, output)
    assert.matches("\nMean +>= 2 +3.00 +met\n", output)
    assert.matches("\nEach +>= 1 +0.50 +missed +sum/small 0.50\n", output)
    assert.matches("\nShare +>= 0.85 +0.75 +missed %(1 of 2 rows%)\n", output)
    assert.matches("\nCost +<= 1.2 +1.10 +met\n", output)
    assert.matches("\nEager +>= 3 +4.00 +met\n", output)
    assert.matches("\nsum/small [^\n]* failed [^\n]*jax FAILED: it broke", output)
  end)

  it("join results with other rows, if they are from the same hardware", function()
    local first = made_up(folder .. "/a.json", function(result) table.remove(result.rows, 3) end)
    local function with_second(change)
      return bench(("--load %s --load %s"):format(first, made_up(folder .. "/b.json", change)))
    end
    assert.matches("\nMean +>= 2 +3.00 +met\n", (with_second(function(result) result.rows = { result.rows[3] } end)))
    assert.matches("have the row add/large", (with_second()))
    assert.matches("different hardware", (with_second(function(result) result.hardware.cores = 4 end)))
  end)

  it("flag the rows that have become slower, or now fail", function()
    local current = made_up(folder .. "/b.json", function(result)
      result.rows[2].us, result.rows[3].us, result.rows[4].us = 15, 10, 210
      result.rows[5].us, result.rows[5].errors.perigee = nil, "wrong result"
    end)
    local output = bench(("--load %s --compare %s"):format(current, made_up(folder .. "/a.json")))
    assert.matches("\nadd/small +15.0 +10.0 +1.50 +REGRESSION\n", output)
    assert.matches("\nsum/small +10.0 +20.0 +0.50 +faster\n", output)
    assert.matches("\nadd/large +210 +200 +1.05\n", output)
    assert.matches("\nlaunch/one +%- +1.40 +%- +REGRESSION\nRegressions[^\n]*: 2\n", output)
    assert.matches("\nCost [^\n]* FAILED", output)
  end)

  it("refuse an earlier file that is missing, foreign or damaged, before they run anything", function()
    for path, problem in pairs({
      [folder .. "/none.json"] = "cannot read",
      [support.write(folder .. "/cut.json", '{"format": "peri')] = "is not JSON",
      [support.write(folder .. "/foreign.json", "[1]")] = "is not a result file",
      [made_up(folder .. "/c.json", function(result) result.rows[2].us = "10" end)] = "is damaged",
      [made_up(folder .. "/d.json", function(result) result.rows[1].note = nil end)] = "is damaged",
    }) do
      local output, status = bench("--compare " .. path)
      assert.matches("^bench: [^\n]*" .. problem .. "[^\n]*\n$", output)
      assert.equal(2, status)
    end
  end)

  it("publish the whole steps and their first calls in tables of their own, with their means", function()
    local path = made_up(folder .. "/f.json", function(result)
      result.rows[2].name, result.rows[3].name = "step-a/small", "step-b/small"
      result.rows[4].name = "first-call-a"
      result.rows[1].name, result.rows[1].peak, result.rows[1].peer_peaks = "network/a", 3e8, { torch = 4e8 }
      result.rows[3].peers, result.rows[3].errors = { ["torch.compile"] = 10 }, result.rows[2].errors
    end)
    local page = support.write(folder .. "/steps.md", read("docs/performance.md"))
    local output, status = bench(("--load %s --publish %s"):format(path, page))
    assert.equal(0, status, output)
    local text = read(page)
    assert.matches("## Whole steps\n[^#]* 3.00 at the small size[^#]*`step%-b/small` | 20.0 | 10.0 | %- | 0.50 ", text)
    assert.matches("## First calls\n[^#]*`first%-call%-a` | 200 | 201 | 1.00 ", text)
    assert.matches("## Networks\n[^#]*`network/a` [^\n]* | 300 | 400 |\n", text)
    assert.no.matches("## Small arrays", text)
  end)

  it("rewrite the figures of a page, and draw the chart beside it", function()
    local begins, ends = read("docs/performance.md"):match("(<!%-%-.-%-%->).*(<!%-%-.-%-%->)")
    local page = support.write(folder .. "/page.md", ("Before\n%s\nStale\n%s\nAfter\n"):format(begins, ends))
    local output, status = bench(("--load %s --publish %s"):format(made_up(folder .. "/a.json"), page))
    assert.equal(0, status, output)
    local text = read(page)
    assert.matches("^Before\n.*%(page%.svg%).*\nAfter\n$", text)
    assert.no.matches("Stale", text)
    assert.matches("still wins.-%-|\n| `sum/small` | 20.0 | PyTorch | 10.0 | 2.000 |\n\n", text)
    assert.matches("A &lt;card&gt;.*>18<.*>0.50<", read(folder .. "/page.svg"))

    local cut_short = made_up(folder .. "/e.json", function(result) result.complete = false end)
    assert.equal(2, select(2, bench(("--load %s --publish %s"):format(cut_short, page))))
    support.write(page, "No markers\n")
    assert.matches("needs the line", (bench(("--load %s/a.json --publish %s"):format(folder, page))))
    assert.equal("No markers\n", read(page))
  end)
end)
