local files = require("spec.io.support")
local gpu = require("perigee")
local sparse = require("perigee.sparse")
local support = require("spec.support")
local twins = require("spec.graph.twins")

local raises = support.raises

local function doubles(values) return gpu.array(values, { dtype = "float64" }) end
local function small() return sparse.coo({ 3, 1, 3, 1 }, { 1, 2, 1, 3 }, doubles({ 1, 2, 3, 5 }), { 3, 3 }) end
local SMALL = { { 0, 2, 5 }, { 0, 0, 0 }, { 4, 0, 0 } }

describe("a sparse matrix", function()
  it("adds the values at one place, and is made from diagonals and dense arrays", function()
    assert.same(SMALL, small():todense():totable())
    assert.same({ 2, 5, 4 }, sparse.from_dense(doubles(SMALL)).values:totable())
    assert.same({ { 0, 7, 0 }, { 3, 0, 7 } }, sparse.diags({ doubles({ 3 }), 7 }, { -1, 1 },
      { 2, 3 }):todense():totable())
    assert.equal("[sparse float64 3x3 with 3 entries, on " .. small().device .. "]", tostring(small()))
  end)

  it("is transposed, added, scaled and summed", function()
    local m = small()
    assert.same({ { 0, 4, 8 }, { -1, 0, 0 }, { 5.5, 0, 0 } }, (2 * m - m:t() / 2):todense():totable())
    assert.same({ 11, { 4, 2, 5 }, { 7, 0, 4 } }, { m:sum(), m:sum(1):totable(), m:sum(2):totable() })
    assert.same({ 0, 0, 0 }, (m + -m).values:totable())
    assert.same({ 1, 2 }, sparse.from_dense(doubles({ { 1, 5 }, { 0, 2 }, { 3, 3 } })):diagonal():totable())
  end)

  it("multiplies rows that are empty, short, or longer than several tiles", function()
    local rows, columns, values, x, expected = {}, {}, {}, {}, {}
    for j = 1, 7000 do x[j] = { j % 5, -(j % 3) } end
    for i = 1, 6000 do
      expected[i] = { 0, 0 }
      local length = ({ [1] = 2047, [2] = 7000, [3] = 2048, [900] = 5000, [6000] = 3000 })[i] or i < 1000 and i % 40
        or 0
      for n = 1, length do
        local j, at = (i + n) % 7000 + 1, #rows + 1
        rows[at], columns[at], values[at] = i, j, n % 7 - 3
        expected[i] = { expected[i][1] + values[at] * x[j][1], expected[i][2] + values[at] * x[j][2] }
      end
    end
    assert.is_true(sparse.coo(rows, columns, doubles(values),
      { 6000, 7000 }):matmul(doubles(x)):equal(doubles(expected)))
    local square, v = sparse.coo(rows, columns, doubles(values), { 7000, 7000 }), doubles(x)[{ {}, 1 }]
    local _, dot = require("perigee.sparse.matrix").multiply_and_dot(square, v, v + 1)
    assert.equal(square:matmul(v):dot(v + 1), dot:item())
    assert.same({ 0, 0 }, sparse.coo({}, {}, doubles({}), { 2, 1 }):matmul(doubles({ 1 })):totable())
  end)

  it("multiplies complex numbers #gpu", function()
    local dense, x = gpu.array({ { 1i, 2 }, { 0, 3i } }), gpu.array({ 2i, 1 })
    assert.is_true(sparse.from_dense(dense):matmul(x):equal(dense:matmul(x)))
  end)

  it("has gradients by its values and by the vector, in a graph too", function()
    local m, w = small(), { values = doubles({ 2, 5, 4 }), x = doubles({ 1, 2, 3 }) }
    local step = gpu.grad(function(own) return m:with_values(own.values):matmul(own.x):sum() end)
    assert.same({ { 2, 3, 1 }, { 4, 2, 5 } }, { step(w).values:totable(), step(w).x:totable() })
    assert.equal(1, twins(function() return function() return step(w) end end, 2))
    local function scoped(x) return gpu.scope(function() return small():matmul(x):sum() end) end
    assert.same({ 4, 2, 5 }, gpu.grad(scoped)(w.x):totable())
  end)

  it("refuses bad input at the caller's line", function()
    local m = small()
    raises(function() sparse.coo({ 1, 0 }, { 1, 1 }, 1, { 2, 2 }) end, "coo: entry 2 has the row 0, but there are 2")
    raises(function() sparse.coo({ 1 }, { 1, 1 }, 1, { 2, 2 }) end, "coo: got 1 rows, 2 columns")
    raises(function() sparse.coo({}, {}, 1, { 2 ^ 31, 2 }) end, "coo: an extent is from 0 to")
    raises(function() sparse.diags({ { 1, 2 } }, { 1 }, { 2, 2 }) end, "diags: diagonal 1 has 1 elements")
    raises(function() m:matmul(gpu.empty(2)) end, "matmul: expected a vector or a matrix of 3 rows")
    raises(function() local _ = m * gpu.empty(3) end, "m:matmul(x)")
    raises(function() local _ = m + 1 end, "+: expected a sparse matrix, got 1")
  end)
end)

describe("an iterative solver", function()
  local b = doubles({ 1, 2, 3, 4, 5 })
  local function band(below) return sparse.diags({ doubles(below), 4, -1 }, { -1, 0, 1 }, { 5, 5 }) end

  it("solves with a matrix or a function, and counts its iterations", function()
    for method, m in pairs({ cg = band(-1), bicgstab = band(2) }) do
      local x, report = sparse[method](m, b * 1e200, { rtol = 1e-12 })
      assert.is_true(report.converged and report.iterations <= 5 and report.residual < 1e190, method)
      assert.is_true(m:matmul(x / 1e200):allclose(b), method)
      local again, second = sparse[method](function(v) return m:matmul(v) end, b, { x0 = x / 1e200 })
      assert.is_true(again:allclose(x / 1e200) and second.iterations == 0, method)
    end
  end)

  it("takes one iteration with the inverse as its preconditioner", function()
    local _, report = sparse.cg(function(v) return v * b end, b, { preconditioner = function(r) return r / b end })
    assert.equal(1, report.iterations)
  end)

  it("goes by the true residual", function()
    local x = sparse.cg(band(-1), b, { x0 = doubles({ 3, 1, 4, 1, 5 }) * 1e17, maxiter = 200 })
    assert.is_true(band(-1):matmul(x):allclose(b, { rtol = 1e-3 }))
    raises(function() sparse.cg(band(-1) * math.pi, b, { rtol = 1e-30, maxiter = 999 }) end, "more digits")
    raises(function() sparse.cg(band(-1) * 1e-200, b * 1e200) end, "more digits or range than float64")
  end)

  it("lets a function give the same array each time", function()
    local m, out = band(2), b:zeros_like()
    local x = sparse.bicgstab(function(v)
      out:copy_from(m:matmul(v))
      return out
    end, b, { rtol = 1e-12 })
    assert.is_true(m:matmul(x):allclose(b) and out:isfinite():all())
  end)

  it("has the gradient of the solution, even if it takes no step", function()
    local m = band(2)
    local x, adjoint = sparse.bicgstab(m, b, { rtol = 1e-12 }), sparse.bicgstab(m:t(), b, { rtol = 1e-12 })
    local found = gpu.grad(function(own)
      return (sparse.bicgstab(m:with_values(own.values), own.b, { x0 = x, rtol = 1e-9 }) * b):sum()
    end)({ values = m.values, b = b })
    local rows, columns = m:entries()
    assert.is_true(found.b:allclose(adjoint) and found.values:allclose(-adjoint[rows] * x[columns]))
    raises(function() gpu.grad(function(w) return sparse.cg(function(v) return v * w end, b):sum() end)(b) end,
      "cg: cannot differentiate by what the operator's function closes over")
  end)

  it("raises if it does not converge, unless it may give a part", function()
    raises(function() sparse.cg(band(-1), b, { maxiter = 2 }) end, "cg: the residual is still", "after 2 iterations")
    assert.is_false(select(2, sparse.cg(band(-1), b, { maxiter = 2, partial = true })).converged)
    raises(function() sparse.cg(function() end, b) end, "the operator must give an array of shape {5}, got nil")
    raises(function() sparse.cg(band(-1), b / 0) end, "not finite")
  end)
end)

describe("a Matrix Market file", function()
  local at = files.scratch()
  local function load(text) return sparse.load(support.write(at("m.mtx"), text)) end

  it("gives back what was saved", function()
    local m = small() / 3
    sparse.save(at("m.mtx"), m)
    assert.is_true(sparse.load(at("m.mtx")):todense():equal(m:todense()))
  end)

  it("may be symmetric, a pattern or dense, as other programs write them", function()
    local symmetric = "\239\187\191%%MatrixMarket matrix coordinate real Symmetric\r\n"
      .. "% note\r\n\r\n 2 2 2\r\n1 1 1.5D1\r\n2\t1 -2"
    assert.same({ { 15, -2 }, { -2, 0 } }, load(symmetric):todense():totable())
    assert.equal(1.5e-100, load(symmetric:gsub("D1", "-100")):todense():totable()[1][1])
    local start = "%%MatrixMarket matrix "
    assert.same({ { 0, 1 } }, load(start .. "coordinate pattern general\n1 2 1\n1 2\n"):todense():totable())
    assert.same({ { 1, 3 }, { 2, 4 } }, load(start .. "array integer general\n2 2\n1\n2\n3\n4\n"):totable())
  end)

  it("is refused with its line if it is damaged", function()
    local banner = "%%MatrixMarket matrix coordinate real general\n"
    raises(function() load("1 1 1\n") end, "expected a first line such as '%%MatrixMarket")
    raises(function() load(banner .. "2 2 1\n0 1 5\n") end, "line 3: the index 0 is not from 1 to 2")
    raises(function() load(banner .. "2 2 1\n1 1 5,5\n") end, 'line 3: expected a number, got the string "5,5"')
    support.write(at("m.mtx"), banner:gsub("real", "complex") .. "1 1 0\n")
    raises(function() sparse.load(at("m.mtx"), { dtype = "float64" }) end, "m.mtx: the file is complex")
    raises(function() load(banner .. "2 2 2\n1 1 5\n") end, "ends after 1 of its 2 entries")
    raises(function() load(banner .. "2 2 1e9\n") end, "line 2 promises 1000000000 entries")
    raises(function() load(banner:gsub("general", "symmetric") .. "2 2 2\n1 2 5\n2 1 5\n") end, "1 2 is given on both")
    raises(function() sparse.load(at("m.mtx"), { dtype = "int32" }) end, "load: option 'dtype' is float32")
    raises(function() sparse.load(at("absent.mtx")) end, "absent.mtx: No such file")
  end)
end)
