local gpu = require("perigee")
local support = require("spec.support")

local raises = support.raises
local ON_GPU = gpu.zeros({ 0 }).device:find("^cuda")
local TOLERANCE = { float32 = 2e-4, float64 = 1e-12, complex64 = 2e-4, complex128 = 1e-12 }

local function is_complex(dtype) return dtype:find("complex") ~= nil end

-- Made and compared on the host, so that few kernels are compiled.
local function random(shape, dtype)
  local count = is_complex(dtype) and 2 or 1
  for _, extent in ipairs(shape) do count = count * extent end
  local parts = {}
  for i = 1, count do parts[i] = math.random() - 0.5 end
  local real = ({ complex64 = "float32", complex128 = "float64" })[dtype] or dtype
  return gpu.array(parts, { dtype = real }):view(dtype):reshape(shape)
end

local function parts_of(a)
  local flat = a:contiguous():reshape(-1)
  return flat:view(({ complex64 = "float32", complex128 = "float64" })[a.dtype] or a.dtype):totable()
end

local function assert_close(expected, got)
  assert.same(expected.shape, got.shape)
  assert.equal(expected.dtype, got.dtype)
  local x, y, largest = parts_of(expected), parts_of(got), 0
  for i = 1, #x do largest = math.max(largest, math.abs(x[i])) end
  for i = 1, #x do
    local is_close = math.abs(x[i] - y[i]) <= TOLERANCE[got.dtype] * largest
    if not is_close then assert.equal(x[i], y[i]) end
  end
end

local function assert_zero(a)
  for _, part in ipairs(parts_of(a)) do assert.equal(0, part) end
end

local function adjoint(a)
  local turned = a:transpose(-1, -2)
  return is_complex(a.dtype) and turned:conj() or turned
end

local function eye_like(a) return gpu.eye(a:size(-1), { dtype = a.dtype }):expand(a.shape) end

local function assert_orthonormal(columns)
  local product = adjoint(columns):matmul(columns)
  assert_close(eye_like(product), product)
end

local function assert_ordered(values, sign)
  for _, row in ipairs(values:reshape({ -1, values:size(-1) }):totable()) do
    for i = 2, #row do assert.is_true(sign * row[i] >= sign * row[i - 1]) end
  end
end

-- Positive definite, and far from singular.
local function definite(batch, n, dtype)
  local tall = random({ batch, 3 * n, n }, dtype)
  return adjoint(tall):matmul(tall)
end

local function assert_svd(a)
  local u, s, vh = a:svd({ full_matrices = false })
  assert_close(a, (u * s:unsqueeze(-2)):matmul(vh))
  assert_orthonormal(u)
  assert_orthonormal(adjoint(vh))
  assert_ordered(s, -1)
end

local function assert_eigh(a)
  local values, vectors = a:eigh()
  assert_close(a, (vectors * values:unsqueeze(-2)):matmul(adjoint(vectors)))
  assert_orthonormal(vectors)
  assert_ordered(values, 1)
end

-- A GPU picks its routine by the batch and the size.
local SIZES = ON_GPU and { { 1, 5 }, { 5, 4 }, { 2, 40 }, { 1, 140 } } or { { 1, 5 }, { 3, 4 } }

for _, dtype in ipairs(ON_GPU and { "float32", "float64", "complex64", "complex128" } or { "float32", "complex128" }) do
  for _, size in ipairs(SIZES) do
    local batch, n = unpack(size)
    describe(("a batch of %d %s matrices of order %d"):format(batch, dtype, n), function()
      it("is solved and inverted, and stays as it was", function()
        local a, b = definite(batch, n, dtype):flip(-1):clone(), random({ 2, batch, n, 3 }, dtype)
        local before = { parts_of(a), parts_of(b) }
        assert_close(b, a:matmul(a:solve(b)))
        assert_close(eye_like(a), a:matmul(a:inv()))
        assert.same(before, { parts_of(a), parts_of(b) })
      end)

      it("has a Cholesky factor", function()
        local a = definite(batch, n, dtype)
        local lower = a:cholesky()
        assert_close(a, lower:matmul(adjoint(lower)))
        assert_zero(lower[batch][1][{ { 2, n } }])
      end)

      it("has eigenvectors", function() assert_eigh(definite(batch, n, dtype)) end)

      for _, shape in ipairs({ { batch, n + 2, n }, { batch, n, n + 2 }, { batch, n, 2 * n + 1 } }) do
        local rows, columns = shape[2], shape[3]
        it(("has a QR and an SVD with %d rows and %d columns"):format(rows, columns), function()
          local a = random(shape, dtype)
          for mode, inner in pairs({ reduced = n, complete = rows }) do
            local q, r = a:qr({ mode = mode })
            if mode == "reduced" then assert.is_true(r:equal(a:qr({ mode = "r" }))) end
            assert.same({ batch, inner, columns }, r.shape)
            assert_close(a, q:matmul(r))
            assert_orthonormal(q)
            assert_zero(r[batch][inner][{ { 1, n - 1 } }])
          end
          assert_svd(a)
          local u, _, vh = a:svd()
          assert.same({ { batch, rows, rows }, { batch, columns, columns } }, { u.shape, vh.shape })
          assert_orthonormal(u)
          assert_orthonormal(vh)
        end)
      end
    end)
  end
end

describe("a decomposition", function()
  it("takes only a right-hand side of one dimension for a vector", function()
    local a = gpu.array({ { { 2, 0 }, { 0, 4 } }, { { 0, 1 }, { 1, 0 } } })
    assert.same({ { 1, 2 }, { 8, 2 } }, a:solve(gpu.array({ 2, 8 })):totable())
    assert.same({ 2, 2, 2 }, a:solve(gpu.eye(2)).shape)
  end)

  it("works in float32 for narrow integers, and in float64 for those that float32 would round", function()
    local inverse = gpu.array({ { 2, 0 }, { 0, 4 } }, { dtype = "int16" }):inv()
    assert.same({ "float32", { { 0.5, 0 }, { 0, 0.25 } } }, { inverse.dtype, inverse:totable() })
    local odd = gpu.array({ { 2 ^ 24 + 1 } }, { dtype = "int32" })
    assert.same({ 2 ^ 24 + 1 }, odd:eigh():totable())
    assert.same({ { 2 ^ 24 + 1 } }, gpu.eye(1):solve(odd):totable())
    assert.same({ { 2 ^ 24 + 1 } }, gpu.eye(1):matmul(odd):totable())
  end)

  it("takes a QR of a very wide matrix in a few times its memory", function()
    local output, status = support.run([[
      local columns = 2 ^ 22
      local q, r = gpu.full({ 1, columns }, 3):qr()
      assert(q[1][1] * r[1][columns] == 3)
      assert(gpu.stats().peak_bytes < 6 * 4 * columns)]])
    assert.same({ "", 0 }, { output, status })
  end)

  it("takes an SVD of a very tall matrix #gpu", function()
    local u, s, vh = gpu.full({ 2 ^ 24, 1 }, 3):svd({ full_matrices = false })
    assert.near(3 * 2 ^ 12, s[1], 1)
    assert.near(3, u[{ -1, 1 }] * s[1] * vh[{ 1, 1 }], 1e-3)
  end)

  for _, n in ipairs(ON_GPU and { 4, 40, 140 } or { 4 }) do
    it("takes matrices of low rank, and very large and very small ones, of order " .. n, function()
      for _, a in ipairs({ gpu.zeros({ n, n }), gpu.ones({ n, n }), definite(1, n, "float32")[1] * 1e-30,
        definite(1, n, "float32")[1] * 1e30 }) do
        assert_svd(a)
        assert_eigh(a)
        local q, r = a:qr()
        assert_close(a, q:matmul(r))
      end
    end)
  end

  it("takes empty matrices and empty batches", function()
    for _, shape in ipairs({ { 0, 0 }, { 0, 3, 3 }, { 2, 0, 0 } }) do
      local a = gpu.empty(shape)
      assert.same({ shape, shape, shape }, { a:inv().shape, a:cholesky().shape, select(2, a:eigh()).shape })
    end
    local a = gpu.empty({ 2, 0 })
    assert.same({ { 1, 0 }, { 0, 1 } }, a:svd():totable())
    assert.same({ { 1, 0 }, { 0, 1 } }, a:qr({ mode = "complete" }):totable())
  end)

  it("says which matrix is singular or not definite", function()
    local ones = gpu.ones({ 2, 2 })
    raises(function() ones:inv() end, "inv: the matrix is singular")
    raises(function() ones:solve(ones) end, "solve: the matrix is singular")
    raises(function() ones:cholesky() end, "cholesky: the matrix is not positive definite")
    local batch = gpu.eye(2):expand({ 2, 3, 2, 2 }):clone()
    batch[{ 2, 1 }] = ones
    raises(function() batch:inv() end, "matrix {2, 1} of the batch is singular")
    raises(function() batch:cholesky() end, "matrix {2, 1} of the batch is not positive definite")
    local overflowing = gpu.array({ { 1e-30, 0, 1e30 }, { 0, 1, 0 }, { 1e30, 0, 1 } })
    raises(function() overflowing:cholesky() end, "not positive definite")
  end)

  it("refuses factors that overflow, which would give a finite but wrong solution", function()
    -- In Wilkinson's matrix, elimination doubles the last column at each step.
    local n, rows = 140, {}
    for i = 1, n do
      rows[i] = {}
      for j = 1, n do rows[i][j] = (j == i or j == n) and 1 or j < i and -1 or 0 end
    end
    raises(function() gpu.array(rows):solve(gpu.ones({ n })) end, "solve: the matrix has no result in this dtype")
  end)

  it("has the stack that OpenBLAS's threaded elimination takes #cpu", function()
    local output, status = support.run([[
      local n = 1200
      local x = gpu.eye(n):solve(gpu.ones({ n, n }))
      for _, row in ipairs(x:totable()) do
        for i = 1, n do assert(row[i] == 1) end
      end]], { OPENBLAS_NUM_THREADS = "2" })
    assert.same({ "", 0 }, { output, status })
  end)

  it("refuses NaN and infinity, and keeps no memory", function()
    local a = gpu.eye(3):expand({ 2, 3, 3 }):clone()
    for _, bad in ipairs({ 0 / 0, -1 / 0 }) do
      a[{ 2, 3, 1 }] = bad
      for _, name in ipairs({ "inv", "cholesky", "qr", "eigh", "svd" }) do
        support.settle()
        assert.equal(0, support.growth("live_bytes", function()
          raises(function() gpu[name](a) end, name .. ": matrix {2} of the batch holds NaN or infinity")
        end))
      end
    end
  end)

  it("refuses what it cannot take", function()
    local wide, eye = gpu.ones({ 2, 3 }), gpu.eye(2)
    raises(function() wide:inv() end, "expected a square matrix, got shape {2, 3}")
    raises(function() wide[1]:qr() end, "expected a matrix, got shape {3}")
    raises(function() eye:solve(wide[1]) end, "does not fit a right-hand side of shape {3}")
    raises(function() gpu.zeros({ 2, 2 }, { dtype = "float16" }):svd() end, "astype")
    raises(function() eye:qr({ mode = "raw" }) end, "\"complete\" or \"r\"")
    raises(function() eye:cholesky({ upper = true }) end, "takes no options")
    raises(function() gpu.ones({ 1, 1 }):expand({ 50000, 2 }):svd() end, "the limit is 2^31 - 1 elements")
  end)

  it("takes more matrices than a library does at once #gpu", function()
    local a = definite(1, 3, "float32") * gpu.linspace(1, 2, 70000):reshape({ -1, 1, 1 })
    local lower, close = a:cholesky(), { atol = 1e-4 }
    assert.is_true(a:matmul(a:inv()):allclose(eye_like(a), close))
    assert.is_true(lower:matmul(adjoint(lower)):allclose(a, close))
    assert.is_true(a:eigh():allclose(select(2, a:svd()):flip(-1), close))
  end)
end)
