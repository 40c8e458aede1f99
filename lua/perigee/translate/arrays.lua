-- Arrays in a kernel. A whole one is a value of the kind "array". Indexing some of its dimensions gives a row: an
-- object whose `dimension` counts those.

local memory = require("perigee.translate.memory")
local numbers = require("perigee.translate.numbers")
local structs = require("perigee.translate.structs")
local values = require("perigee.translate.values")
local vec = require("perigee.kernel.vec")

local arrays = {}

jit.off(true, true)

---@param view perigee.Value
---@return perigee.Node
local function address_of(view) return view.fields and view.fields[values.ADDRESS] or view.array.data end

---@param view perigee.Value
---@return perigee.Node[]
function arrays.extents(view) return { unpack(view.array.extents, view.dimension + 1) } end

--- The values in a list, or a vec's components.
---@param t perigee.Translation
---@param list perigee.Value
---@return perigee.Value[]
function arrays.unpack(t, list)
  local is_plain = not (list.layout and list.layout.length)
  local items, first = {}, is_plain and t:index(list, t:key("x")) or t:refuse("a C array is no list; name its elements")
  if first.kind == "nil" then
    -- An element that may be nil counts here, and is checked where it is used.
    local count = list.fields and 0 or t:length(list).value or t:refuse("the length of this list varies")
    while list.fields and (list.fields[count + 1] or values.NIL).kind ~= "nil" do count = count + 1 end
    for n = 1, count do items[n] = t:index(list, t:constant(n)) end
    return items
  end
  for _, name in ipairs(vec.COMPONENTS) do
    local component = t:index(list, t:key(name))
    items[#items + 1] = component.kind ~= "nil" and component or nil
  end
  return items
end

---@param value perigee.Value
---@return boolean
local function is_list(value) return value.kind == "outer" or value.kind == "object" and not value.dimension end

--- The row or the element that a number or a list of them picks. An element is a row with no dimensions left.
---@param t perigee.Translation
---@param view perigee.Value
---@param key perigee.Value
---@return perigee.Value
local function pick(t, view, key)
  local source, address, dimension = view.array, address_of(view), view.dimension
  local indices = values.filter(key, is_list) and arrays.unpack(t, key) or { key }
  if dimension + #indices > #source.extents then
    t:refuse("%d indices for '%s', which has %d dimensions", dimension + #indices, source.name, #source.extents)
  end
  for _, index in ipairs(indices) do
    dimension = dimension + 1
    local message = "index \1 is out of range for dimension %d of '%s', which has \2 elements, counted from 1"
    local how = { first = 1, wraps = true, message = message:format(dimension, source.name) }
    how.is_trusted = not t.options.checks
    local position = memory.position(t, values.number(t, index, "an index in a kernel"), source.extents[dimension], how)
    address = memory.advance(t, address, position, source.strides[dimension])
  end
  local shape = ("row %s %d"):format(source.register or source.name, dimension)
  return {
    kind = "object", array = source, dimension = dimension, shape = shape, fields = { [values.ADDRESS] = address },
  }
end

---@param view perigee.Value
---@return boolean
local function is_element(view) return view.dimension == #view.array.extents end

---@param element perigee.Value
---@return perigee.Home
local function home_of(element) return { array = element.array, address = address_of(element), offset = 0 } end

---@param t perigee.Translation
---@param element perigee.Value
---@return perigee.Location
local function location_of(t, element)
  local kind = element.array.dtype
  local scalar = memory.scalar(kind.kind, kind.size, kind.name)
    or t:refuse("'%s' is an array of %s, and this needs real numbers", element.array.name, kind.name)
  return structs.location(home_of(element), scalar)
end

--- Where the number that a key picks from an array or from one of its structs lies.
---@param t perigee.Translation
---@param holder perigee.Value
---@param key perigee.Value
---@return perigee.Location
function arrays.locate(t, holder, key)
  if holder.dimension then
    local picked = pick(t, holder, key)
    if not is_element(picked) then t:refuse("give an index for each dimension of '%s'", holder.array.name) end
    return location_of(t, picked)
  end
  local layout, name = holder.layout, key.kind == "string" and t.inputs:pin(key)
  local member = layout.fields and (structs.member(layout, name) or structs.refuse_key(t, layout, name))
  local held = member and member.type or layout.element
  local scalar = not (member and member.bit_size) and memory.scalar(held.kind, held.size)
    or t:refuse("the member is no number")
  return structs.location(member and structs.home_of(holder, member.offset) or structs.element_of(t, holder, key),
    scalar)
end

---@param t perigee.Translation
---@param element perigee.Value
---@return perigee.Value
local function load(t, element)
  local kind = element.array.dtype
  if kind.kind == "struct" then return structs.load(t, kind.layout, home_of(element)) end
  return memory.load(t, location_of(t, element))
end

---@type table<string, fun(t: perigee.Translation, view: perigee.Value, ...: perigee.Value): perigee.Value>
local METHODS = {}

function METHODS.size(t, view, d)
  local extents, keys = arrays.extents(view), {}
  local index, rank = values.number(t, d, "the dimension"), #extents
  if index.value and not extents[index.value < 0 and rank + 1 + index.value or index.value] or rank == 0 then
    t:refuse("size: there is no dimension %s in an array of %d", index.value or "", rank)
  end
  if index.value then return extents[index.value < 0 and rank + 1 + index.value or index.value] end
  for n = 1, rank do keys[n] = n - 1 end
  local how = { first = 1, wraps = true, message = "there is no dimension \1 in an array of \2" }
  return numbers.select(t, memory.position(t, index, t:constant(rank), how), keys, extents)
end

function METHODS.numel(t, view)
  local count = t:constant(1)
  for n, extent in ipairs(arrays.extents(view)) do
    count = n > 1 and numbers.binary(t, "multiply", count, extent) or extent
  end
  return count
end

function METHODS.item(t, view)
  t:check(numbers.compare(t, "equal", METHODS.numel(t, view), t:constant(1)), "item needs an array of one element")
  return load(t, view)
end

---@type table<string, perigee.Value>
local BUILTINS = {}
for name, method in pairs(METHODS) do
  local function run(t, view, ...)
    view = values.require(t, view or values.NIL, function(option) return option.dimension end, name
      .. " needs an array, not %s")
    if view.kind == "union" then return t:split({ view, ... }, 1, run) end
    return method(t, view, ...)
  end
  BUILTINS[name] = { kind = "builtin", class = "builtin " .. name, run = run }
end

---@param t perigee.Translation
---@param view perigee.Value
---@param name string
---@return perigee.Value
function arrays.property(t, view, name)
  if name == "shape" then return { kind = "object", fields = arrays.extents(view) } end
  if name == "dtype" and view.array.dtype.kind ~= "struct" then return t:key(view.array.dtype.name) end
  return BUILTINS[name] or t:refuse("an array in a kernel has indexing, #, size, numel, item and shape, but not '%s'; "
    .. "work on its elements, or call that before the launch", name)
end

---@param t perigee.Translation
---@param view perigee.Value
---@param key perigee.Value
---@return perigee.Value
function arrays.index(t, view, key)
  local picked = pick(t, view, key)
  return is_element(picked) and load(t, picked) or picked
end

--- A row takes a list, a vec, or a row of constant length.
---@param t perigee.Translation
---@param view perigee.Value
---@param key perigee.Value
---@param value perigee.Value
function arrays.assign(t, view, key, value)
  local picked, kind = pick(t, view, key), view.array.dtype
  if is_element(picked) then
    if kind.kind == "struct" then return structs.store(t, kind.layout, home_of(picked), value) end
    local at = location_of(t, picked)
    return memory.store(t, at, memory.fit(t, at.scalar, value))
  end
  local items = arrays.unpack(t, values.require(t, value, is_list, "a row takes a list or a vec, not %s; use a loop"))
  local extent = arrays.extents(picked)[1]
  local message = ("%d values are given to a row of \1"):format(#items)
  t:check(numbers.compare(t, "equal", extent, t:constant(#items)), message, extent)
  for n, item in ipairs(items) do arrays.assign(t, picked, t:constant(n), item) end
end

return arrays
