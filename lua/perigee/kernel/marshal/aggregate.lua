-- The general writer for a struct, union or fixed array. It takes every form of value, or says what is wrong with it.

local ffi = require("ffi")
local ctypes = require("perigee.ctypes")
local errors = require("perigee.errors")
local frames = require("perigee.kernel.frame")
local handle = require("perigee.array.handle")
local layout = require("perigee.kernel.layout")
local packed_struct = require("perigee.kernel.marshal.packed_struct")
local pointer = require("perigee.kernel.marshal.pointer")
local recording = require("perigee.recording")
local textures = require("perigee.texture")
local types = require("perigee.kernel.types")

local aggregate = {}

local typeof = ctypes.typeof

--- What each table's __index has last given. A frame keeps nothing alive, and a function may have made it.
---@type table<table, table>
local inherited = setmetatable({}, { __mode = "k" })

---@param source table
---@param key any
---@return any
local function get(source, key)
  local value = rawget(source, key)
  if type(value) ~= "nil" then return value end
  value = source[key]
  if type(value) == "cdata" or type(value) == "table" then
    inherited[source] = inherited[source] or {}
    inherited[source][key] = value
  end
  return value
end

---@param source table
---@param key any
---@return boolean
local function has(source, key) return type(get(source, key)) ~= "nil" end

--- A key of a table that `source` inherits from, which is no field and may be meant for this one: a misspelling, or
--- the 1 of a list.
---@param source table
---@param name string
---@param record perigee.KernelType
---@return string|1|nil
local function stray_key(source, name, record)
  local seen, parent = { [source] = true }, rawget(debug.getmetatable(source) or {}, "__index")
  if type(parent) ~= "table" then return nil end
  for _, field in ipairs(types.named_fields(record)) do seen[field.name] = true end
  while type(parent) == "table" and not seen[parent] do
    if type(rawget(parent, 1)) ~= "nil" then return 1 end
    for key, value in next, parent do
      if not seen[key] and type(value) ~= "function"
        and errors.suggest(key, { [name] = true }):find("did you mean") then
        return key
      end
    end
    seen[parent], parent = true, rawget(debug.getmetatable(parent) or {}, "__index")
  end
  return nil
end

---@param source table
---@param field perigee.KernelField
---@return boolean
local function mentions(source, field)
  if field.name then return has(source, field.name) end
  for _, inner in ipairs(field.type.fields) do
    if mentions(source, inner) then return true end
  end
  return false
end

---@param record perigee.KernelType
---@return string
local function list_names(record)
  local names = {}
  for i, field in ipairs(types.named_fields(record)) do names[i] = field.name end
  return table.concat(names, ", ")
end

--- The default of a field that a table leaves out, or why it cannot be left out.
---@param frame perigee.Frame
---@param offset integer
---@param part perigee.KernelType
---@param field perigee.KernelField
---@param source table
---@return any value
---@return string? problem
local function default_for(frame, offset, part, field, source)
  local stray = stray_key(source, field.name, part)
  if stray == 1 then return nil, "inherits fields only by name, but the table's __index is a list" end
  if stray then return nil, ("has no field '%s'; did you mean '%s'?"):format(stray, field.name) end
  local value, inputs = nil, {}
  if frame.default_of then value, inputs = frame.default_of(offset + field.offset, field, part.name) end
  -- The default was computed without the table's values.
  for _, input in ipairs(inputs) do
    for _, other in ipairs(types.named_fields(part)) do
      if other.name == input and has(source, input) then
        return nil, ("needs the field '%s' too, as its default is computed from '%s'"):format(field.name, input)
      end
    end
  end
  return value, type(value) == "nil" and ("needs the field '%s', which is missing"):format(field.name) or nil
end

--- Writes `part`, which is the record or one of its anonymous members. Gives what is wrong with the keys, if anything.
---@param frame perigee.Frame
---@param offset integer
---@param part perigee.KernelType
---@param source table
---@return string?
local function write_by_name(frame, offset, part, source)
  local is_union = part.kind == "union"
  if is_union then
    local given = 0
    for _, field in ipairs(part.fields) do given = given + (mentions(source, field) and 1 or 0) end
    if given ~= 1 then return ("takes exactly one member of the union (%s), got %d"):format(list_names(part), given) end
    ffi.fill(frame.bytes + offset, part.size)
  end
  for _, field in ipairs(part.fields) do
    local value = field.name and get(source, field.name)
    if field.name and type(value) == "nil" and not is_union then
      local problem
      value, problem = default_for(frame, offset, part, field, source)
      if problem then return problem end
    end
    if field.name then
      if type(value) ~= "nil" then field.type.writer(frame, offset + field.offset, value) end
    elseif not is_union or mentions(source, field) then
      local problem = write_by_name(frame, offset + field.offset, field.type, source)
      if problem then return problem end
    end
  end
  return nil
end

---@param frame perigee.Frame
---@param offset integer
---@param record perigee.KernelType
---@param source table
local function write_by_position(frame, offset, record, source)
  local length, count = record.length or record.kind == "union" and 1 or #record.fields, 0
  for key in next, source do
    if type(key) ~= "number" then
      local message = record.fields and "%s takes its fields by name or by position, not both; got the key '%s'"
        or "%s takes a list, got the key '%s'"
      frames.refuse(frame, offset, record, message, types.spell(record), tostring(key))
    end
    count = count + 1
  end
  if count ~= length then
    frames.refuse(frame, offset, record, "%s takes %d values, got %d", types.spell(record), length, count)
  end
  if record.kind == "union" then ffi.fill(frame.bytes + offset, record.size) end
  for i = 1, length do
    local field = record.fields and record.fields[i]
    local value_type = field and field.type or record.element
    value_type.writer(frame, offset + (field and field.offset or (i - 1) * value_type.size), rawget(source, i))
  end
end

---@param record perigee.KernelType
---@return fun(frame: perigee.Frame, offset: integer, source: table)
local function table_writer(record)
  local known = {}
  for _, field in ipairs(record.fields and types.named_fields(record) or {}) do known[field.name] = true end
  return function(frame, offset, source)
    if not record.fields or type(rawget(source, 1)) ~= "nil" and #record.fields > 0 then
      return write_by_position(frame, offset, record, source)
    end
    for key in next, source do
      if not known[key] then
        local message = "%s has no field '%s'%s"
        frames.refuse(frame, offset, record, message, types.spell(record), tostring(key), errors.suggest(key, known))
      end
    end
    local problem = write_by_name(frame, offset, record, source)
    if problem then frames.refuse(frame, offset, record, "%s %s", types.spell(record), problem) end
  end
end

---@param record perigee.KernelType
---@return perigee.Writer
local function cdata_writer(record)
  ---@type table<number, boolean>
  local accepted = {}
  local add_pointers, size = pointer.raw_pointer_adder(record), record.size
  local function copy(frame, offset, value) ffi.copy(frame.bytes + offset, value, size) end
  return function(frame, offset, value)
    local id = tonumber(typeof(value)) --[[@as number]]
    if not accepted[id] then
      local host = ctypes.describe(value)
      local held = types.holds(record, "rng") and "perigee::rng" or types.holds(record, "texture") and "texture"
      if held then
        frames.refuse(frame, offset, record, "%s holds a %s, so it takes a table", types.spell(record), held)
      end
      local problem = layout.difference(record, host.kind == "reference" and host.element or host)
      if problem then
        local message = "%s does not have the layout of %s: %s"
        frames.refuse(frame, offset, record, message, errors.describe(value), types.spell(record), problem)
      end
      accepted[id] = true
    end
    copy(frame, offset, value)
    if add_pointers then
      add_pointers(frame, offset)
    elseif recording.current then
      recording.trace_argument(frame.bytes + offset, size, copy, value)
    end
  end
end

---@param frame perigee.Frame
---@param offset integer
---@param record perigee.KernelType
---@param value string
local function write_string(frame, offset, record, value)
  if #value >= record.size then
    local message = "%s has no room for a string of %d bytes and its closing NUL"
    frames.refuse(frame, offset, record, message, types.spell(record), #value)
  end
  ffi.fill(frame.bytes + offset, record.size)
  ffi.copy(frame.bytes + offset, value, #value)
end

--- The types of the record's parts have their writers already.
---@param record perigee.KernelType
---@return perigee.Writer
function aggregate.writer(record)
  local write_table, write_cdata = table_writer(record), cdata_writer(record)
  local takes_string = record.kind == "array" and record.element.name == "char"
  return function(frame, offset, value)
    local kind, source = type(value), packed_struct.frame_of(value)
    if source then
      packed_struct.write(frame, offset, record, source)
    elseif kind == "table" and not textures.is(value) then
      write_table(frame, offset, value)
    elseif kind == "cdata" and not handle.is(value) and not ctypes.is_ctype(value) then
      write_cdata(frame, offset, value)
    elseif kind == "string" and takes_string then
      write_string(frame, offset, record, value)
    else
      local got = ctypes.is_ctype(value) and "a ctype" or errors.describe(value)
      frames.refuse(frame, offset, record, "expected a table or an FFI value (%s), got %s", types.spell(record), got)
    end
  end
end

return aggregate
