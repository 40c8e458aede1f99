-- Raises errors at the user's line, and formats the parts that messages share.

local ctypes = require("perigee.ctypes")

local errors = {}

local OWN_SOURCE = debug.getinfo(1, "S").source:gsub("errors%.lua$", "")

--- Code generated at run time takes a chunk name that starts with this, so that errors skip its frames too.
errors.GENERATED = "=perigee:"

--- Whether code with this chunk name is the library's.
---@param source string
---@return boolean
function errors.is_own(source)
  return source:sub(1, #OWN_SOURCE) == OWN_SOURCE or source:sub(1, #errors.GENERATED) == errors.GENERATED
end

--- Whether a table is one of the library's objects, such as a stream, whose fields are not the program's.
---@param value table
---@return boolean
function errors.is_object(value)
  local metatable = debug.getmetatable(value)
  local show = metatable and rawget(metatable, "__tostring")
  return type(show) == "function" and errors.is_own(debug.getinfo(show, "S").source)
end

--- Whether a frame runs Lua code from outside the library.
---@param frame debuginfo
---@return boolean
function errors.is_users(frame) return not errors.is_own(frame.source) and frame.what ~= "C" end

--- The stack level, as the caller counts it, of the nearest Lua frame outside the library.
---@return integer level
---@return debuginfo? frame
function errors.user_level()
  local level = 2
  while true do
    local frame = debug.getinfo(level, "Sl")
    if not frame then return 0 end
    if errors.is_users(frame) then return level - 1, frame end
    level = level + 1
  end
end

---@param format string
---@param ... any
function errors.raise(format, ...) error(format:format(...), (errors.user_level())) end

--- By their metatables, what messages call the tables that are opaque objects, and no data.
---@type table<table, string>
errors.NOUNS = {}

--- A value as a message shows it: `2.5`, `the string "x"`, `a table`, `cdata<float *>`.
---@param value any
---@return string
function errors.describe(value)
  local kind = type(value)
  if kind == "string" then return ("the string %q"):format(#value > 40 and value:sub(1, 40) .. "..." or value) end
  if kind == "number" then
    return value % 1 == 0 and math.abs(value) < 1e20 and ("%.0f"):format(value) or tostring(value)
  end
  if kind == "nil" or kind == "boolean" then return tostring(value) end
  if kind ~= "cdata" then return errors.NOUNS[debug.getmetatable(value)] or ("a " .. kind) end
  local name = ctypes.name(ctypes.describe(value))
  if ctypes.is_ctype(value) then return "ctype<" .. name .. ">" end
  if name == "struct peri_array" then return "an array" end
  if name == "struct perigee_host_view &" then return "a host view" end
  if name == "int64_t" or name == "uint64_t" then return tostring(value) end
  return "cdata<" .. name .. ">"
end

--- A function with a large frame, whose call overflows the stack unless there is that much room.
local reserve_stack = assert(load("local " .. ("_, "):rep(150) .. "_", errors.GENERATED .. "stack"))

--- Raises unless the value can be called. It also checks for stack room before the caller changes any state, so that
--- runaway recursion overflows either here or with enough room left to clean up.
---@param where string
---@param value any
function errors.check_function(where, value)
  reserve_stack()
  if errors.is_callable(value) then return end
  errors.raise("%s: expected a function, got %s", where, errors.describe(value))
end

--- Whether the value is a function, or a table that acts as one, as a graph does.
---@param value any
---@return boolean
function errors.is_callable(value)
  local meta = type(value) == "table" and getmetatable(value)
  return type(value) == "function" or type(meta) == "table" and type(rawget(meta, "__call")) == "function"
end

--- `errors.finally(clean_up, pcall(fn))` cleans up, and then gives `fn`'s results or raises its error again.
---@param clean_up fun(...: any) Receives the results, if `fn` succeeded.
---@param ok boolean
---@param ... any
---@return any ...
function errors.finally(clean_up, ok, ...)
  if ok then
    clean_up(...)
    return ...
  end
  clean_up()
  error((...), 0)
end

--- The Levenshtein distance, by the Wagner-Fischer algorithm with one row of its table.
---@param a string
---@param b string
---@return integer
local function edit_distance(a, b)
  local row = {}
  for j = 0, #b do
    row[j] = j
  end
  for i = 1, #a do
    local diagonal = row[0]
    row[0] = i
    for j = 1, #b do
      local changed = diagonal + (a:byte(i) == b:byte(j) and 0 or 1)
      diagonal = row[j]
      row[j] = math.min(changed, row[j] + 1, row[j - 1] + 1)
    end
  end
  return row[#b]
end

local MAX_NAMES_LISTED = 14
--- The time to compare spellings grows with their length.
local MAX_NAME_LENGTH = 256

--- The tail of a message about an unknown name: "; did you mean 'dt'?", or else the choices if they are few.
---@param name any
---@param known table<any, any> Its string keys are the choices.
---@return string
function errors.suggest(name, known)
  local names = {}
  for key in pairs(known) do
    if type(key) == "string" then names[#names + 1] = key end
  end
  table.sort(names)
  if type(name) == "string" and #name <= MAX_NAME_LENGTH then
    local best, best_distance = nil, math.min(#name, 2 + math.floor(#name / 4))
    for _, candidate in ipairs(names) do
      local distance = edit_distance(name:lower(), candidate:lower())
      if distance < best_distance then
        best, best_distance = candidate, distance
      end
    end
    if best then return ("; did you mean '%s'?"):format(best) end
  end
  if #names == 0 or #names > MAX_NAMES_LISTED then return "" end
  return "; expected one of " .. table.concat(names, ", ")
end

return errors
