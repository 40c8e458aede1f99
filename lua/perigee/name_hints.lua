-- What to write in place of the names that users of NumPy and Torch try first. Spelling alone misleads them: the
-- nearest name to `median` is `mean`, and to `arcsin` it is `argmin`.

local name_hints = {}

---@type table<string, string>
local COUNTERPARTS = {
  arange = "gpu.range(first, last), which includes both ends",
  identity = "gpu.eye(n)",
  random = "gpu.rand, gpu.randn or gpu.randint",
  linalg = "a:solve(b), a:inv(), a:svd() and so on",
  dist = 'require("perigee.dist")',
  nn = 'require("perigee.nn")',
  optim = 'require("perigee.optim")',
  compile = "gpu.graph(fn)",
  jit = "gpu.graph(fn)",
  pi = "math.pi",
  inf = "math.huge",
  newaxis = "a:unsqueeze(dim)",
  concatenate = "gpu.concat(list, dim)",
  cat = "gpu.concat(list, dim)",
  savez = "gpu.save(path, { name = a })",
  savez_compressed = "gpu.save(path, { name = a }, { compress = true })",
  save = "gpu.save(path, a)",
  T = "a:t() or a:transpose()",
  ndim = "#a.shape",
  tolist = "a:totable()",
  copy = "a:clone() or a:copy_from(b)",
  flatten = "a:clone():reshape(-1)",
  ravel = "a:contiguous():reshape(-1)",
  expand_dims = "a:unsqueeze(dim)",
  broadcast_to = "a:expand(shape)",
  swapaxes = "a:transpose(dim1, dim2)",
  ascontiguousarray = "a:contiguous()",
  cpu = 'a:to("cpu:0"), or a:to("host") to stay with the device',
  cuda = 'a:to("cuda:0")',
  sub_ = "a:subtract_(b)",
  mul_ = "a:multiply_(b)",
  div_ = "a:divide_(b)",
  power = "a:pow(b)",
  clamp = "a:clip(low, high)",
  arcsin = "a:asin()",
  arccos = "a:acos()",
  arctan = "a:atan()",
  arctan2 = "a:atan2(b)",
  array_equal = "a:equal(b)",
  argwhere = "a:nonzero()",
  take_along_axis = "a:take_along(indices, dim)",
  dot = "a:matmul(b)",
  mm = "a:matmul(b)",
  outer = "a:unsqueeze(2) * b",
  inverse = "a:inv()",
  fft2 = "a:fftn({ dims = { -2, -1 } })",
  ifft2 = "a:ifftn({ dims = { -2, -1 } })",
  rfft2 = "a:rfftn({ dims = { -2, -1 } })",
  irfft2 = "a:irfftn({ dims = { -2, -1 } })",
}

---@type table<string, true>
local LACKING = {}
for name in ("cov det diag diff eig einsum lstsq median meshgrid numpy pinv quantile trace tril triu"):gmatch("%S+") do
  LACKING[name] = true
end

--- The tail of a message about a name that Perigee spells otherwise.
---@param name any
---@return string?
function name_hints.counterpart(name) return COUNTERPARTS[name] and "; write " .. COUNTERPARTS[name] end

--- The same, or a tail that says there is no such function.
---@param name any
---@return string?
function name_hints.hint(name)
  return LACKING[name] and "; Perigee has no such function" or name_hints.counterpart(name)
end

return name_hints
