-- For each function that has a rule, calls to check it by. A case is a function and its arguments' shapes. One that is
-- marked `wide` runs only on a GPU, where compiling takes less of the specs' time.

local ffi = require("ffi")
local gpu = require("perigee")

local cases = {}

local V, M, COLUMN, SQUARE = { 5 }, { 3, 4 }, { 3, 1 }, { 3, 3 }
local I = ffi.new("complex", 0, 1)

local function add(name, fn, ...)
  cases[name] = cases[name] or {}
  table.insert(cases[name], { fn, ... })
  return cases[name][#cases[name]]
end

local function wide(...) add(...).wide = true end

local function method(name, shape, ...)
  local given = { ... }
  return add(name, function(a) return (a[name](a, unpack(given))) end, shape)
end

local function indices(...) return gpu.array({ ... }, { dtype = "int64" }) end

for name in ("abs acos asin asinh atan atanh conj cos cosh erf exp expm1 log log10 log1p log2 negative positive real "
  .. "reciprocal rsqrt sigmoid sign sin sinh sqrt square tan tanh"):gmatch("%S+") do
  method(name, V)
end
for name in ("add subtract multiply divide pow remainder maximum minimum hypot atan2 logaddexp copysign nextafter")
  :gmatch("%S+") do
  add(name, gpu[name], V, V)
  wide(name, gpu[name], M, COLUMN)
  wide(name, function(a) return gpu[name](a, 0.45) + gpu[name](0.45, a) end, V)
end
add("add", gpu.add, COLUMN, { 4 })
add("pow", function(a) return a ^ 3 + a ^ 2 + a ^ 0 + 2 ^ a end, V)
add("acosh", function(a) return (a + 1):acosh() end, V)
add("abs", function(a, b) return (a - 0.5):abs() + (a * I + b):exp():abs() end, V, V)
wide("sign", function(a, b) return (a * I + b):sign():imag() end, V, V)
add("imag", function(a, b) return ((a * I + b):conj() ^ 3):imag() end, V, V)
add("clip", function(a, low, high) return a:clip(low - 0.2, high) end, M, M, M)
wide("clip", function(a) return a:clip(nil, 0.5) + a:clip(0.4) end, M)
add("where", function(a, b) return gpu.where(a:gt(0.5), a, b) end, V, V)

local factor = 1.5
local branching = gpu.elementwise(function(x, y)
  local sum = x > 0.5 and math.sin(x * y) or math.sqrt(math.max(x - 0.3, 0)) / y
  for i = 1, 3 do sum = sum * 0.5 + x ^ i * factor end
  while sum > 1 do sum = sum / (1 + y) end
  return sum + math.floor(x * 3)
end)
add("a Lua function", branching, M, { 4 })
wide("a Lua function", gpu.elementwise(function(x, y)
  return math.exp(x) * math.log(y) + math.log10(x) + math.log(y, 3) + math.cos(x) * math.tan(y) + math.asin(x)
    + math.acos(y) + math.atan(x) + math.sinh(x) * math.cosh(y) + math.tanh(x) + math.atan2(x, y) + math.abs(x - 0.5)
    + math.min(x, y) + x % y + math.fmod(y, x) + x ^ y - math.ldexp(x, 2) + math.frexp(y) + select(2, math.modf(3 * x))
end), M, M)

for name in ("sum prod mean var std min max findmin findmax"):gmatch("%S+") do
  method(name, M, 2)
  method(name, M).wide = name ~= "sum" and name ~= "findmax"
  method(name, { 2, 3, 4 }, { dims = { 1, -1 }, keepdims = true }).wide = true
end
method("var", M, { dims = 1, correction = 1 }).wide = true
for _, name in ipairs({ "cumsum", "cumprod", "softmax" }) do
  method(name, M, 1)
  method(name, M).wide = true
end
add("bincount", function(w) return indices(0, 2, 2, 1, 2):bincount({ weights = w }) end, V)
add("histogram", function(w)
  return (gpu.array({ 0, 0.5, 2, 1.5, 7 }):histogram({ bins = 2, range = { 0, 2 }, weights = w }))
end, V)

for name in ("array asarray clone contiguous t transpose flip fftshift ifftshift"):gmatch("%S+") do
  add(name, function(a) return gpu[name](a) end, M)
end
add("contiguous", function(a) return a:t():contiguous() end, M)
add("astype", function(a) return a:astype("complex128"):real() end, V)
add("to", function(a) return a:to("host") end, V)
method("reshape", M, { 2, -1 })
add("reshape", function(a) return a:reshape({ 2, 6 }):t() end, M)
method("expand", COLUMN, { 2, 3, 4 })
method("squeeze", COLUMN)
method("unsqueeze", M, 2)
method("permute", { 2, 3, 4 }, { 2, -1, 1 })
method("roll", M, { 1, -2 }, { 1, 2 })
method("roll", M, 5).wide = true
method("tile", M, { 2, 1, 3 })
for _, mode in ipairs({ "constant", "edge", "reflect", "wrap" }) do
  method("pad", M, { { 1, 0 }, { 2, 5 } }, { mode = mode }).wide = mode == "edge" or mode == "wrap"
end
add("concat", function(a, b) return gpu.concat({ a, b, a }, -1) end, M, COLUMN)
add("stack", function(a, b) return gpu.stack({ a, b }, 2) end, M, M)
method("take", M, { 2, -1, 2 }, 2)
method("take", M, { 7, 7, -12 })
add("take_along", function(a) return a:take_along(indices({ 2, 2 }, { -1, 1 }, { 3, 4 }), 2) end, M)
add("take_along", function(a) return a:take_along(indices({ 2 }, { -1 }, { 3 }), 2) end, M)
method("sort", M, { dim = 1, descending = true })
method("topk", M, 2)
method("unique", V)

local KEYS = {
  2, { 2, -1 }, { {}, { 2, -2 } }, { { -1, 1, -2 }, { 1, 4, 3 } }, { { 2, 1 } },
  function() return indices(3, 1, 3) end,
  function() return { { 2, 3 }, indices({ 4, 1 }, { 4, 4 }) } end,
  function() return gpu.array({ true, false, true }) end,
  function() return { 2, gpu.array({ true, false, true, true }) } end,
}
for _, given in ipairs(KEYS) do
  local function key() return type(given) == "function" and given() or given end
  if given ~= KEYS[5] then add("index", function(a) return a[key()] end, M) end
  for _, spreads in ipairs({ false, true }) do
    add("assignment", function(a, b)
      local written, part = a:clone(), b[key()]
      written[key()] = spreads and b:reshape(12)[{ { 5, 5 } }]:reshape({}) or part * part
      return written
    end, M, M).wide = spreads and given ~= KEYS[8]
  end
end
add("assignment", function(a, b)
  a[indices(1, 3, 1)] = b
  return a
end, M, M)
add("copy_from", function(a, b)
  a:t()[{ { 2, 3 } }]:flip():copy_from(b)
  return a
end, M, { 3 })
add("index_add_", function(a, b) return a:index_add_({ 2, 2, -1 }, b, 2) end, M, SQUARE)
add("index_min_", function(a, b) return a:index_min_({ 2, 2, -1 }, b, 2) end, M, SQUARE)
wide("index_max_", function(a, b) return a:index_max_({ 2, 2, -1 }, b, 2) end, M, SQUARE)
add("index", function(a) return a[{ indices(1, 3, 1), indices(2, -1, 2) }] end, M)
wide("assignment", function(a, b) return a:put_along_({ { 1, 1, 2 } }, b, 2) end, M, SQUARE)
method("sliding_windows", V, 3)
wide("sum", function(a) return a:sum({ dim = 2, dtype = "float64" }) end, M)
wide("sort", function(a) return a:sort({ dims = 1 }) end, M)
for name in ("add_ subtract_ multiply_ divide_"):gmatch("%S+") do
  add(name, function(a, b) return a[name](a, b) end, V, V)
end
add("fill_", function(a, b)
  a[1]:fill_(2)
  a[2]:fill_(b[3])
  return a
end, M, V)
add("copy_to", function(a, b) return b:copy_to(a) end, M, { 4 })

add("matmul", gpu.matmul, M, { 4, 2 })
add("matmul", function(a, b) return a:t():matmul(b:t()) end, M, { 2, 3 })
for _, shapes in ipairs({ { { 4 }, { 4 } }, { M, { 4 } }, { { 3 }, { 2, 3, 4 } }, { { 2, 3, 4 }, { 4, 2 } },
  { { 2, 1, 3, 4 }, { 3, 4, 2 } }, { { 2, 3, 4 }, { 4 } } }) do
  add("matmul", gpu.matmul, unpack(shapes))
end

local function dominant(a) return a + gpu.eye(3, { dtype = "float64" }) * 3 end
local function symmetric(a) return dominant(a + a:transpose(-1, -2)) end

add("solve", function(a, b) return dominant(a):solve(b) end, SQUARE, M)
wide("solve", function(a, b) return dominant(a):solve(b) end, { 2, 3, 3 }, { 3 })
add("inv", function(a) return dominant(a):inv() end, SQUARE)
add("cholesky", function(a) return symmetric(a):cholesky() end, SQUARE)
-- The vectors' signs are arbitrary, so they enter squared.
add("eigh", function(a)
  local values, vectors = symmetric(a):eigh()
  return vectors * vectors * values
end, SQUARE)
for i, shape in ipairs({ { 3, 4 }, { 4, 3 }, { 2, 3, 3 } }) do
  add("qr", function(a)
    local q, r = a:qr()
    return (q * q):matmul(r * r)
  end, shape).wide = i > 1
  add("svd", function(a)
    local u, s, vh = a:svd({ full_matrices = false })
    return (u * u * s:unsqueeze(-2)):matmul(vh * vh)
  end, shape).wide = i > 1
end

local function parts(z) return z:real() + z:imag() * 2 end

add("eigvalsh", function(a) return symmetric(a):eigvalsh() end, SQUARE)
add("svdvals", gpu.svdvals, M)
add("det", gpu.det, SQUARE)
wide("det", function(a, b) return parts((a + b * I):det()) end, { 2, 3, 3 }, SQUARE)
add("slogdet", function(a) return (select(2, a:slogdet())) end, SQUARE)
wide("slogdet", function(a, b)
  local sign, logarithm = (a + b * I):slogdet()
  return parts(sign) + logarithm
end, { 2, 3, 3 }, SQUARE)
add("eig", function(a) return (a - a:t() * 0.7):eig():abs() end, SQUARE)
wide("eig", function(a, b) return parts((a + b * I):eig():exp():sum(1)) end, SQUARE, SQUARE)
add("solve_triangular", gpu.solve_triangular, SQUARE, M)
wide("solve_triangular", function(a, b) return a:solve_triangular(b, { lower = true, unit_diagonal = true }) end,
  { 2, 3, 3 }, { 3 })
for i, shape in ipairs({ { 3, 4 }, { 5, 3 }, { 2, 3, 3 } }) do
  add("lu", function(a)
    local _, l, u = a:lu({ p_indices = i > 1 })
    return (l * l):matmul(u * u)
  end, shape).wide = i > 1
  add("pinv", gpu.pinv, shape).wide = i > 1
  wide("lstsq", function(a, b)
    local x, residuals, _, s = a:lstsq(b)
    return x + residuals:unsqueeze(-2) + s:sum({ dims = -1, keepdims = true }):unsqueeze(-1)
  end, shape, { 2, shape[#shape - 1], 2 })
end
wide("pinv", function(a, b) return parts((a + b * I):pinv()) end, M, M)
wide("pinv", function(a, b) return a:matmul(b):pinv({ rtol = 1e-9 }) end, { 4, 2 }, { 2, 3 })
wide("lstsq", function(a, b) return parts((a + a * a * I):lstsq(b * I + 1)) end, { 4, 3 }, { 4 })
method("matrix_power", SQUARE, 5).wide = true
method("norm", V).wide = true
for _, ord in ipairs({ 1, 3, -1.5, math.huge }) do method("vector_norm", M, { ord = ord, dims = 2 }).wide = true end
for _, ord in ipairs({ "nuc", 2, -1 }) do method("matrix_norm", M, { ord = ord }).wide = true end

for name in ("fft ifft rfft irfft fftn ifftn rfftn irfftn"):gmatch("%S+") do
  local function transform(how)
    return function(a, b) return parts(gpu[name](name:find("^r") and a + b or a + b * I, how)) end
  end
  add(name, transform(nil), M, M)
  for _, n in ipairs({ 2, 5 }) do
    local how = name:find("n$") and { s = { 6, n }, dims = { 2, 1 }, norm = "ortho" }
      or { n = n, dim = 1, norm = "forward" }
    add(name, transform(how), M, M).wide = n == 2 or not name:find("r")
  end
end

return cases
