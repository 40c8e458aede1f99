-- Indexing, assignment and length, with Lua's metamethods, for every kind of value.
--
-- A table that a kernel makes has no memory: each field is a variable of its own (scalar replacement). An index that is
-- known only at run time selects among the fields.

local arrays = require("perigee.translate.arrays")
local memory = require("perigee.translate.memory")
local numbers = require("perigee.translate.numbers")
local structs = require("perigee.translate.structs")
local values = require("perigee.translate.values")
local vec = require("perigee.kernel.vec")
local world = require("perigee.translate.world")

local tables = {}

jit.off(true, true)

local NIL = values.NIL
local MAX_LENGTH = 256
local GROWS = "a table cannot grow in a kernel; give it all its elements when it is made, as in { 0, 0, 0 }"
tables.GROWS = GROWS

---@param value perigee.Value
---@return boolean
function tables.is_indexable(value) return value.kind == "object" or value.kind == "outer" or value.kind == "array" end

---@param value perigee.Value
---@return boolean
function tables.is_nil(value) return value.kind == "nil" end

---@param t perigee.Translation
---@param of perigee.Value
---@return perigee.Value?
function tables.metatable(t, of)
  if of.layout or of.kind == "outer" then return t.inputs:metatable(of) end
  return of.metatable
end

--- A struct of x and y, and perhaps z and w, has those of a vec's that its own type lacks.
---@param t perigee.Translation
---@param value perigee.Value
---@param event string
---@return perigee.Value
function tables.metamethod(t, value, event)
  return values.map(t, value, function(option)
    local metatable = tables.metatable(t, option)
    local found = metatable and t.inputs:field(metatable, event, true) or NIL
    if found.kind == "nil" and event ~= "__eq" and option.kind ~= "ctype" and option.layout
      and vec.suits(option.layout) then
      return t.inputs:own(vec.Vec[event], event)
    end
    return found
  end)
end

--- Nil if it is known only at run time.
---@param t perigee.Translation
---@param key perigee.Value
---@return (string|number)?
local function constant_key(t, key)
  if key.kind == "string" then return t.inputs:pin(key) end
  return key.kind == "number" and key.value or nil
end

---@param t perigee.Translation
---@param object perigee.Value
---@return integer
local function border(t, object)
  for n = 0, math.huge do
    local following = object.fields[n + 1] or NIL
    if following.kind == "nil" then return n end
    if values.filter(following, tables.is_nil) then t:refuse(GROWS) end
  end
  return 0
end

--- The first and the last index of a table's or a C array's elements.
---@param t perigee.Translation
---@param list perigee.Value
---@return number
---@return number
local function bounds_of(t, list)
  local first, last
  if list.layout then
    first, last = 0, (list.layout.length or t:refuse("a struct's members are indexed by name")) - 1
  elseif list.kind == "outer" then
    first, last = t.inputs:bounds(list)
  else
    local present = {}
    for key, field in pairs(list.fields) do present[key] = field.kind ~= "nil" or nil end
    first, last = world.bound(present, -1), world.bound(present, 1)
  end
  if first == -math.huge then t:refuse("a table with a fraction for a key needs constant indices") end
  if last - first >= MAX_LENGTH then
    t:refuse("a list that a kernel indexes can have at most %d elements; make it an array, with gpu.array", MAX_LENGTH)
  end
  return first, last
end

--- The element that a number picks at run time, without __index. An index outside a C array is an error.
---@param t perigee.Translation
---@param list perigee.Value
---@param key perigee.Value
---@param may_fail boolean
---@return perigee.Value?
local function select_element(t, list, key, may_fail)
  local index = values.number(t, key, "a key that varies")
  local first, last = bounds_of(t, list)
  if list.layout and not (may_fail or memory.is_inside(t, index, first, last - first + 1)) then return nil end
  local name, span = list.name or "the list", ("the indices %d to %d"):format(first, last)
  local how = { first = first, message = list.layout and ("index \1 is outside %s, which has %s"):format(name, span) }
  local position = memory.position(t, index, t:constant(last - first + 1), how)
  local keys, elements, range = {}, {}, t:range(position)
  for place = math.max(range.lo, -1), math.min(range.hi, last - first) do
    keys[#keys + 1] = place
    if place < 0 then
      local meaning = ("nil, as an index is outside %s, which has %s"):format(name, span)
      elements[#keys] = { kind = "nil", class = meaning, meaning = meaning }
    else
      elements[#keys] = list.fields and (list.fields[place + first] or NIL)
        or t.inputs:field(list, place + first, not list.layout)
    end
  end
  return keys[1] and values.choose(t, position, keys, elements) or NIL
end

--- from[key], unless that takes a call, a load or a check.
---@param t perigee.Translation
---@param from perigee.Value
---@param key perigee.Value
---@return perigee.Value?
local function peek(t, from, key)
  local name, layout = constant_key(t, key), from.layout
  if from.dimension then return type(name) == "string" and arrays.property(t, from, name) or nil end
  if from.fields and layout and structs.is_long(layout) then return nil end
  if layout and not name then return select_element(t, from, key, false) end
  local is_member = layout and from.kind ~= "ctype"
    and (structs.member(layout, name) or layout.length and memory.is_inside(t, key, 0, layout.length))
  if name and from.kind == "outer" and (is_member or not layout) then return t.inputs:field(from, name) end
  local own = not name and select_element(t, from, key, false) or (is_member or not layout) and from.fields[name] or NIL
  if not values.filter(own, tables.is_nil) then return own end
  local handler = tables.metamethod(t, from, "__index")
  if handler.kind == "nil" then return layout and structs.refuse_key(t, layout, name) or own end
  local inherited = tables.is_indexable(handler) and peek(t, handler, key) or nil
  if layout and inherited and inherited.kind == "nil" and vec.suits(layout) then
    inherited = t.inputs:own(vec.methods[name], tostring(name))
  end
  if layout and inherited and inherited.kind == "nil" and name ~= "z" and name ~= "w" then
    structs.refuse_key(t, layout, name)
  end
  return inherited and values.map(t, own, function(option) return option.kind == "nil" and inherited or option end)
end

---@param value perigee.Value
---@return boolean
local function is_string(value) return value.kind == "string" end

--- What a table gives for a key, given the value that it holds itself.
---@param t perigee.Translation
---@param own perigee.Value
---@param from perigee.Value
---@param key perigee.Value
---@return perigee.Value
local function inherit(t, own, from, key)
  if own.kind == "union" then return (t:split({ own, from, key }, 1, inherit)) end
  if own.kind ~= "nil" then return own end
  local handler = tables.metamethod(t, from, "__index")
  return tables.is_indexable(handler) and tables.index(t, handler, key) or t:call(handler, from, key) or NIL
end

---@param t perigee.Translation
---@param from perigee.Value
---@param key perigee.Value
---@return perigee.Value
function tables.index(t, from, key)
  if from.kind == "string" then t:refuse("a kernel has no strings; do this before the launch, and pass in numbers") end
  if from.kind ~= "ctype" then from = values.require(t, from, tables.is_indexable, "cannot index %s") end
  if key.kind == "union" and values.filter(key, is_string) then return (t:split({ from, key }, 2, tables.index)) end
  local found = values.map(t, from, function(option) return peek(t, option, key) end)
  if found then return found end
  if from.kind == "union" then return (t:split({ from, key }, 1, tables.index)) end
  if from.dimension then return arrays.index(t, from, key) end
  if from.fields and from.layout and structs.is_long(from.layout) then
    return structs.load(t, from.layout.element, structs.element_of(t, from, key))
  end
  local name = constant_key(t, key)
  local own = not name and select_element(t, from, key, true) or from.fields and from.fields[name] or NIL
  return from.layout and not name and own or inherit(t, own, from, key)
end

--- Sets the element of a table, or of a short C array, that a number picks at run time.
---@param t perigee.Translation
---@param list perigee.Value
---@param key perigee.Value
---@param value perigee.Value
local function set_element(t, list, key, value)
  local index = values.number(t, key, "a key that varies")
  if list.layout then
    local position, members = structs.position(t, list.layout, index), {}
    for n = 0, list.layout.length - 1 do members[n] = t:constant(n) end
    return t:split({ list, values.union(position, members), value }, 2, tables.assign)
  end
  local first, last = (list.fields[0] or NIL).kind == "nil" and 1 or 0, border(t, list)
  if last < first or t:range(index).lo > last then t:refuse(GROWS) end
  local how = { first = first, message = "index \1 is outside the table's \2 elements, and " .. GROWS }
  local position = memory.position(t, index, t:constant(last - first + 1), how)
  values.freeze(value, {})
  for n = first, last do
    values.freeze(list.fields[n], {})
    local is_chosen = numbers.compare(t, "equal", position, t:constant(n - first))
    local selector = numbers.where(t, is_chosen, t:constant(1), t:constant(0))
    list.fields[n] = values.choose(t, selector, { 0, 1 }, { list.fields[n], value })
  end
end

---@param t perigee.Translation
---@param into perigee.Value
---@param key perigee.Value
---@param value perigee.Value
---@param is_raw boolean?
function tables.assign(t, into, key, value, is_raw)
  into = values.require(t, into, tables.is_indexable, "cannot index %s")
  local varies = into.kind == "union" and 1 or key.kind == "union" and values.filter(key, is_string) and 2
  if varies then
    return t:split({ into, key, value }, varies, function(_, a, b, c) tables.assign(t, a, b, c, is_raw) end)
  end
  if into.kind == "outer" then
    -- Many a constructor sets `self.__index = self` again.
    if key.text and value.register and not into.layout and t.inputs:field(into, key.text, true) == value then return end
    t:refuse("'%s' is the host's, and a kernel has only a copy of it; write to an array, or to a local table",
      into.name)
  end
  if into.dimension then return arrays.assign(t, into, key, value) end
  local name, layout = constant_key(t, key), into.layout
  if layout and structs.is_long(layout) then return structs.set_element(t, into, key, value) end
  structs.check_writable(t, into)
  if not name then return set_element(t, into, key, value) end
  local member = layout and structs.member(layout, name)
  if member then return structs.set(t, into, member, value) end
  local own = into.fields[name] or NIL
  local handler = not is_raw and values.filter(own, tables.is_nil) and tables.metamethod(t, into, "__newindex") or NIL
  if handler.kind == "nil" then
    if layout then structs.refuse_key(t, layout, name) end
    into.fields[name] = value
  elseif own.kind ~= "nil" then
    t:refuse(GROWS)
  elseif tables.is_indexable(handler) then
    tables.assign(t, handler, key, value)
  else
    t:call(handler, into, key, value)
  end
end

---@param t perigee.Translation
---@param of perigee.Value
---@return perigee.Value
function tables.length(t, of)
  if of.kind == "string" then t:refuse("a kernel has no strings; do this before the launch, and pass in numbers") end
  of = values.require(t, of, tables.is_indexable, "cannot take the length of %s")
  local found = values.map(t, of, function(option)
    if option.dimension then
      return arrays.extents(option)[1] or t:refuse("an array with no dimensions has no length")
    end
    if option.layout then return option.layout.length and t:constant(option.layout.length) end
    if option.metatable and tables.metamethod(t, option, "__len").kind ~= "nil" then
      t:refuse("only some builds of LuaJIT use a table's __len; give it a method")
    end
    return t:constant(option.kind == "outer" and t.inputs:length(option) or border(t, option))
  end)
  if found then return found end
  local handler = tables.metamethod(t, of, "__len")
  if handler.kind == "nil" then t:refuse("cannot take the length of a struct") end
  return t:call(handler, of) or NIL
end

return tables
