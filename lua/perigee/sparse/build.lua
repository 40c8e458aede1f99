-- Makes sparse matrices from coordinates, from diagonals and from dense arrays.

local args = require("perigee.array.args")
local common = require("perigee.compose.common")
local errors = require("perigee.errors")
local gpu = require("perigee")
local handle = require("perigee.array.handle")
local matrix = require("perigee.sparse.matrix")
local patterns = require("perigee.sparse.pattern")

local build = {}

---@param where string
---@param shape any
---@return integer rows
---@return integer columns
function build.read_shape(where, shape)
  if args.length(where, "the shape", shape) ~= 2 then
    errors.raise("%s: expected the shape as {rows, columns}", where)
  end
  local rows, columns = args.integer(where, "an extent", shape[1]), args.integer(where, "an extent", shape[2])
  if math.min(rows, columns) < 0 or math.max(rows, columns) > patterns.MAX_COUNT then
    errors.raise("%s: an extent is from 0 to %d, got {%.0f, %.0f}", where, patterns.MAX_COUNT, rows, columns)
  end
  return rows, columns
end

--- The first array among some values, or else one on the current device.
---@param list any[]
---@return perigee.Array
local function first_array(list)
  for _, value in ipairs(list) do
    if handle.is(value) then return value end
  end
  return gpu.empty(0)
end

---@param what string
---@param given any
---@param extent integer
---@param like perigee.Array
---@return perigee.Array
local function read_indices(what, given, extent, like)
  local indices = common.array(given, like, "int64")
  if indices._rank ~= 1 or not gpu.isdtype(indices, "integral") then
    errors.raise("coo: the %ss must be a vector of integers, got %s of shape %s", what, handle.dtype(indices).name,
      handle.show_shape(indices))
  end
  local bad = indices:lt(1):logical_or(indices:gt(extent)):findfirst()
  if bad then
    errors.raise("coo: entry %d has the %s %s, but there are %d, counted from 1", bad, what, indices[bad], extent)
  end
  return indices:astype("int64") - 1
end

--- The matrix with these values at these rows and columns. Values at the same place add up.
---@param rows perigee.Array|integer[]
---@param columns perigee.Array|integer[]
---@param values perigee.Array|number[]|number
---@param shape integer[]
---@return perigee.Sparse
function build.coo(rows, columns, values, shape)
  local height, width = build.read_shape("coo", shape)
  local like = first_array({ values or false, rows or false, columns })
  local down, across = read_indices("row", rows, height, like), read_indices("column", columns, width, like)
  local own = common.array(values, like)
  if #down ~= #across or own._rank > 0 and not handle.has_shape(own, { #down }) then
    errors.raise("coo: got %d rows, %d columns and values of shape %s", #down, #across, handle.show_shape(own))
  end
  return matrix.assemble(down * width + across, own, height, width)
end

--- The matrix with these diagonals, each of which is one number or has its own length.
---@param diagonals (perigee.Array|number[]|number)[]
---@param offsets integer[] Those above the main diagonal are positive.
---@param shape integer[]
---@return perigee.Sparse
function build.diags(diagonals, offsets, shape)
  local height, width = build.read_shape("diags", shape)
  local count, positions, values = args.length("diags", "the diagonals", diagonals), {}, {}
  if count == 0 or args.length("diags", "the offsets", offsets) ~= count then
    errors.raise("diags: expected some diagonals, and an offset for each, got %d and %d", count, #offsets)
  end
  local like = first_array(diagonals)
  local dtype = gpu.result_type(common.float_for_lists(like), "float32")
  for i, diagonal in ipairs(diagonals) do
    local offset = args.integer("diags", "an offset", offsets[i])
    local above, left = math.max(-offset, 0), math.max(offset, 0)
    local length, own = math.max(math.min(height - above, width - left), 0), common.array(diagonal, like, dtype)
    if own._rank > 0 and not handle.has_shape(own, { length }) then
      errors.raise("diags: diagonal %d has %d elements, got the shape %s", offset, length, handle.show_shape(own))
    end
    positions[i] = (common.range(length, like) + (above - 1)) * (width + 1) + offset
    values[i] = own:expand(length)
  end
  return matrix.assemble(gpu.concat(positions), gpu.concat(values), height, width)
end

--- The matrix of a dense one's elements that are not zero.
---@param array perigee.Array
---@return perigee.Sparse
function build.from_dense(array)
  handle.check("from_dense", array)
  local height, width = build.read_shape("from_dense", array.shape)
  local flat = common.reshape(array, { height * width })
  local places = flat:nonzero()
  return matrix.assemble(places - 1, flat:take(places), height, width)
end

return build
