-- Compares arrays, tables and numbers for assert.allclose and assert.same. It works on the host.

local C = require("perigee.clib")
local args = require("perigee.array.args")
local compare = require("perigee.ops.compare")
local ctypes = require("perigee.ctypes")
local dtype = require("perigee.dtype")
local element = require("perigee.array.element")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local scope = require("perigee.scope")
local status = require("perigee.status")
local table_convert = require("perigee.array.table_convert")

local closeness = {}

local WHERE = "allclose"
--- Arrays are read this many elements at a time, so that any size can be compared.
local CHUNK = 2 ^ 18
--- Deeper than this, a table is taken to hold itself.
local MAX_DEPTH = 64

local abs, huge = math.abs, math.huge

--- One side of a comparison, as a row-major list.
---@class perigee.Side
---@field shape integer[]
---@field kind perigee.DType? Of an array.
---@field at fun(i: integer): any Counts from 0, and is called in that order.

---@class perigee.Comparison
---@field rtol number
---@field atol number
---@field equal_nan boolean?
---@field is_exact boolean? Dtypes must agree too, no value stands for many, and tables may hold anything.
---@field seen table<table, table<table, true>>? The pairs of tables that an exact comparison has entered.
---@field count integer
---@field differing integer
---@field worst table?
---@field mismatch string? How the shapes or the keys differ.

---@param value any
---@return boolean
local function is_scalar(value)
  return type(value) == "number" or type(value) == "boolean" or args.is_boxed(value) or args.is_complex(value)
end

---@param value any
---@return number real
---@return number imaginary
local function parts(value)
  if type(value) == "number" then return value, 0 end
  if type(value) == "boolean" then return value and 1 or 0, 0 end
  if args.is_complex(value) then return element.parts(value) end
  return tonumber(value) --[[@as number]], 0
end

local PARTS = { complex64 = dtype.by_name.float32 }

--- The number as an array of that dtype would hold it, unless it is too large for that.
---@param number number
---@param kind perigee.DType?
---@return number
local function rounded(number, kind)
  kind = kind and (PARTS[kind.name] or kind)
  if not kind or kind.kind ~= "float" or kind.size == 8 then return number end
  local slot = kind.cell()
  return pcall(element.store, WHERE, kind, slot, 0, number) and element.load(kind, slot, 0) or number
end

---@param real number
---@param imaginary number
---@return number
local function magnitude(real, imaginary)
  if imaginary == 0 then return abs(real) end
  local scale = math.max(abs(real), abs(imaginary))
  return scale == huge and huge or scale * math.sqrt((real / scale) ^ 2 + (imaginary / scale) ^ 2)
end

--- The difference and what is allowed. Where a value is not finite, the difference is 0 or infinite.
---@param comparison perigee.Comparison
---@param a number
---@param ai number
---@param b number
---@param bi number
---@return number difference
---@return number allowed
local function distance(comparison, a, ai, b, bi)
  local a_nan, b_nan = a ~= a or ai ~= ai, b ~= b or bi ~= bi
  if a_nan or b_nan then return comparison.equal_nan and a_nan and b_nan and 0 or huge, 0 end
  if a == b and ai == bi then return 0, 0 end
  if abs(b) == huge or abs(bi) == huge then return huge, 0 end
  return magnitude(a - b, ai - bi), comparison.atol + comparison.rtol * magnitude(b, bi)
end

---@param value any
---@return boolean
local function is_integer(value)
  return args.is_boxed(value) or type(value) == "number" and value % 1 == 0 and abs(value) < 2 ^ 63
end

--- The difference of two integers of one sign, taken in 64 bits, because doubles would round both of them first.
---@param x any
---@param y any
---@param negative boolean
---@return number
local function integer_distance(x, y, negative)
  local zero = negative and 0LL or 0ULL
  x, y = x + zero, y + zero
  return tonumber(x > y and x - y or y - x) --[[@as number]]
end

---@param array perigee.Array
---@return perigee.Side
local function array_side(array)
  handle.check(WHERE, array)
  local kind, count = handle.dtype(array), handle.count(array)
  if kind.kind == "struct" then errors.raise("%s: cannot compare an array of %s with numbers", WHERE, kind.name) end
  local flat, buffer, first, loaded = nil, kind.buffer(math.min(count, CHUNK)), 0, 0
  local function at(i)
    if i >= first + loaded then
      flat = flat or array:contiguous():reshape({ count })
      first, loaded = i, math.min(CHUNK, count - i)
      status.call(WHERE, C.peri_array_read, flat[{ { i + 1, i + loaded } }], buffer, loaded * kind.size)
    end
    return (element.load(kind, buffer, i - first))
  end
  return { shape = handle.shape(array), kind = kind, at = at }
end

---@param value any
---@param path string
---@return perigee.Side
local function side_of(value, path)
  if handle.is(value) then return array_side(value) end
  local shape, list = table_convert.measure(WHERE, value), {}
  local function flatten(level, d)
    if d > #shape then
      if not is_scalar(level) then
        local place = path == "" and "" or " at " .. path
        errors.raise("%s: expected arrays, numbers or tables of them, got %s%s", WHERE, errors.describe(level), place)
      end
      list[#list + 1] = level
    elseif type(level) ~= "table" or args.length(WHERE, "each level of nesting", level) ~= shape[d] then
      errors.raise("%s: the tables are ragged: expected %d entries in dimension %d", WHERE, shape[d], d)
    else
      for i = 1, shape[d] do flatten(level[i], d + 1) end
    end
  end
  flatten(value, 1)
  return { shape = shape, at = function(i) return list[i + 1] end }
end

---@param shape integer[]
---@return string
local function braces(shape) return "{" .. table.concat(shape, ", ") .. "}" end

--- What indexes element `i`, counted from 0 in row-major order.
---@param shape integer[]
---@param i integer
---@return string
local function subscript(shape, i)
  local index = {}
  for d = #shape, 1, -1 do index[d], i = i % shape[d] + 1, math.floor(i / shape[d]) end
  return #shape == 0 and "" or "[" .. (#shape == 1 and index[1] or braces(index)) .. "]"
end

---@param comparison perigee.Comparison
---@param path string
---@param message string
local function note_mismatch(comparison, path, message)
  comparison.mismatch = comparison.mismatch or message .. (path == "" and "" or ", at " .. path)
end

---@param comparison perigee.Comparison
---@param actual perigee.Side
---@param expected perigee.Side
---@param path string
local function compare_sides(comparison, actual, expected, path)
  local repeats = #expected.shape == 0 and not comparison.is_exact
  if comparison.is_exact and actual.kind and expected.kind and actual.kind ~= expected.kind then
    local message = "the actual dtype is %s and the expected one is %s"
    return note_mismatch(comparison, path, message:format(actual.kind.name, expected.kind.name))
  end
  if not repeats and braces(actual.shape) ~= braces(expected.shape) then
    local message = "the actual shape is %s and the expected one is %s"
    return note_mismatch(comparison, path, message:format(braces(actual.shape), braces(expected.shape)))
  end
  local count = 1
  for _, extent in ipairs(actual.shape) do count = count * extent end
  local round_actual = not actual.kind and expected.kind or nil
  local round_expected = not expected.kind and actual.kind or nil
  for i = 0, count - 1 do
    local x, y = actual.at(i), expected.at(repeats and 0 or i)
    local a, ai = parts(x)
    local b, bi = parts(y)
    if round_actual then a, ai = rounded(a, round_actual), rounded(ai, round_actual) end
    if round_expected then b, bi = rounded(b, round_expected), rounded(bi, round_expected) end
    local difference, allowed = distance(comparison, a, ai, b, bi)
    if (type(x) == "cdata" or type(y) == "cdata") and is_integer(x) and is_integer(y) and (a < 0) == (b < 0) then
      difference, allowed = integer_distance(x, y, a < 0), comparison.atol + comparison.rtol * abs(b)
    end
    if difference > allowed or allowed ~= allowed then
      comparison.differing = comparison.differing + 1
      if not comparison.worst or difference - allowed > comparison.worst.difference - comparison.worst.allowed then
        local worst = comparison.worst or {}
        worst.difference, worst.allowed, worst.path, worst.index = difference, allowed, path, i
        worst.actual, worst.expected, worst.x, worst.y = actual, expected, x, y
        comparison.worst = worst
      end
    end
  end
  comparison.count = comparison.count + count
end

---@param key any
---@return string
local function step(key)
  if type(key) ~= "string" then return "[" .. tostring(key) .. "]" end
  return key:find("^[%a_][%w_]*$") and "." .. key or ("[%q]"):format(key)
end

--- The keys of both, in an order that is the same in every run.
---@param a table
---@param b table
---@return any[]
local function keys_of(a, b)
  local keys = {}
  for key in pairs(a) do keys[#keys + 1] = key end
  for key in pairs(b) do
    if type(a[key]) == "nil" then keys[#keys + 1] = key end
  end
  table.sort(keys, function(x, y)
    if type(x) ~= type(y) then return type(x) < type(y) end
    return type(x) == "number" and x < y or type(x) ~= "number" and tostring(x) < tostring(y)
  end)
  return keys
end

--- Whether a value is an array, a struct element or an FFI struct.
---@param value any
---@return boolean
local function has_elements(value)
  if type(value) ~= "cdata" or ctypes.is_ctype(value) then return false end
  local layout = ctypes.referent(value)
  return handle.is(value) or layout.fields ~= nil and (layout.size or 0) > 0
end

--- Structs become tables of their members. If the two are then not walked key by key, it gives their sides too.
---@param actual any
---@param expected any
---@param path string
---@return any actual
---@return any expected
---@return perigee.Side[]? sides
local function unfold(actual, expected, path)
  expected = compare.operand(expected, actual)
  actual = compare.operand(actual, expected)
  expected = compare.operand(expected, actual)
  local members, expected_members = compare.members(WHERE, actual, expected)
  if members then return members, expected_members end
  if type(actual) == "table" and (type(expected) == "table" or is_scalar(expected)) then return actual, expected end
  return actual, expected, { side_of(actual, path), side_of(expected, path) }
end

--- As `unfold`, but values that cannot be compared only differ. It gives nothing if the pair is settled.
---@param comparison perigee.Comparison
---@param actual any
---@param expected any
---@param path string
---@return any actual
---@return any expected
---@return perigee.Side[]? sides
local function unfold_exactly(comparison, actual, expected, path)
  local seen, reason = comparison.seen --[[@as table]], ""
  if type(actual) == "table" and type(expected) == "table" then
    seen[actual] = seen[actual] or {}
    if seen[actual][expected] then return end
    seen[actual][expected] = true
    return actual, expected
  end
  local has_array = handle.is(actual) or handle.is(expected)
  if not has_array and (actual == expected or actual ~= actual and expected ~= expected) then return end
  if has_elements(actual) or has_elements(expected) then
    for _, side in pairs({ actual, expected }) do
      if handle.is(side) then handle.check("same", side) end
    end
    local ok, first, second, sides = pcall(unfold, actual, expected, path)
    if ok then return first, second, sides end
    reason = " (" .. tostring(first):gsub("^.-%f[%l]%l+: ", "") .. ")"
  end
  local message = "%s is in place of %s%s"
  note_mismatch(comparison, path, message:format(errors.describe(actual), errors.describe(expected), reason))
end

---@param comparison perigee.Comparison
---@param actual any
---@param expected any
---@param path string
---@param depth integer
local function compare_trees(comparison, actual, expected, path, depth)
  local sides
  if comparison.is_exact then
    actual, expected, sides = unfold_exactly(comparison, actual, expected, path)
    if type(actual) == "nil" then return end
  else
    if depth > MAX_DEPTH then errors.raise("%s: the tables nest more than %d deep", WHERE, MAX_DEPTH) end
    actual, expected, sides = unfold(actual, expected, path)
  end
  if sides then return compare_sides(comparison, sides[1], sides[2], path) end
  local repeats = type(expected) ~= "table"
  for _, key in ipairs(keys_of(actual, repeats and {} or expected)) do
    local x, y = actual[key], expected
    if not repeats then y = expected[key] end
    if type(x) == "nil" or type(y) == "nil" then
      local holder = type(x) == "nil" and "expected" or "actual"
      note_mismatch(comparison, path .. step(key), ("only the %s table has an entry"):format(holder))
    else
      compare_trees(comparison, x, y, path .. step(key), depth + 1)
    end
  end
end

--- With the fewest digits that tell it from its neighbours in the dtype.
---@param value any
---@param kind perigee.DType?
---@return string
local function show(value, kind)
  if args.is_complex(value) then
    local real, imaginary = element.parts(value)
    return show(real, kind) .. (imaginary < 0 and "" or "+") .. show(imaginary, kind) .. "i"
  end
  if type(value) ~= "number" or value % 1 == 0 and abs(value) < 2 ^ 53 then return errors.describe(value) end
  for digits = 1, 17 do
    local text = ("%." .. digits .. "g"):format(value)
    if rounded(tonumber(text) or 0, kind) == value then return text end
  end
  return "nan"
end

---@param comparison perigee.Comparison
---@return string
local function describe_worst(comparison)
  local worst = comparison.worst --[[@as table]]
  local place = worst.path .. subscript(worst.actual.shape, worst.index)
  local x, y = show(worst.x, worst.actual.kind), show(worst.y, worst.expected.kind)
  local allowed = comparison.is_exact and "" or (", and %.3g is allowed"):format(worst.allowed)
  local gap = ("They are %.3g apart%s."):format(worst.difference, allowed)
  if x:find("nan") or y:find("nan") then
    gap = comparison.equal_nan and "A NaN is close only to a NaN."
      or "A NaN is close to nothing, unless equal_nan is set."
  elseif x:find("inf") or y:find("inf") then
    gap = "An infinity is close only to itself."
  end
  return ("%.0f of %.0f differ%s.%s\n  actual:   %s\n  expected: %s\n%s"):format(comparison.differing, comparison.count,
    comparison.differing == 1 and "s" or "", place == "" and "" or " The worst is at " .. place .. ":", x, y, gap)
end

---@param comparison table Its tolerances.
---@param claim string
---@param actual any
---@param expected any
---@return boolean holds
---@return string message What to say if the opposite was asserted.
local function judge(comparison, claim, actual, expected)
  comparison.count, comparison.differing = 0, 0
  scope.run(compare_trees, comparison, actual, expected, "", 0)
  local problem = comparison.mismatch and comparison.mismatch .. "." or comparison.worst and describe_worst(comparison)
  if problem then return false, ("Expected the values to be %s, but %s"):format(claim, problem) end
  return true, ("Expected the values not to be %s, but 0 of %.0f differ."):format(claim, comparison.count)
end

---@param actual any
---@param expected any
---@param given perigee.CloseOptions?
---@return boolean
---@return string
function closeness.allclose(actual, expected, given)
  local rtol, atol, equal_nan = compare.tolerances(given)
  local claim = ("close (rtol %g, atol %g)"):format(rtol, atol)
  return judge({ rtol = rtol, atol = atol, equal_nan = equal_nan }, claim, actual, expected)
end

---@param actual any
---@param expected any
---@return boolean
---@return string
function closeness.same(actual, expected)
  return judge({ rtol = 0, atol = 0, equal_nan = true, is_exact = true, seen = {} }, "the same", actual, expected)
end

--- Whether a value is an array or a struct, or a table with one in it.
---@param value any
---@param seen table<table, true>
---@return boolean
function closeness.holds_array(value, seen)
  if type(value) ~= "table" or seen[value] then return has_elements(value) end
  seen[value] = true
  for _, entry in next, value do
    if closeness.holds_array(entry, seen) then return true end
  end
  return false
end

return closeness
