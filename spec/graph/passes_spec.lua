-- The passes that only a whole step allows: epilogues of products, results in place, and common subexpressions.

local gpu = require("perigee")
local support = require("spec.support")

local NAN, INF = 0 / 0, math.huge

-- Small whole numbers, so that no order of rounding shows.
local function whole(shape, dtype) return gpu.randint(-3, 3, shape):astype(dtype or "float32"):eval() end

local function assert_same(expected, got)
  assert.same({ expected.dtype, expected.shape }, { got.dtype, got.shape })
  assert.same(expected:isnan():totable(), got:isnan():totable())
  assert.equal(0, expected:ne(got):logical_and(expected:eq(expected)):sum())
end

-- Compares the graph's first result with the function's, and gives the names of the graph's kernels and library calls.
local function work_of(fn, ...)
  local graph, names = gpu.graph(fn, ...), {}
  for _ = 1, 4 do assert_same(fn(...), (graph())) end
  assert.is_nil(gpu.explain(graph):match("ran plainly[^\n]*"))
  gpu.profile(graph, { report = function(rows)
    for _, row in ipairs(rows) do
      for _ = 1, row.name == "copy" and 0 or row.calls do names[#names + 1] = row.name end
    end
  end })
  table.sort(names)
  return table.concat(names, " ")
end

local function layer(x, w, b) return (x:matmul(w) + b):maximum(0) end

describe("a product in a graph", function()
  before_each(function() gpu.seed(3) end)

  it("takes on a scale and a bias, in either order of operands and in place", function()
    for _, dtype in ipairs({ "float32", "float64" }) do
      local x, w, b = whole({ 2, 8, 16 }, dtype), whole({ 8, 16 }, dtype), whole(8, dtype)
      assert.equal("matmul", work_of(function() return x:matmul(w:t()) * 0.5 + b end))
      assert.equal("matmul", work_of(function() return b:unsqueeze(1) + 2 * x[1]:matmul(w:t()) end))
      assert.equal("matmul", work_of(function() return x[{ 1, 1 }]:matmul(w:t()):multiply_(4):add_(b) end))
    end
  end)

  it("follows operands that move, however they are aligned, and gives a new result each time", function()
    local batches, w, b = whole(1 + 12 * 128), whole({ 16, 8 }), whole(8)
    local function step(x)
      local y = x:matmul(w) + b
      return y, (y * 2):matmul(w:t())
    end
    for offset = 0, 1 do
      local graph, results = gpu.graph(step), {}
      local function batch(i) return batches[{ { offset + 128 * i - 127, offset + 128 * i } }]:reshape({ 8, 16 }) end
      for i = 1, 12 do results[i] = { graph(batch(math.max(i, 5))) } end
      for i = 1, 12 do
        for j, expected in ipairs({ step(batch(math.max(i, 5))) }) do assert_same(expected, results[i][j]) end
      end
    end
  end)

  it("has small arrays that move copied, so that it stays in the CUDA graph #gpu", function()
    local graph, w = gpu.graph(gpu.matmul), whole({ 16, 4 })
    local function copied(x) return support.growth("copied_bytes", function() graph(x, w) end) end
    local small, large = { whole({ 8, 16 }), whole({ 8, 16 }) }, whole({ 2 ^ 20, 16 })
    assert.same({ 4 * 8 * 4, 4 * 8 * (4 + 16), 0 }, { copied(small[1]), copied(small[2]), copied(large) })
  end)

  it("takes on ReLU if its result is much larger than its operands", function()
    assert.equal("matmul restore_nans", work_of(layer, whole({ 96, 8 }), whole({ 8, 64 }), whole(64)))
    assert.equal("elementwise matmul", work_of(layer, whole({ 16, 32 }), whole({ 32, 16 }), whole(16)))
  end)

  it("keeps each NaN through ReLU, whatever gave it", function()
    for _, dtype in ipairs({ "float32", "float64", support.on_gpu and "float16" or nil }) do
      for _, transposed in ipairs({ false, true }) do
        local x = transposed and whole({ 8, 600 }, dtype):t() or whole({ 600, 8 }, dtype)
        local w, b = transposed and whole({ 40, 8 }, dtype):t() or whole({ 8, 40 }, dtype), whole(40, dtype)
        x[{ 2, 3 }], x[{ 2, 5 }], x[{ 599, 8 }], x[{ 7, 1 }], x[{ 7, 2 }] = NAN, NAN, INF, INF, -INF
        w[{ 4, 9 }], w[{ 8, 40 }], b[1], b[2] = NAN, -INF, NAN, -INF
        work_of(layer, x, w, b)
        work_of(function() return gpu.maximum(0, x:matmul(w) * 2) end)
      end
    end
  end)

  it("keeps the NaN of a sum that overflows", function()
    local x, w, b = whole({ 96, 8 }), whole({ 8, 64 }), whole(64)
    x[{ 5, 1 }], w[{ 1, 6 }], b[6] = 2 ^ 100, 2 ^ 100, -INF
    assert.is_true(layer(x, w, b)[5]:isnan():any())
    work_of(layer, x, w, b)
  end)

  it("is left alone where joining would change the result or compute it twice", function()
    local x, w, b, column = whole({ 8, 8 }), whole({ 8, 8 }), whole(8), whole({ 8, 1 })
    x[{ 1, 1 }] = NAN
    for _, fn in ipairs({
      function() return x:matmul(w) * 0 end,
      function() return 1 / (x:matmul(w * 0) * -2) end,
      function() return x:matmul(w) + column end,
      function() return x:matmul(b) + b end,
      function() return x:matmul(w) + b:astype("float64") end,
      function() return x:matmul(w) + b:flip(1) end,
      function() return (x:matmul(w) + b) * 2 end,
      function() return x:matmul(w):maximum(1) end,
      function() return b:reshape({ 1, 1, 8 }) + x:matmul(w) end,
      function() return gpu.stack({ x, w }):matmul(gpu.stack({ w, x })) * 2 + b end,
      function() return x[{ {}, { 1, 0 } }]:matmul(w[{ { 1, 0 } }]) + b end,
      function()
        local y = x:matmul(w)
        return y + b + y
      end,
      function()
        local y = x:matmul(w)
        local view = y:t()
        y:add_(b)
        return view
      end,
      function()
        local own = x:clone()
        local y = own:matmul(w)
        own:add_(1)
        return y + b
      end,
    }) do
      assert.is_true(select(2, work_of(fn):gsub("matmul", "")) <= 1)
    end
  end)
end)

describe("an element-wise result in a graph", function()
  it("takes the memory of an operand that ends there #cpu", function()
    local x = whole({ 64, 64 })
    local deep = gpu.graph(function() return (x:matmul(x) % 5):matmul(x[1]) end)
    support.settle()
    local held = support.growth("live_bytes", function() for _ = 1, 3 do deep():free() end end)
    assert.is_true(held >= 4 * 64 * 64 and held < 2 * 4 * 64 * 64, held)
  end)

  it("does not if the operand is also read in another order", function()
    local x = whole({ 200, 200 })
    work_of(function() return (x:matmul(x) - x:matmul(x):t()):matmul(x[1]) end)
    work_of(function() return (x:matmul(x) - x:matmul(x):flip(1)):matmul(x[1]) end)
  end)
end)

describe("a graph keeps no temporary for a pending result's sake, in a loop of #cpu", function()
  local N, STEPS = 512, 12
  local x, w, total = gpu.empty({ N, 2 }), gpu.empty({ 2, N }), gpu.empty({ N, N })
  for name, step in pairs({
    sums = function(sum) return sum + x:matmul(w):sum({}) end,
    ["updates in place"] = function() return total:add_(x:matmul(w))[1] end,
    ["steps that are not recorded"] = function(sum)
      gpu.sync()
      return sum + x:matmul(w):max({})
    end,
    ["new versions"] = function(sum) return sum + x:matmul(w) end,
  }) do
    it(name, function()
      local graph = gpu.graph(function()
        local sum = 0
        total:fill_(0)
        for _ = 1, STEPS do sum = step(sum, x:add_(0)) end
        return sum:max()
      end)
      x:fill_(1)
      w:fill_(1)
      support.settle()
      local held = support.growth("live_bytes", function()
        for _ = 1, 3 do assert.equal(2 * STEPS * (name == "sums" and N * N or 1), graph()) end
        support.settle()
      end)
      assert.is_true(held < 3.5 * 4 * N * N, held)
    end)
  end
end)

describe("a graph computes once", function()
  it("a product that is written twice, and what follows from it", function()
    local x, w = whole({ 8, 8 }), whole({ 8, 8 })
    local function deep() return x:matmul(w):cumsum(2):matmul(w) end
    assert.equal(work_of(function() return deep() * 2 * 3 + x end), work_of(function() return deep() * deep() end))
  end)

  it("only what no write comes between, and nothing that is written afterwards or returned", function()
    local x, w = whole({ 8, 8 }), whole({ 8, 8 })
    work_of(function()
      local own = x:clone()
      local before = own:matmul(w)
      own[1] = 5
      return before - own:matmul(w)
    end)
    work_of(function()
      local a, b = x:matmul(w), x:matmul(w)
      b[1] = 5
      return a - b
    end)
    local a, b = gpu.graph(function() return x:matmul(w), x:matmul(w) end)()
    a:fill_(1)
    assert_same(x:matmul(w), b)
  end)

  it("nothing large that the function computes again after its last use #cpu", function()
    local parts = {}
    for i = 1, 8 do parts[i] = whole({ 512, 512 }) end
    local function spread()
      local mean, squares = 0, 0
      for _, part in ipairs(parts) do mean = mean + part:cumsum(2):sum(1) / 8 end
      for _, part in ipairs(parts) do squares = squares + (part:cumsum(2) - mean):abs():sum(1) end
      return squares
    end
    local graph = gpu.graph(spread)
    assert_same(spread(), graph())
    support.settle()
    assert.is_true(support.growth("live_bytes", function() graph():free() end) < 3 * 4 * 512 * 512)
  end)

  it("no random draw", function()
    assert.is_true(gpu.graph(function() return gpu.rand(100):ne(gpu.rand(100)):any() end)())
  end)
end)

describe("a graph of a step that has been given many sizes once", function()
  it("still gets the kernel that is specialised for its own", function()
    local function step(x) return x / ((x * x):mean({ dims = { 2 }, keepdims = true }) + 0.125):sqrt() - x end
    local function kernel_of(fn, x) return gpu.explain(function() fn(x):eval() end):match("#include.*") end
    for width = 200, 207 do step(gpu.ones({ 256, width }):eval()):eval() end
    local x, graph = gpu.ones({ 256, 256 }):eval(), gpu.graph(step)
    local general = kernel_of(step, x)
    graph(x)
    local taken = kernel_of(graph, x)
    for _ = 1, 6 do step(x):eval() end
    assert.is_not.equal(general, kernel_of(step, x))
    assert.equal(kernel_of(step, x), taken)
  end)
end)
