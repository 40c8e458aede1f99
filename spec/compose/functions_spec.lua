-- tools/differential compares these functions' values with NumPy's. This file has what that cannot see.

local gpu = require("perigee")
local support = require("spec.support")
local twins = require("spec.graph.twins")

local raises = support.raises

local function vector(...) return gpu.array({ ... }) end
local function indices(...) return gpu.array({ ... }, { dtype = "int64" }) end

describe("a composition", function()
  local v, m = vector(1, 2, 4), gpu.array({ { 1, 2, 3 }, { 4, 5, 6 } })

  it("refuses bad input under its own name, at the caller's line", function()
    local structs = gpu.empty(1, { dtype = require("ffi").typeof("struct { int i; }") })
    for part, call in pairs({
      ["median: expected an array"] = function() gpu.median({ 1, 2 }) end,
      ["quantile: expected a fraction from 0 to 1, or a list of them, got 50"] = function() v:quantile(50) end,
      ["quantile: option 'method'"] = function() v:quantile(0.5, { method = "mean" }) end,
      ["nanmean: unknown option 'axis'"] = function() v:nanmean({ axis = 1 }) end,
      ["cov: the arrays have 3 and 2 observations"] = function() v:cov(vector(1, 2)) end,
      ["dot: dimension 2 of the shape {2, 3} does not match"] = function() m:dot(m) end,
      ["cross: expected vectors of 3"] = function() m:cross(m, 1) end,
      ["outer: cannot compute with"] = function() v:outer(structs) end,
      ["einsum: 'j' has both 3 and 2 elements"] = function() gpu.einsum("ij,jk", m, m) end,
      ['einsum: "i" does not suit array 1'] = function() gpu.einsum("i", m) end,
      ["einsum: the result's 'k'"] = function() gpu.einsum("ij->k", m) end,
      ['einsum: "i.j" is not of the form'] = function() gpu.einsum("i.j", m) end,
      ["split: 3 elements do not make 2 equal parts"] = function() v:split(2) end,
      ["split: the cuts must ascend"] = function() v:split({ 2, 1 }) end,
      ["repeat_each: a count is negative"] = function() v:repeat_each({ 1, -1, 1 }) end,
      ["meshgrid: expected vectors"] = function() gpu.meshgrid(v, m) end,
      ["unravel_index: position 7 is out of range"] = function() gpu.unravel_index(7, { 2, 3 }) end,
      ["gradient: a list of spacings"] = function() v:gradient({ spacing = { 0, 1, 3 } }) end,
      ["convolve: a filter of shape {4} fits nowhere"] = function() v:convolve({ 1, 1, 1, 1 }, { mode = "valid" }) end,
      ["sliding_windows: dimension 1 has no windows of 4"] = function() v:sliding_windows(4) end,
      ["resize: got 2 extents for 1 dimensions"] = function() v:resize({ 2, 2 }) end,
      ["choice: cannot draw 4 of 3 without replacement"] = function() v:choice(4, { replacement = false }) end,
      ["finfo: expected a float"] = function() gpu.finfo("int32") end,
      ["sum: give 'dim' or 'dims', but not both"] = function() m:sum({ dim = 1, dims = 2 }) end,
      ["mean: option 'dtype' must be a float"] = function() m:mean({ dtype = "int32" }) end,
    }) do
      raises(call, part)
    end
  end)

  it("that has a kernel refuses arrays on two devices in its own words #cpu", function()
    local output = support.run([[
      local here, there = gpu.empty(64), gpu.empty(64, { device = "cpu:1" })
      print(pcall(function() here:convolve(there):eval() end))
      print(pcall(function() require("perigee.sparse").coo({}, {}, 1, { 64, 64 }):matmul(there) end))
    ]], { PERIGEE_DEVICE = "cpu", PERIGEE_CPU_DEVICES = "2" })
    assert.matches("convolve: the arrays are on cpu:0 and cpu:1.*matmul: the matrix is on cpu:0 and the array on cpu:1",
      output)
  end)

  it("gives no copy that a write could be lost in", function()
    raises(function() m:diagonal():fill_(0) end, "fill_")
    raises(function() v:sliding_windows(2):fill_(0) end, "overlap")
    raises(function() gpu.meshgrid(v, v):fill_(0) end, "overlap")
  end)

  it("is traced in a graph, and is differentiated", function()
    local function loss(x)
      return gpu.einsum("ij,j->i", m, x:convolve({ 1, 1 }, { mode = "same" })):dot(vector(1, 2)) + x:median()
    end
    assert.same({ 21, 28, 15 }, gpu.grad(loss)(v):totable())
    assert.equal(1, twins(function() return function() return gpu.value_and_grad(loss)(v) end end, 2))
  end)

  it("contracts a chain of matrices from the vector's end", function()
    local before = gpu.stats().peak_bytes
    local tall, wide = gpu.ones({ 2 ^ 16, 2 }), gpu.ones({ 2, 2 ^ 16 })
    assert.equal(2 ^ 17, gpu.einsum("ij,jk,k->i", tall, wide, wide[1])[1])
    assert.is_true(gpu.stats().peak_bytes < before + 2 ^ 24)
  end)

  it("contracts in the order with the fewest multiplications, which is not the greedy one", function()
    local products = require("perigee.compose.products")
    local contract, sizes = products.contract, {}
    finally(function() products.contract = contract end)
    products.contract = function(...)
      local result = contract(...)
      sizes[#sizes + 1] = result:numel()
      return result
    end
    -- From the right it takes 40 + 16 multiplications. From the left, where the data shrinks most, it takes 80 + 10.
    local chain = gpu.einsum("ij,jk,kl->il", gpu.ones({ 2, 8 }), gpu.ones({ 8, 5 }), gpu.ones({ 5, 1 }))
    assert.same({ { 8, 2 }, { { 40 }, { 40 } } }, { sizes, chain:totable() })
  end)

  it("convolves long rows with a wide filter exactly, and has both gradients", function()
    -- A row of results takes two warps, and one of the filter two passes. Whole numbers make every sum exact.
    local function pattern(rows, columns, period)
      local values = {}
      for i = 1, rows do
        values[i] = {}
        for j = 1, columns do values[i][j] = period and (i * j * j + j) % period - 2 or 0 end
      end
      return values
    end
    local signal, filter, g = pattern(3, 291, 7), pattern(2, 35, 5), pattern(3, 291, 11)
    local y, of_signal, of_filter = pattern(3, 291), pattern(3, 291), pattern(2, 35)
    for i = 1, 3 do
      for j = 1, 291 do
        for k = 1, math.min(2, i) do
          for l = math.max(1, j + 18 - 291), math.min(35, j + 17) do
            local row, column = i + 1 - k, j + 18 - l
            y[i][j] = y[i][j] + filter[k][l] * signal[row][column]
            of_signal[row][column] = of_signal[row][column] + filter[k][l] * g[i][j]
            of_filter[k][l] = of_filter[k][l] + signal[row][column] * g[i][j]
          end
        end
      end
    end
    local function convolve(pair) return pair[1]:convolve(pair[2], { mode = "same" }) end
    local pair = { gpu.array(signal), gpu.array(filter) }
    assert.same(y, convolve(pair):totable())
    local gradients = gpu.grad(function(p) return (convolve(p) * gpu.array(g)):sum() end)(pair)
    assert.same({ of_signal, of_filter }, { gradients[1]:totable(), gradients[2]:totable() })
  end)

  it("unravels positions in a shape that no memory would hold", function()
    assert.same({ 2, 3 }, { gpu.unravel_index(2 ^ 20 + 3, { 2 ^ 20, 2 ^ 20 }) })
    assert.same({ 2, 2 ^ 20 }, indices(2 ^ 20 + 3, -1):unravel_index({ 2 ^ 20, 2 ^ 20 }):totable())
    assert.same({ 2 ^ 40 }, indices(-1):unravel_index({ 2 ^ 40, 2 }):totable())
    assert.error_matches(function() indices(7):unravel_index({ 2, 3 }):totable() end, "index 3 is out of range for 2")
  end)

  it("interpolates time stamps and infinities, and has a slope at the points", function()
    assert.equal(0.5, (indices(1) + 2 ^ 60):interp(indices(0, 2) + 2 ^ 60, { 0, 1 })[1])
    assert.same({ 1 / 0, 0, 0 }, vector(1.5, 3, 1 / 0):interp(v, vector(1 / 0, 0, 0)):totable())
    assert.same({ 2, 2, 0 }, gpu.grad(function(x) return x:interp(v, v * 2):sum() end)(v):totable())
  end)

  it("correlates values whose squares are out of range", function()
    assert.near(1, (v * 1e-25):corrcoef(v * 1e20)[{ 1, 2 }], 1e-6)
  end)

  it("rounds a resized picture of bytes, and keeps it within their range", function()
    local edge = gpu.array({ 0, 0, 255, 255 }, { dtype = "uint8" })
    assert.same({ 0, 0, 0, 52, 203, 255, 255, 255 }, edge:resize(8, { method = "cubic" }):totable())
  end)

  it("resizes a NaN into no result that is centred on its neighbour", function()
    for factor = 3, 49, 2 do
      local resized = vector(1, 1, 1, 1, 1, 1, 1, 0 / 0, 1):resize(9 * factor, { method = "cubic" }):totable()
      for _, before in ipairs({ 5, 6, 8 }) do assert.equal(1, resized[before * factor + (factor + 1) / 2]) end
    end
  end)
end)

describe("several index arrays", function()
  it("report a bad coordinate by its own dimension, and write nothing for it", function()
    local m = gpu.zeros({ 2, 3 })
    local ok, message = pcall(function()
      m[{ indices(1, 1), indices(2, 4) }] = 7
      gpu.sync()
    end)
    assert.is_false(ok)
    assert.matches("index 4 is out of range for 3 elements", message)
    assert.same({ { 0, 7, 0 }, { 0, 0, 0 } }, m:totable())
  end)
end)

describe("randperm and choice", function()
  it("draw each row once without replacement, and only those with a weight", function()
    local function from(seed) return { generator = gpu.generator(seed) } end
    local order = gpu.randperm(50, from(1))
    assert.is_true(order:sort():equal(gpu.range(1, 50)) and order:equal(gpu.randperm(50, from(1))))
    assert.is_false(order:equal(gpu.randperm(50, from(2))))
    assert.is_true(gpu.choice(50, 50, { replacement = false }):sort():equal(gpu.range(1, 50)))
    assert.same({ { 6, 6 }, { 6, 6 } }, indices(5, 6, 7):choice({ 2, 2 }, { weights = { 0, 2, 0 } }):totable())
    assert.equal(3, #gpu.choice(2 ^ 40, 3))
    assert.same({ 1, 2, 3 }, gpu.choice(3, 200):unique():totable())
  end)

  it("shuffle the positions whose random keys are equal", function()
    local randint, counts = gpu.randint, {}
    finally(function() gpu.randint = randint end)
    gpu.randint = function(_, _, _, how) return gpu.array({ 5, 9, 5, 5, 1 }, { dtype = how.dtype }) end
    gpu.seed(1)
    for _ = 1, 600 do
      local order = table.concat(gpu.randperm(5):totable())
      counts[order] = (counts[order] or 0) + 1
    end
    for _, order in ipairs({ "21345", "21435", "23145", "23415", "24135", "24315" }) do
      assert.near(100, counts[order] or 0, 40)
    end
  end)
end)

describe("the default dtype", function()
  after_each(function() gpu.set_dtype("float32") end)

  it("is that of new floats, and comes back after an error", function()
    assert.equal("float32", gpu.set_dtype("float64"))
    assert.same({ 1700000001, "float64", "complex128" },
      { gpu.array({ 1700000001 })[1], gpu.rand(1).dtype, gpu.array({ 1i }).dtype })
    assert.same({ 0.1, 0.2 }, gpu.where(gpu.array({ true, false }), 0.1, 0.2):totable())
    assert.has_error(function() gpu.with_dtype("float32", error, "stop") end)
    assert.equal("float64", gpu.zeros(1).dtype)
    raises(function() gpu.set_dtype("float16") end, 'set_dtype: expected "float32" or "float64"')
  end)

  it("is followed by a graph, from outside and inside", function()
    local graph = gpu.graph(function() return gpu.zeros(0), gpu.with_dtype("float64", gpu.zeros, 0) end)
    for _, name in ipairs({ "float32", "float32", "float64", "float32" }) do
      local outer, inner = gpu.with_dtype(name, graph)
      assert.same({ name, "float64" }, { outer.dtype, inner.dtype })
    end
  end)

  it("is the same for a checkpoint's second call", function()
    local seen = {}
    local block = gpu.checkpoint(function(x)
      seen[#seen + 1] = gpu.zeros(0).dtype
      return x * x
    end)
    gpu.grad(function(x) return gpu.with_dtype("float64", block, x):sum() end)(vector(1, 2))
    assert.same({ "float64", "float64" }, seen)
  end)
end)

describe("the options of a reduction", function()
  it("may name a dtype, and the dimensions by either word", function()
    local total = gpu.array({ { 2 ^ 24, 1 } }):sum({ dim = 2, dtype = "float64" })
    assert.same({ "float64", { 2 ^ 24 + 1 } }, { total.dtype, total:totable() })
    assert.same({ 1, 2 }, vector(2, 1):sort({ dims = 1 }):totable())
  end)
end)
