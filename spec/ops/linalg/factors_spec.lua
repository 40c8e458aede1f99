local ffi = require("ffi")
local gpu = require("perigee")
local support = require("spec.support")

local raises = support.raises

local function doubles(rows) return gpu.array(rows, { dtype = "float64" }) end

-- Compares on the host, so that few kernels are compiled. A complex element is a pair.
local function assert_near(expected, got)
  if type(got) == "cdata" then got = ffi.istype("complex", got) and { got.re, got.im } or got:totable() end
  if type(expected) == "number" then return assert.near(expected, got, 1e-12 * math.max(1, math.abs(expected))) end
  assert.equal(#expected, #got)
  for i = 1, #expected do assert_near(expected[i], got[i]) end
end

local function diagonal(values)
  local rows = {}
  for i, value in ipairs(values) do
    rows[i] = {}
    for j = 1, #values do rows[i][j] = i == j and value or 0 end
  end
  return doubles(rows)
end

describe("the determinant", function()
  it("is a number for one matrix, and an array for a batch or with options", function()
    assert.equal(-6, doubles({ { 0, 2 }, { 3, 1 } }):det())
    assert.same({}, doubles({ { 0, 2 }, { 3, 1 } }):det({}).shape)
    assert.same({ -6, 0 }, doubles({ { { 0, 2 }, { 3, 1 } }, { { 1, 2 }, { 2, 4 } } }):det():totable())
    assert.equal(1, gpu.zeros({ 0, 0 }, { dtype = "float64" }):det())
  end)

  it("has a sign of 0 and no finite logarithm for a singular matrix", function()
    assert.same({ 0, -math.huge }, { doubles({ { 0, 2, 1 }, { 0, 4, 5 }, { 0, 1, 1 } }):slogdet() })
  end)

  it("overflows and underflows only if the result does", function()
    assert_near(-1, diagonal({ 1e300, 1e300, -1e-300, 1e-300 }):det())
    assert.equal(math.huge, diagonal({ 1e300, 1e300 }):det())
    assert_near({ -1, 600 * math.log(10) }, { diagonal({ 1e300, -1e300 }):slogdet() })
  end)

  it("is found with a subnormal pivot #cpu", function()
    assert.equal(2 ^ -1031, doubles({ { 2 ^ -1030, 1 }, { 2 ^ -1031, 1 } }):det())
  end)
end)

describe("lu", function()
  it("gives SciPy's rows and triangles, also of a singular or a tall matrix", function()
    local p, l, u = doubles({ { 1, 2 }, { 2, 5 }, { 4, 4 } }):lu({ p_indices = true })
    assert_near({ { 3, 2, 1 }, { { 1, 0 }, { 0.5, 1 }, { 0.25, 1 / 3 } }, { { 4, 4 }, { 0, 3 } } }, { p, l, u })
    p, l, u = doubles({ { 1, 2 }, { 2, 4 } }):lu({ p_indices = true })
    assert_near({ { 2, 1 }, { { 1, 0 }, { 0.5, 1 } }, { { 2, 4 }, { 0, 0 } } }, { p, l, u })
  end)

  it("gives a permutation that multiplies from the left", function()
    local rows = { { 1, 2, 3 }, { 4, 5, 6 }, { 7, 8, 10 } }
    local p, l, u = doubles(rows):lu()
    assert_near(rows, p:matmul(l):matmul(u))
  end)
end)

describe("solve_triangular", function()
  it("reads only the elements that it is told to", function()
    local b = doubles({ 4, 8 })
    assert_near({ 1, 2 }, doubles({ { 2, 1 }, { 0 / 0, 4 } }):solve_triangular(b))
    local lower = doubles({ { 0, 1 / 0 }, { 3, 0 / 0 } })
    assert_near({ 4, -4 }, lower:solve_triangular(b, { lower = true, unit_diagonal = true }))
  end)

  it("says which matrix has a zero on its diagonal", function()
    local a = doubles({ { { 1, 1 }, { 0, 1 } }, { { 1, 1 }, { 1, 0 } } })
    raises(function() a:solve_triangular(a) end, "solve_triangular: matrix {2} of the batch is singular")
  end)
end)

describe("the eigenvalues and singular values", function()
  it("of a real matrix are exactly conjugate, with vectors to match", function()
    local values, vectors = doubles({ { 1, -2 }, { 2, 1 } }):eig()
    assert_near({ { 1, 2 }, { 1, -2 } }, values)
    local w, v = values:totable(), vectors:totable()
    assert.same({ w[1].re, w[1].im }, { w[2].re, -w[2].im })
    for j, turn in ipairs({ -1, 1 }) do
      assert_near({ -turn * v[1][j].im, turn * v[1][j].re }, v[2][j])
      assert_near(0.5, v[1][j].re ^ 2 + v[1][j].im ^ 2)
    end
  end)

  it("come without the vectors too", function()
    local a = doubles({ { 1, 2 }, { 2, 1 } })
    assert_near({ -1, 3 }, a:eigvalsh())
    assert_near({ 3, 1 }, a:svdvals())
    assert_near({ { 1, 2 }, { 1, -2 } }, doubles({ { 1, -2 }, { 2, 1 } }):eigvals())
  end)
end)

describe("the functions that follow from those", function()
  it("fit a line, and give the shortest of many solutions", function()
    local x, residuals, rank = doubles({ { 1, 0 }, { 1, 1 }, { 1, 2 } }):lstsq(doubles({ 1, 3, 4 }))
    assert_near({ { 7 / 6, 1.5 }, 1 / 6, 2 }, { x, residuals, rank })
    x, residuals, rank = doubles({ { 1, 1 }, { 1, 1 }, { 1, 1 } }):lstsq(doubles({ 1, 2, 3 }))
    assert_near({ { 1, 1 }, 2, 1 }, { x, residuals, rank })
  end)

  it("fit a tall system to a right-hand side whose norm overflows", function()
    local a, b = {}, {}
    for i = 1, 16 do a[i], b[i] = { 1, i == 1 and 1 or 0 }, { 3, (-1) ^ i * 1e308 } end
    local x = doubles(a):lstsq(doubles(b)):totable()
    assert_near({ 3, 0, 1 / 15, -16 / 15 }, { x[1][1], x[2][1], x[1][2] / 1e308, x[2][2] / 1e308 })
  end)

  it("drop the singular values below the cutoff", function()
    local a = diagonal({ 2, 1e-3 })
    assert.same({ 2, 1 }, { a:matrix_rank(), a:matrix_rank({ atol = 0.01 }):item() })
    assert_near({ { 0.5, 0 }, { 0, 0 } }, a:pinv({ rtol = 0.01 }))
  end)

  it("raise a matrix to any whole power, in a new array", function()
    local a = doubles({ { 1, 1 }, { 1, 0 } })
    assert.same({ { 89, 55 }, { 55, 34 } }, a:matrix_power(10):totable())
    assert.same({ { 1, 0 }, { 0, 1 } }, a:matrix_power(0):totable())
    assert_near({ { 1, -1 }, { -1, 2 } }, a:matrix_power(-2))
    a:matrix_power(1):fill_(0)
    assert.equal(1, a[{ 1, 1 }])
  end)
end)

describe("a norm", function()
  it("neither overflows nor underflows", function()
    for _, unit in ipairs({ 1, 2 ^ 1000, 2 ^ -1060, 0 }) do
      assert.equal(13 * unit, doubles({ 5 * unit, -12 * unit }):norm())
    end
    assert.equal(math.huge, doubles({ 1, -math.huge }):norm())
    assert.equal("nan", tostring(doubles({ 1, 0 / 0 }):norm()):match("nan"))
    assert.equal(5 * 2 ^ 100, gpu.array({ 3 * 2 ^ 100, 2 ^ 102 }):norm())
  end)

  it("of a matrix takes its rows and columns in the order of dims", function()
    local a = doubles({ { 1, -2 }, { 3, 4 } })
    assert.same({ 6, 7 }, { a:norm({ ord = 1 }):item(), a:matrix_norm({ ord = 1, dims = { 2, 1 } }):item() })
  end)
end)

describe("the further linear algebra", function()
  local NAMES = { "det", "slogdet", "lu", "eig", "eigvals", "eigvalsh", "svdvals", "pinv", "matrix_rank" }

  it("refuses NaN under the caller's name, and keeps no memory", function()
    local a = doubles({ { 1, 0 }, { 0, 0 / 0 } })
    for _, name in ipairs(NAMES) do
      assert.is_true(support.growth("live_bytes", function()
        raises(function() gpu[name](a) end, name .. ": the matrix holds NaN or infinity")
      end) <= 0)
    end
    raises(function() a:lstsq(a) end, "lstsq: the matrix holds NaN or infinity")
    raises(function() a:solve_triangular(a) end, "solve_triangular: the matrix holds NaN or infinity")
  end)

  it("refuses what it cannot take", function()
    local wide = doubles({ { 1, 2, 3 }, { 4, 5, 6 } })
    for _, name in ipairs({ "det", "eig" }) do
      raises(function() gpu[name](wide) end, name .. ": expected a square matrix, got shape {2, 3}")
    end
    raises(function() wide:matrix_power(2) end, "matrix_power: expected a square matrix")
    raises(function() wide:matrix_power(0.5) end, "the exponent must be a whole number")
    raises(function() wide:lstsq(wide[1]) end, "does not fit a right-hand side of shape {3}")
    raises(function() wide:expand({ 4, 2, 3 }):lstsq(wide:expand({ 5, 2, 3 })) end, "shape {4, 2, 3} does not fit")
    raises(function() wide:pinv({ rtol = -1 }) end, "'rtol' must be 0 or more")
    raises(function() wide:norm(1) end, "write { ord = 1 } or { dims = 1 }")
    raises(function() wide:norm({ ord = 3 }) end, "norm: for a matrix, option 'ord' is")
    raises(function() wide:vector_norm({ ord = "fro" }) end, "for a vector, option 'ord' is a number")
    raises(function() wide[1]:matrix_norm() end, "expected a matrix, got shape {3}")
    raises(function() wide[1][{ { 1, 1 } }]:expand({ 50000, 50000 }):det() end, "the limit is 2^31 - 1 elements")
  end)

  it("is replayed by a graph, with its Lua numbers and its gradient", function()
    local graph = gpu.graph(function(a) return a:det(), gpu.grad(gpu.det)(a), a:matrix_rank() end)
    for k = 1, 3 do assert_near({ k - 6, { { 1, -3 }, { -2, k } }, 2 }, { graph(doubles({ { k, 2 }, { 3, 1 } })) }) end
    local slope = gpu.graph(gpu.grad(function(a) return a:norm({ ord = 1 }) + a[1] end))
    for _ = 1, 2 do assert_near({ 2, -1 }, slope(doubles({ 3, -4 }))) end
  end)

  it("has finite gradients at a zero vector and at equal singular values #gpu", function()
    assert_near({ 0, 0 }, gpu.grad(gpu.norm)(doubles({ 0, 0 })))
    assert_near({ { -1, -1 }, { -1, -1 } }, gpu.grad(function(a) return a:pinv():sum() end)(diagonal({ 1, 1 })))
  end)
end)

-- A GPU picks its routine by the batch and the size.
for _, dtype in ipairs({ "float32", "float64", "complex64", "complex128" }) do
  for _, size in ipairs({ { 1, 5 }, { 5, 4 }, { 2, 40 }, { 2, 140 } }) do
    it(("a batch of %d %s matrices of order %d has small residuals #gpu"):format(size[1], dtype, size[2]), function()
      local n, wide = size[2], { dtype = "float64" }
      local a = gpu.randn({ size[1], n, n }, wide)
      if dtype:find("complex") then a = a + gpu.randn(a.shape, wide) * ffi.new("complex", 0, 1) end
      a = (a / (4 * math.sqrt(n)) + gpu.eye(n, wide):flip(1)):astype(dtype)
      local function assert_close(expected, got)
        assert.is_true((got - expected):abs():max() < ((dtype == "float32" or dtype == "complex64") and 1e-3 or 1e-11))
      end
      local p, l, u = a:lu()
      assert_close(a, p:matmul(l):matmul(u))
      assert_close(a, u:matmul(u:solve_triangular(a)))
      assert_close(a, l:matmul(l:solve_triangular(a, { lower = true })))
      assert_close(a, u[1]:matmul(u[1]:solve_triangular(a)))
      local values, vectors = a:eig()
      assert_close(vectors * values:unsqueeze(-2), a:matmul(vectors))
      assert_close(1, vectors:norm({ dims = -2 }))
      assert_close(1, a:eigvals():prod(-1) / a:det())
      assert_close(a:svdvals():log():sum(-1), select(2, a:slogdet()))
      assert_close(a:svdvals():square():flip(-1), a:matmul(a:transpose(-1, -2):conj()):eigvalsh())
      assert_close(a:inv(), a:pinv())
      a[{ {}, {}, 2 }] = 0
      assert_close(0, a:det())
      assert_close(n - 1, a:matrix_rank())
    end)
  end
end
