-- Marshals Lua values into a kernel's arguments. Each C++ type has a writer, a function that checks a value and stores
-- it in a frame. Small structs and arrays get a generated writer with no loop, which the JIT compiles into one trace.

local aggregate = require("perigee.kernel.marshal.aggregate")
local cfunctions = require("perigee.cfunctions")
local errors = require("perigee.errors")
local frames = require("perigee.kernel.frame")
local pointer = require("perigee.kernel.marshal.pointer")
local rng = require("perigee.kernel.marshal.rng")
local scalar = require("perigee.kernel.marshal.scalar")
local texture = require("perigee.kernel.marshal.texture")
local types = require("perigee.kernel.types")

local marshal = {}

local MAX_UNROLLED = 32

-- Once every field has been found, a table with no further keys cannot have an unknown one.
local UNROLLED = [[
local writers, general, has_more, count_keys = ...
local rawget, type = rawget, type
return function(frame, offset, v0)
  $reads
  if $surplus then return general(frame, offset, v0) end
  $writes
end]]

local READ_TABLE = [[
  if type($source) ~= "table" then return general(frame, offset, v0) end
  local $values = $by_name
  if type($first) == "nil" then $values = $by_position end
  if $missing then return general(frame, offset, v0) end]]

--- Runs a template whose `$words` are filled from `parts`, and gives its result.
---@param name string
---@param template string
---@param parts table<string, string|integer>
---@param ... any
---@return any
function marshal.instantiate(name, template, parts, ...)
  return assert(loadstring((template:gsub("%$([%w_]+)", parts)), errors.GENERATED .. name))(...)
end

--- Formats each item's index, and whatever `more` gives for it, and joins the results.
---@generic T
---@param items T[]
---@param format string In which `#` stands for the index.
---@param separator string
---@param more (fun(item: T): any)?
---@return string
function marshal.join(items, format, separator, more)
  local pieces = {}
  for i, item in ipairs(items) do pieces[i] = format:gsub("#", i):format(more and more(item)) end
  return table.concat(pieces, separator)
end

--- The statements that write `v1`, `v2` and so on through a list `writers`, and that list.
---@param fields perigee.KernelField[]
---@return string
---@return perigee.Writer[]
function marshal.calls(fields)
  local list = {}
  for i, field in ipairs(fields) do list[i] = marshal.writer_for(field.type) end
  return marshal.join(fields, "writers[#](frame, %d, v#)", "\n  ", function(field) return field.offset end), list
end

--- The parts of a record that can be unrolled, or nil.
---@param record perigee.KernelType
---@return perigee.KernelField[]?
local function plain_parts(record)
  local count, parts = record.length or #record.fields, {}
  if record.kind == "union" or count == 0 or count > MAX_UNROLLED then return nil end
  for i = 1, count do
    parts[i] = record.fields and record.fields[i] or { offset = (i - 1) * record.element.size, type = record.element }
    if record.fields and not parts[i].name then return nil end
  end
  return parts
end

--- Makes a writer with no loop for a record that can be unrolled.
---@param record perigee.KernelType
---@param general perigee.Writer It takes any value that this one cannot.
---@param nests boolean Whether it reads the tables inside the record's too, as far as it has room.
---@return perigee.Writer
local function unrolled_writer(record, general, nests)
  local reads, writes, writers, tables, count = {}, {}, {}, {}, 0
  local function read(source, own, offset)
    local parts, names, first = assert(plain_parts(own)), {}, count
    for i = 1, #parts do names[i] = "v" .. first + i end
    count, tables[#tables + 1] = count + #parts, source
    local function get(format)
      return marshal.join(parts, "rawget(" .. source .. format, ", ", function(part) return part.name end)
    end
    reads[#reads + 1] = READ_TABLE:gsub("%$([%w_]+)", {
      source = source, values = table.concat(names, ", "), first = names[1], by_position = get(", #)"),
      by_name = own.fields and get(", %q)") or "nil", missing = "type(" .. table.concat(names, ') == "nil" or type(')
        .. ') == "nil"',
    })
    for i, part in ipairs(parts) do
      local is_aggregate = (part.type.kind == "struct" or part.type.kind == "array")
        and not (part.type.rank or part.type.rng)
      local inner = nests and is_aggregate and plain_parts(part.type)
      if inner and count + #inner <= MAX_UNROLLED then
        read(names[i], part.type, offset + part.offset)
      else
        writers[#writers + 1] = marshal.writer_for(part.type)
        writes[#writers] = ("writers[%d](frame, offset + %d, %s)"):format(#writers, offset + part.offset, names[i])
      end
    end
  end
  read("v0", record, 0)
  if nests and #tables == 1 then return general end
  return marshal.instantiate(record.kind, UNROLLED, {
    reads = table.concat(reads, "\n"), writes = table.concat(writes, "\n  "),
    surplus = nests and ("count_keys(%s) > %d"):format(table.concat(tables, ", "), count) or "has_more(v0)",
  }, writers, general, cfunctions.has_more[count], cfunctions.count_keys)
end

---@param record perigee.KernelType
---@return perigee.Writer
local function aggregate_writer(record)
  for _, field in ipairs(record.fields or { { type = record.element } }) do marshal.writer_for(field.type) end
  local general = aggregate.writer(record)
  if not plain_parts(record) then return general end
  local flat = unrolled_writer(record, general, false)
  return cfunctions.count_keys and unrolled_writer(record, flat, true) or flat
end

---@param value_type perigee.KernelType
---@return perigee.Writer
local function refusing_writer(value_type)
  return function(frame, offset)
    frames.refuse(frame, offset, value_type, "a value of type %s cannot be passed from Lua", types.spell(value_type))
  end
end

local MAKERS = {
  bool = scalar.integer_writer,
  integer = scalar.integer_writer,
  enum = scalar.integer_writer,
  float = scalar.float_writer,
  float16 = scalar.float_writer,
  bfloat16 = scalar.float_writer,
  pointer = pointer.writer,
  array = aggregate_writer,
  struct = aggregate_writer,
  union = aggregate_writer,
}

---@param value_type perigee.KernelType
---@return perigee.Writer
function marshal.writer_for(value_type)
  local maker = value_type.rng and rng.writer or value_type.texture and texture.writer
    or value_type.rank and pointer.writer or MAKERS[value_type.kind] or refusing_writer
  value_type.writer = value_type.writer or maker(value_type)
  return value_type.writer
end

return marshal
