-- The values that are no nodes, and unions: variables whose kind depends on the path that a thread has taken.
--
-- Beside "number" and "boolean", the kinds are "nil", "string", "function", "builtin", "ctype", "array", "outer" (a
-- table or a struct of the host's), "object" (a table, a struct or a row in the kernel), "union" and "unusable". Nodes
-- of the kinds "address" and "bytes" are parts of objects.

local numbers = require("perigee.translate.numbers")

local values = {}

jit.off(true, true)

local MAX_NESTING = 32

---@type perigee.Value
values.NIL = { kind = "nil", class = "nil" }
--- Stands for a result that a function gives on some of its paths only.
---@type perigee.Value
values.MISSING = { kind = "nil", class = "missing" }

--- The key of the field that holds an object's address, if it lies in an array.
values.ADDRESS = "\0address"

--- A value that may be passed around, but is refused when it is used.
---@param reason string
---@return perigee.Value
function values.unusable(reason) return { kind = "unusable", class = "unusable", reason = reason } end

---@param value perigee.Value
---@return string
function values.class_of(value)
  if value.class then return value.class end
  return ("object %s %s"):format(value.shape or "", value.metatable and value.metatable.class or "")
end

--- A value as a message shows it.
---@param value perigee.Value
---@return string
function values.describe(value)
  if value.kind == "nil" then
    return value.name and ("'%s', which is nil%s"):format(value.name, value.hint or "") or "nil"
  end
  if value.kind == "union" then return "a value whose type varies" end
  if value.kind == "builtin" then return "a function" end
  if value.dimension then return "an array" end
  if value.kind ~= "object" and value.kind ~= "outer" then return "a " .. value.kind end
  return value.layout and "a struct" or "a table"
end

---@param t perigee.Translation
---@param value perigee.Value
---@param format string With a place for its description.
---@return any
function values.refuse(t, value, format)
  return t:refuse("%s", value.reason or format:format(values.describe(value)))
end

--- The keys of a table, in an order that is the same in every process.
---@param entries table
---@return any[]
function values.sorted_keys(entries)
  local keys = {}
  for key in pairs(entries) do keys[#keys + 1] = key end
  table.sort(keys, function(a, b)
    if type(a) == type(b) then return a < b end
    return type(a) == "number"
  end)
  return keys
end

--- The selector's value is the key of the option that is in force. No option is a union.
---@param selector perigee.Node
---@param options table<integer, perigee.Value>
---@return perigee.Value
function values.union(selector, options)
  local key, only = next(options)
  if next(options, key) == nil then return only --[[@as table]] end
  return options[selector.value] or { kind = "union", selector = selector, options = options }
end

--- Any value as a union.
---@param t perigee.Translation
---@param value perigee.Value
---@return table<integer, perigee.Value> options
---@return perigee.Node selector
function values.options_of(t, value)
  if value.kind == "union" then return value.options, value.selector end
  local id = t:class_id(values.class_of(value))
  return { [id] = value }, t:constant(id)
end

--- Marks each object that a value leads to as a copy, which cannot be written or compared.
---@param value perigee.Value
---@param seen table<perigee.Value, boolean>
function values.freeze(value, seen)
  if seen[value] then return end
  seen[value], value.is_copy = true, value.fields and true
  for _, part in pairs(value.fields or value.options or {}) do values.freeze(part, seen) end
end

--- One object for several copies of a class, each of whose fields is chosen among theirs.
---@param t perigee.Translation
---@param selector perigee.Node
---@param keys integer[]
---@param copies perigee.Value[]
---@param depth integer
---@return perigee.Value
local function blend(t, selector, keys, copies, depth)
  local made, names, parts, all_same = {}, {}, {}, true
  for _, copy in ipairs(copies) do
    all_same = all_same and copy == copies[1]
    for name in pairs(copy.fields) do names[name] = true end
  end
  if all_same then return copies[1] end
  if depth > MAX_NESTING then
    t:refuse("an index that varies cannot choose among tables that lead back to themselves")
  end
  for name, part in pairs(copies[1]) do made[name] = part end
  made.fields = {}
  for _, name in ipairs(values.sorted_keys(names)) do
    for n, copy in ipairs(copies) do parts[n] = copy.fields[name] or values.NIL end
    made.fields[name] = values.choose(t, selector, keys, parts, depth + 1)
  end
  return made
end

--- The same value, in which no two options are copies of one class.
---@param t perigee.Translation
---@param value perigee.Value
---@param depth integer?
---@return perigee.Value
local function blend_options(t, value, depth)
  local ids, list, has_copy = values.sorted_keys(value.options or {}), {}, false
  for n, id in ipairs(ids) do list[n], has_copy = value.options[id], has_copy or value.options[id].is_copy end
  return has_copy and values.choose(t, value.selector, ids, list, depth) or value
end

--- The one of several values that goes with the selector's value, with no branch. Each object that is no copy stays an
--- option of its own, so that a write can reach it.
---@param t perigee.Translation
---@param selector perigee.Node
---@param keys integer[] In rising order.
---@param list perigee.Value[]
---@param depth integer? How many objects the values lie in.
---@return perigee.Value
function values.choose(t, selector, keys, list, depth)
  local options, groups, selectors, object_ids, objects = {}, {}, {}, {}, 0
  for n, value in ipairs(list) do
    local own, inner = values.options_of(t, blend_options(t, value, depth))
    local old_ids, new_ids = values.sorted_keys(own), {}
    for place, old_id in ipairs(old_ids) do
      local option = own[old_id]
      if option.kind == "object" and not option.is_copy and not object_ids[option] then
        objects = objects + 1
        object_ids[option] = t:class_id(objects .. " " .. values.class_of(option))
      end
      local id = object_ids[option] or t:class_id(values.class_of(option))
      options[id], groups[id], new_ids[place] = option, groups[id] or { keys = {} }, t:constant(id)
      table.insert(groups[id], option)
      table.insert(groups[id].keys, keys[n])
    end
    selectors[n] = numbers.select(t, inner, old_ids, new_ids)
  end
  for _, id in ipairs(values.sorted_keys(options)) do
    if options[id].op then options[id] = numbers.select(t, selector, groups[id].keys, groups[id]) end
    if options[id].is_copy then options[id] = blend(t, selector, groups[id].keys, groups[id], depth or 1) end
  end
  return values.union(numbers.select(t, selector, keys, selectors), options)
end

--- Applies a function with no effects to each option. It gives nil if the function does for any.
---@param t perigee.Translation
---@param value perigee.Value
---@param fn fun(option: perigee.Value): perigee.Value?
---@return any
function values.map(t, value, fn)
  if value.kind ~= "union" then return fn(value) end
  local ids, results = values.sorted_keys(value.options), {}
  for n, id in ipairs(ids) do
    results[n] = fn(value.options[id])
    if not results[n] then return nil end
  end
  return values.choose(t, value.selector, ids, results)
end

--- The value, given that it passes a test; or nil if it cannot.
---@param value perigee.Value
---@param test fun(option: perigee.Value): boolean
---@return perigee.Value?
function values.filter(value, test)
  if value.kind ~= "union" then return test(value) and value or nil end
  local kept = {}
  for id, option in pairs(value.options) do kept[id] = test(option) and option or nil end
  return next(kept) and values.union(value.selector, kept)
end

--- The value, which has to pass a test. If only some of its options can, the thread checks which it has.
---@param t perigee.Translation
---@param value perigee.Value
---@param test fun(option: perigee.Value): boolean
---@param format string The message, with a place for a description of the value.
---@return perigee.Value
function values.require(t, value, test, format)
  if value.kind ~= "union" then return test(value) and value or values.refuse(t, value, format) end
  local passing = values.filter(value, test)
  for _, id in ipairs(values.sorted_keys(value.options)) do
    local option = value.options[id]
    if not passing or option.reason then values.refuse(t, option, format) end
    if not test(option) and t.options.checks then
      local differs = numbers.negation(t, numbers.compare(t, "equal", value.selector, t:constant(id)))
      t:check(differs, format:format(option.meaning or values.describe(option)))
    end
  end
  return passing --[[@as perigee.Value]]
end

---@param value perigee.Value
---@return boolean
local function is_number(value) return value.kind == "number" end

---@param t perigee.Translation
---@param value perigee.Value?
---@param what string What it is for.
---@return perigee.Node
function values.number(t, value, what)
  return values.require(t, value or values.NIL, is_number, what .. " must be a number, not %s") --[[@as perigee.Node]]
end

--- Whether the value is neither nil nor false.
---@param t perigee.Translation
---@param value perigee.Value
---@return perigee.Node
function values.truth(t, value)
  return values.map(t, value, function(option)
    if option.reason then t:refuse("%s", option.reason) end
    return option.kind == "boolean" and option or t:constant(option.kind ~= "nil")
  end)
end

return values
