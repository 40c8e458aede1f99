-- Questions about dtypes, as the Python array API standard asks them.

local errors = require("perigee.errors")
local gpu = require("perigee")
local handle = require("perigee.array.handle")

local dtypes = {}

--- An array with no elements, and the dtype that is named or that an array has.
---@param given any
---@return perigee.Array
local function example(given)
  if type(given) == "nil" then given = false end
  return gpu.empty(0, { dtype = handle.is(given) and given.dtype or given })
end

---@param given any
---@return perigee.DType
local function kind_of(given) return handle.dtype(handle.is(given) and given or example(given)) end

--- The dtype that arrays of these are promoted to.
---@param ... string|perigee.Array
---@return string
function dtypes.result_type(...)
  local examples = {}
  for i = 1, math.max(select("#", ...), 1) do examples[i] = example((select(i, ...))) end
  return gpu.concat(examples).dtype --[[@as string]]
end

--- Whether promotion takes the first to the second.
---@param from string|perigee.Array
---@param to string
---@return boolean
function dtypes.can_cast(from, to) return dtypes.result_type(from, to) == example(to).dtype end

local KINDS = {
  ["signed integer"] = { signed = true }, ["unsigned integer"] = { unsigned = true },
  integral = { signed = true, unsigned = true }, ["real floating"] = { float = true },
  ["complex floating"] = { complex = true }, numeric = { signed = true, unsigned = true, float = true, complex = true },
}

---@param given string|perigee.Array
---@param kinds string|string[] Each is a dtype or a kind of them.
---@return boolean
function dtypes.isdtype(given, kinds)
  local own, found = kind_of(given), false
  for _, kind in ipairs(type(kinds) == "table" and kinds or { kinds or false }) do
    if KINDS[kind] and KINDS[kind][own.kind] or not KINDS[kind] and kind_of(kind).id == own.id then
      found = true
    end
  end
  return found
end

--- The digits of the significand, and the largest exponent.
local FLOATS = { float16 = { 11, 15 }, bfloat16 = { 8, 127 }, float32 = { 24, 127 }, float64 = { 53, 1023 } }

---@param given string|perigee.Array
---@return { bits: integer, eps: number, max: number, min: number, smallest_normal: number, dtype: string }
function dtypes.finfo(given)
  local kind = kind_of(given)
  local bits = 8 * kind.size / (kind.kind == "complex" and 2 or 1)
  local name = kind.kind == "complex" and "float" .. bits or kind.name
  if not FLOATS[name] then errors.raise("finfo: expected a float or a complex dtype, got %s", name) end
  local eps, exponent = 2 ^ (1 - FLOATS[name][1]), FLOATS[name][2]
  local max = (2 - eps) * 2 ^ exponent
  return { bits = bits, eps = eps, max = max, min = -max, smallest_normal = 2 ^ (1 - exponent), dtype = name }
end

--- The limits of 64-bit integers are boxed, as no Lua number holds them.
---@param given string|perigee.Array
---@return { bits: integer, max: integer, min: integer, dtype: string }
function dtypes.iinfo(given)
  local kind = kind_of(given)
  local bits, is_signed = 8 * kind.size, kind.kind == "signed"
  if not is_signed and kind.kind ~= "unsigned" then
    errors.raise("iinfo: expected an integer dtype, got %s", kind.name)
  end
  local max = bits < 64 and 2 ^ (is_signed and bits - 1 or bits) - 1 or is_signed and 0x7fffffffffffffffLL
    or 0xffffffffffffffffULL
  local min = not is_signed and 0 or bits < 64 and -2 ^ (bits - 1) or 0x8000000000000000LL
  return { bits = bits, max = max, min = min, dtype = kind.name }
end

return dtypes
