-- Where a CSR matrix has its entries, and its product with dense arrays for any values there. Matrices that differ only
-- in their values share one pattern.

local common = require("perigee.compose.common")
local engine = require("perigee.grad.engine")
local errors = require("perigee.errors")
local gpu = require("perigee")

local pattern = {}

local TILE, THREADS, WARP = 2048, 256, 32

--- Indices are 32 bits, which halves their share of a product's traffic.
pattern.MAX_COUNT = 2 ^ 31 - 2 - TILE

---@class perigee.Pattern
---@field rows integer
---@field columns integer
---@field offsets perigee.Array Where each row's entries start, from 1, and then where another row's would.
---@field indices perigee.Array Each entry's column. They ascend within a row.
---@field ends perigee.Array For each tile of the merge path, how many rows end before it.
---@field transposed perigee.Pattern?
---@field order perigee.Array? Which entry of this one each of that one's is.
local Pattern = {}

--- With this, a gradient takes a pattern as one constant, and does not look inside it.
function Pattern.__tostring() return "a sparse pattern" end

--- The pattern of some entries, by their row-major positions, which count from 0 and ascend strictly.
---@param positions perigee.Array
---@param rows integer
---@param columns integer
---@return perigee.Pattern
function pattern.new(positions, rows, columns)
  local on, across = { device = positions.device }, math.max(columns, 1)
  if #positions > pattern.MAX_COUNT then
    errors.raise("sparse: a matrix has at most %d entries, got %.0f", pattern.MAX_COUNT, #positions)
  end
  local offsets = positions:searchsorted(gpu.range(0, rows, on) * across)
  local path = common.narrow(offsets, 1, 2, rows + 1) + gpu.range(0, rows - 1, on)
  local ends = path:searchsorted(gpu.range(0, math.ceil((rows + #positions) / TILE), on) * TILE, { side = "right" }) - 1
  local self = { rows = rows, columns = columns }
  self.offsets, self.indices, self.ends =
    gpu.eval(offsets:astype("int32"), (positions % across + 1):astype("int32"), ends:astype("int32"))
  -- A backward pass reads them after any gpu.scope that this is called in has ended.
  if engine.is_open() then
    for _, array in ipairs({ self.offsets, self.indices, self.ends }) do array:keep() end
  end
  return setmetatable(self, Pattern)
end

--- Each entry's row.
---@param self perigee.Pattern
---@return perigee.Array
function pattern.rows_of(self)
  return self.offsets:searchsorted(common.range(#self.indices, self.indices, "int32"), { side = "right" }) - 1
end

--- The transposed pattern, and for each of its entries which of this one's that is. Both are made once.
---@param self perigee.Pattern
---@return perigee.Pattern
---@return perigee.Array
function pattern.transpose(self)
  if not self.transposed then
    local positions = (self.indices:astype("int64") - 1) * self.rows + (pattern.rows_of(self) - 1)
    local order = positions:argsort()
    local made = pattern.new(positions:take(order), self.columns, self.rows)
    -- They outlast any gpu.scope that this is called in.
    for _, array in ipairs({ made.offsets, made.indices, made.ends, order }) do array:keep() end
    self.transposed, self.order = made, order
  end
  return self.transposed, self.order
end

local module

---@type table<string, { multiply: any, add_carries: any }>
local kernels = {}

---@param dtype string
---@return { multiply: any, add_carries: any }
local function kernels_for(dtype)
  if not kernels[dtype] then
    local name = dtype == "float64" and "double" or "float"
    module = module or gpu.module('#include "perigee/detail/sparse/product.cuh"\n')
    kernels[dtype] = {
      multiply = module:kernel(("multiply<%s, %d, %d>"):format(name, TILE, THREADS)),
      add_carries = module:kernel(("add_carries<%s, %d>"):format(name, TILE)),
    }
  end
  return kernels[dtype]
end

--- The product with a vector or a matrix, and if `w` is given, the inner product of that with it. All have one dtype,
--- which is float32 or float64. It has no gradient.
---@param self perigee.Pattern
---@param values perigee.Array
---@param x perigee.Array
---@param w perigee.Array?
---@return perigee.Array
---@return perigee.Array?
function pattern.multiply_and_dot(self, values, x, w)
  local tiles, width, like = #self.ends - 1, x._rank == 2 and x:size(2) or 1, { dtype = x.dtype, device = x.device }
  if like.device ~= values.device then
    errors.raise('matmul: the matrix is on %s and the array on %s; move that with a:to("%s")', values.device,
      like.device, values.device)
  end
  local y = gpu.empty({ self.rows, x._rank == 2 and width or nil }, like)
  if self.rows * width == 0 then return y, w and y:sum({}) end
  local carries, own = gpu.empty(tiles * width, like), kernels_for(like.dtype --[[@as string]])
  local shares = w and gpu.empty(tiles * width * THREADS / WARP, like)
  own.multiply:launch({ grid = tiles * width, block = THREADS }, y, carries, self.ends, self.offsets, self.indices,
    values:contiguous(), x:contiguous(), w and w:contiguous() or gpu.null, shares or gpu.null, #values, width)
  if tiles > 1 then
    own.add_carries:launch({ grid = math.ceil(tiles * width * WARP / THREADS), block = THREADS }, y, carries, self.ends,
      self.offsets, tiles, width)
  end
  carries:free()
  return y, shares and shares:sum({})
end

--- The product alone.
---@type fun(self: perigee.Pattern, values: perigee.Array, x: perigee.Array): perigee.Array
pattern.multiply = gpu.custom_vjp(function(self, values, x)
  return (pattern.multiply_and_dot(self, values, x))
end, function(g, _, self, values, x)
  local transposed, order = pattern.transpose(self)
  local products = g:take(pattern.rows_of(self), 1) * x:take(self.indices, 1)
  return nil, x._rank == 2 and products:sum(2) or products, pattern.multiply(transposed, values:take(order), g)
end)

return pattern
