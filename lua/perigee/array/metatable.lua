-- Gives arrays their methods, properties and operators. Returns the array functions by name.

local ffi = require("ffi")
local C = require("perigee.clib")
local arity = require("perigee.arity")
local cfunctions = require("perigee.cfunctions")
local create = require("perigee.ops.create")
local device = require("perigee.device")
local dispatch = require("perigee.dispatch")
local elementwise = require("perigee.ops.elementwise")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local lazy = require("perigee.lazy")
local properties = require("perigee.array.properties")

jit.off(true) -- The loops of this chunk run once, so compiling them would only slow `require`.

local compare = lazy.stubs("perigee.ops.compare")
local copy = lazy.stubs("perigee.array.copy")
local fft = lazy.stubs("perigee.ops.fft")
local fields = lazy.stubs("perigee.array.fields")
local gather = lazy.stubs("perigee.ops.gather")
local histogram = lazy.stubs("perigee.ops.histogram")
local host = lazy.stubs("perigee.array.host")
local interop = lazy.stubs("perigee.interop")
local join = lazy.stubs("perigee.ops.join")
local linalg = lazy.stubs("perigee.ops.linalg")
local pad = lazy.stubs("perigee.ops.pad")
local random = lazy.stubs("perigee.ops.random")
local reduce = lazy.stubs("perigee.ops.reduce")
local sort = lazy.stubs("perigee.ops.sort")
local view = lazy.stubs("perigee.array.view")

---@type table<string, function>
local methods = {
  eval = elementwise.eval,
  equal = compare.equal, allclose = compare.allclose, isclose = compare.isclose,
  astype = copy.astype, clone = copy.clone, contiguous = copy.contiguous, copy_from = copy.copy_from,
  copy_to = copy.copy_to, fill_ = copy.fill_, to = copy.to, tostring = copy.tostring,
  fft = fft.fft, ifft = fft.ifft, rfft = fft.rfft, irfft = fft.irfft, fftn = fft.fftn, ifftn = fft.ifftn,
  rfftn = fft.rfftn, irfftn = fft.irfftn, fftshift = fft.fftshift, ifftshift = fft.ifftshift,
  field = fields.field,
  nonzero = gather.nonzero, findfirst = gather.findfirst, take = gather.take, take_along = gather.take_along,
  index_add_ = gather.index_add_, index_min_ = gather.index_min_, index_max_ = gather.index_max_,
  bincount = histogram.bincount, histogram = histogram.histogram,
  host = host.view, with_data = host.with_data, unsafe_ptr = host.unsafe_ptr,
  to_dlpack = interop.to_dlpack,
  roll = join.roll, tile = join.tile,
  matmul = linalg.matmul, solve = linalg.solve, inv = linalg.inv, cholesky = linalg.cholesky, qr = linalg.qr,
  svd = linalg.svd, eigh = linalg.eigh, eig = linalg.eig, lu = linalg.lu, solve_triangular = linalg.solve_triangular,
  eigvals = linalg.eigvals, eigvalsh = linalg.eigvalsh, svdvals = linalg.svdvals, slogdet = linalg.slogdet,
  det = linalg.det,
  pad = pad.pad,
  rand_ = random.rand_, randn_ = random.randn_, randint_ = random.randint_,
  sum = reduce.sum, prod = reduce.prod, min = reduce.min, max = reduce.max, mean = reduce.mean, var = reduce.var,
  std = reduce.std, any = reduce.any, all = reduce.all, count_nonzero = reduce.count_nonzero, reduce = reduce.reduce,
  argmin = reduce.argmin, argmax = reduce.argmax, findmin = reduce.findmin, findmax = reduce.findmax,
  cumsum = reduce.cumsum, cumprod = reduce.cumprod, accumulate = reduce.accumulate, softmax = reduce.softmax,
  sort = sort.sort, argsort = sort.argsort, topk = sort.topk, unique = sort.unique, searchsorted = sort.searchsorted,
  reshape = view.reshape, expand = view.expand, permute = view.permute, transpose = view.transpose, t = view.t,
  flip = view.flip, squeeze = view.squeeze, unsqueeze = view.unsqueeze, view = view.view,
  sliding_windows = view.sliding_windows,
}
lazy.add_compositions(methods, {
  diagonals = "diag diagonal trace tril triu",
  differences = "diff gradient interp",
  matrices = "lstsq matrix_power matrix_rank pinv",
  missing = "nan_to_num nanargmax nanargmin nanmax nanmean nanmin nanprod nanstd nansum nanvar",
  norms = "matrix_norm norm vector_norm",
  positions = "isin put_along_ unravel_index",
  products = "cross dot kron outer tensordot vecdot",
  resize = "resize",
  sample = "choice multinomial",
  shaping = "matrix_transpose moveaxis repeat_each split unstack",
  signals = "convolve",
  statistics = "corrcoef cov logsumexp median nanmedian nanquantile quantile",
})
for name, fn in pairs(properties) do methods[name] = arity.guard(name, fn, name ~= "free") end
-- Only the in-place functions need a guard. The other element-wise functions count their own operands.
for name, fn in pairs(elementwise.functions) do
  methods[name] = name:find("_$") and arity.guard(name, fn, true) or fn
end
for name in ("empty_like full_like ones_like zeros_like"):gmatch("%S+") do
  methods[name] = arity.guard(name, create[name], true)
end

---@type table<string, fun(array: perigee.Array): any>
local getters = {
  shape = handle.shape,
  nbytes = function(array) return handle.count(array) * handle.dtype(array).size end,
  strides = function(array)
    local strides = {}
    for d = 1, array._rank do strides[d] = tonumber(array._strides[d - 1]) end
    return strides
  end,
  fields = function(array) return lazy.require("perigee.array.fields").names(array) end,
  dtype = function(array) return handle.dtype(array).shown end,
  memory = function(array) return handle.MEMORY_NAMES[C.perix_array_memory(array)] end,
  device = function(array) return device.name(C.perix_array_device(array)) end,
}

--- The tail of a message about a key that names a field of the array's structs.
---@param array perigee.Array
---@param key string
---@return string?
local function field_hint(array, key)
  local kind = handle.dtype(array)
  for _, member in ipairs(kind.kind == "struct" and kind.layout.fields or {}) do
    if member.name == key then return ('; write a:field("%s")'):format(key) end
  end
end

---@param array perigee.Array
---@param key string
---@return any
local function property(array, key)
  if not getters[key] then
    local known = {}
    for name in pairs(methods) do known[name] = true end
    for name in pairs(getters) do known[name] = true end
    local hint = field_hint(array, key) or lazy.require("perigee.name_hints").counterpart(key)
      or errors.suggest(key, known)
    errors.raise("an array has no '%s'%s", key, hint)
  end
  handle.check(key, array)
  return getters[key](array)
end

local functions = elementwise.functions
local metatable = {
  __add = functions.add,
  __sub = functions.subtract,
  __mul = functions.multiply,
  __div = functions.divide,
  __mod = functions.remainder,
  __pow = functions.pow,
  __gc = cfunctions.finalize,
}

function metatable.__tostring(array) return dispatch.bypass(lazy.require("perigee.array.print"), array) end

function metatable.__unm(array) return (functions.negative(array)) end

--- Indexing is a hot path, so its two functions are cached here at first use, and are then called with no stub between.
local index = setmetatable({}, {
  __index = function(self, name)
    self[name] = lazy.require("perigee.array.index")[name]
    return self[name]
  end,
})

function metatable.__index(array, key)
  if type(key) == "string" then return methods[key] or property(array, key) end
  if dispatch.current then return (dispatch.current(index.get, array, key)) end
  return (index.get(array, key))
end

function metatable.__newindex(array, key, value)
  if type(key) == "string" then errors.raise("cannot set '%s' on an array", key) end
  if dispatch.current then return dispatch.current(index.set, array, key, value) end
  index.set(array, key, value)
end

function metatable.__len(array)
  handle.check("#", array)
  if array._rank == 0 then errors.raise("#: the array has no dimensions; item() gives its value") end
  return handle.extent(array, 1)
end

function metatable.__concat(a, b) return tostring(a) .. tostring(b) end

function metatable.__pairs() errors.raise("cannot loop over an array; write ipairs(a:totable()), or for i = 1, #a") end
metatable.__ipairs = metatable.__pairs

--- An operand of a comparison. Under gpu.grad an array may stand for a Lua number, which this then gives.
---@param value any
---@return any
local function comparand(value)
  return dispatch.current and lazy.require("perigee.grad.engine").number_of(value) or value
end

---@param value any
---@return any
local function ordered(value)
  local number = comparand(value)
  if not handle.is(number) then return number end
  errors.raise("Lua's <, <=, > and >= cannot give an array; write a:lt(b), a:le(b), a:gt(b) or a:ge(b)")
end

function metatable.__lt(a, b) return ordered(a) < ordered(b) end
function metatable.__le(a, b) return ordered(a) <= ordered(b) end

function metatable.__eq(a, b)
  if rawequal(a, b) then return true end
  if type(a) == "nil" or type(b) == "nil" then return false end
  a, b = comparand(a), comparand(b)
  if not handle.is(a) and not handle.is(b) then return a == b end
  local other = b
  if not handle.is(a) then other = a end
  if type(other) == "number" or handle.is(other) or type(other) == "cdata" and tonumber(other) then
    errors.raise("Lua's == and ~= cannot give an array; write a:eq(b) or a:ne(b), or rawequal to compare handles")
  end
  return false
end

ffi.metatype(handle.Array, metatable)

return methods
