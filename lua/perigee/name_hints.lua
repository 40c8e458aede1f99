-- What to write in place of the names that users of NumPy and Torch try first. Spelling alone misleads them: the
-- nearest name to `arcsin` is `argmin`.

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
  sparse = 'require("perigee.sparse")',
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
  mm = "a:matmul(b)",
  ["repeat"] = "a:repeat_each(counts, dim)",
  repeat_interleave = "a:repeat_each(counts, dim)",
  put_along_axis = "a:put_along_(indices, values, dim)",
  percentile = "a:quantile(percent / 100)",
  permutation = "gpu.randperm(n)",
  hanning = "gpu.hann(n)",
  sliding_window_view = "a:sliding_windows(size)",
  unfold = "a:sliding_windows(size, { dim = dim, step = step })",
  numpy = "gpu.save(path, a) or a:to_dlpack()",
  inverse = "a:inv()",
  fft2 = "a:fftn({ dims = { -2, -1 } })",
  ifft2 = "a:ifftn({ dims = { -2, -1 } })",
  rfft2 = "a:rfftn({ dims = { -2, -1 } })",
  irfft2 = "a:irfftn({ dims = { -2, -1 } })",
}

--- The tail of a message about a name that Perigee spells otherwise.
---@param name any
---@return string?
function name_hints.counterpart(name) return COUNTERPARTS[name] and "; write " .. COUNTERPARTS[name] end

return name_hints
