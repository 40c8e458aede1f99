-- Makes arrays from a shape or a rule.

local ffi = require("ffi")
local C = require("perigee.clib")
local alloc = require("perigee.array.alloc")
local args = require("perigee.array.args")
local dtype = require("perigee.dtype")
local element = require("perigee.array.element")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local table_convert = require("perigee.array.table_convert")

local create = {}

--- Stands for an element of all zero bytes, which every dtype has.
local ZERO = {}


---@param where string
---@param shape any
---@param value any
---@param given perigee.Options?
---@param like (perigee.Array|perigee.DType)?
---@return perigee.Array
local function filled(where, shape, value, given, like)
  local kind, memory, id = alloc.read(where, given, like)
  local cell = kind.cell()
  if not rawequal(value, ZERO) then element.store(where, dtype.with_enumerators(kind, given), cell, 0, value) end
  return (alloc.generate(where, shape, kind, memory, id, C.perix_full, cell))
end

---@param where string
---@param array perigee.Array
---@return integer[]
local function shape_of(where, array)
  handle.check(where, array)
  return handle.shape(array)
end

--- An array whose elements are not set.
---@param shape integer|integer[]
---@param options perigee.Options?
---@return perigee.Array
function create.empty(shape, options) return alloc.allocate("empty", shape, alloc.read("empty", options)) end

---@param shape integer|integer[]
---@param options perigee.Options?
---@return perigee.Array
function create.zeros(shape, options) return filled("zeros", shape, ZERO, options) end

---@param shape integer|integer[]
---@param options perigee.Options?
---@return perigee.Array
function create.ones(shape, options) return filled("ones", shape, 1, options) end

---@param shape integer|integer[]
---@param value any
---@param options perigee.Options?
---@return perigee.Array
function create.full(shape, value, options)
  local own = table_convert.dtype_of(value)
  local kind = own or dtype.default
  if (type(options) == "nil" or type(options) == "table") and table_convert.is_default(kind, options) then
    element.check_digits("full", value)
  end
  return filled("full", shape, value, options, own)
end

--- The `_like` functions take the shape, dtype, memory kind and device of an array, except as the options say.
---@param array perigee.Array
---@param options perigee.Options?
---@return perigee.Array
function create.empty_like(array, options)
  return alloc.allocate("empty_like", shape_of("empty_like", array), alloc.read("empty_like", options, array))
end

---@param array perigee.Array
---@param options perigee.Options?
---@return perigee.Array
function create.zeros_like(array, options)
  return filled("zeros_like", shape_of("zeros_like", array), ZERO, options, array)
end

---@param array perigee.Array
---@param options perigee.Options?
---@return perigee.Array
function create.ones_like(array, options)
  return filled("ones_like", shape_of("ones_like", array), 1, options, array)
end

---@param array perigee.Array
---@param value any
---@param options perigee.Options?
---@return perigee.Array
function create.full_like(array, value, options)
  return filled("full_like", shape_of("full_like", array), value, options, array)
end

--- Ones on the main diagonal, and zeros elsewhere.
---@param rows integer
---@param columns integer? As many as rows if left out.
---@param options perigee.Options?
---@return perigee.Array
---@overload fun(rows: integer, options: perigee.Options): perigee.Array
function create.eye(rows, columns, options)
  if type(columns) == "table" and type(options) == "nil" then
    columns, options = nil, columns
  end
  rows = args.integer("eye", "the number of rows", rows)
  columns = args.integer("eye", "the number of columns", columns or rows)
  local kind, memory, id = alloc.read("eye", options)
  return (alloc.generate("eye", { rows, columns }, kind, memory, id, C.perix_eye))
end

---@param where string
---@param what string
---@param value any
---@return number
local function finite(where, what, value)
  local number = type(value) == "number" and value or args.is_boxed(value) and tonumber(value)
  if not number or number - number ~= 0 then
    errors.raise("%s: %s must be a finite number, got %s", where, what, errors.describe(value))
  end
  return number --[[@as number]]
end

--- Rounding must not drop the last element of, say, range(0, 0.3, 0.1).
local RANGE_SLACK = 1 + 2 ^ -40

--- Boxed integers stay as they are throughout, since a double would round them.
---@param first any
---@param last any
---@param step any
---@param kind perigee.DType
---@return number count
local function count_integers(first, last, step, kind)
  local from, to = kind.cell(), kind.cell()
  element.store("range", kind, from, 0, first)
  element.store("range", kind, to, 0, last)
  local low, high = (step > 0 and from or to)[0], (step > 0 and to or from)[0]
  if high < low then return 0 end
  local distance = ffi.cast("uint64_t", high + 0LL) - ffi.cast("uint64_t", low + 0LL)
  return tonumber(distance / (step > 0 and step or -step)) + 1
end

--- Refuses an end or a step of a sequence of floats that the dtype, or the doubles that it is computed in, cannot hold.
---@param where string
---@param kind perigee.DType
---@param value any
local function check_term(where, kind, value) element.store(where, kind, kind.cell(), 0, value) end

--- From `first` to `last`, inclusive, like a numeric `for`. It is int64 unless the options say otherwise.
---@param first number|ffi.cdata*
---@param last number|ffi.cdata*
---@param step (number|ffi.cdata*)? 1 if left out.
---@param options perigee.Options?
---@return perigee.Array
---@overload fun(first: number, last: number, options: perigee.Options): perigee.Array
function create.range(first, last, step, options)
  if type(step) == "table" and type(options) == "nil" then
    step, options = nil, step
  end
  local kind, memory, id = alloc.read("range", options, dtype.by_name.int64)
  local from, to, by =
    finite("range", "first", first), finite("range", "last", last), finite("range", "step", step or 1)
  if by == 0 then errors.raise("range: the step is 0") end
  if kind.kind == "signed" or kind.kind == "unsigned" then
    if from % 1 ~= 0 or to % 1 ~= 0 or by % 1 ~= 0 then
      errors.raise('range: %s holds no fractions; ask for { dtype = "%s" }', kind.name, dtype.default.name)
    end
    local stride = args.is_boxed(step) and step or args.integer("range", "the step", by)
    local count, start = count_integers(first, last, stride, kind), kind.kind == "unsigned" and first + 0ULL or first
    return (alloc.generate("range", count, kind, memory, id, C.perix_sequence_integers, start, stride))
  end
  local count = math.max(0, math.floor((to - from) / by * RANGE_SLACK) + 1)
  local final = (by > 0 and math.min or math.max)(from + (count - 1) * by, to)
  for _, term in ipairs({ first, last, step }) do check_term("range", dtype.by_name.float64, term) end
  if count > 0 and (kind.kind == "float" or kind.kind == "complex") then
    check_term("range", kind, from)
    check_term("range", kind, final)
  end
  return (alloc.generate("range", count, kind, memory, id, C.perix_sequence_numbers, from, by, final))
end

--- `count` evenly spaced values from `first` to `last`, inclusive.
---@param first number
---@param last number
---@param count integer
---@param options perigee.Options?
---@return perigee.Array
function create.linspace(first, last, count, options)
  local from, to = finite("linspace", "first", first), finite("linspace", "last", last)
  count = args.integer("linspace", "the count", count)
  local kind, memory, id = alloc.read("linspace", options)
  if kind.kind ~= "float" and kind.kind ~= "complex" then
    errors.raise("linspace: expected a float dtype, got %s; see range", kind.name)
  end
  if table_convert.is_default(kind, options) then
    element.check_digits("linspace", first)
    element.check_digits("linspace", last)
  end
  check_term("linspace", kind, first)
  check_term("linspace", kind, last)
  local step = count > 1 and (to - from) / (count - 1) or 0
  local ending = count > 1 and to or from
  return (alloc.generate("linspace", count, kind, memory, id, C.perix_sequence_numbers, from, step, ending))
end

return create
