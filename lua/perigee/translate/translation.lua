-- One translation in progress: the code in static single assignment form that it has made so far, and the state of the
-- path that it is following. docs/translator.md describes the stages.

local translation = {}

jit.off(true, true)

--- What the translation knows of a Lua value: its `kind`, and what that kind has. Values of one `class` can share a
--- variable.
---@alias perigee.Value table<string, any>

--- Bounds on a number, `lo` and `hi`, which hold unless it is NaN. It may be that if `nan` is set.
---@alias perigee.Range table<string, any>

--- A value that the kernel computes, by its `op` from its `args`. A constant has a `value`, and a number has a `sort`
--- and is a range: see numbers.lua. One that `is_effect` stays even if nothing reads it.
---@alias perigee.Node table<string, any>

---@class perigee.Block
---@field nodes perigee.Node[]
---@field moves { phi: perigee.Node, from: perigee.Node }[] Made together, on leaving it.
---@field condition perigee.Node?
---@field next perigee.Block? Nil if the thread ends here.
---@field otherwise perigee.Block?

--- Everything that can differ between two paths. The objects in it belong to it alone.
---@class perigee.State
---@field frames table<integer, perigee.Value>[] The slots of each call that is under way.
---@field results perigee.Value[] Values on their way from one place to another.
---@field facts table<perigee.Node, perigee.Range> What the tests on this path have shown.
---@field block perigee.Block

---@class perigee.Translation
---@field options perigee.TranslationOptions
---@field inputs perigee.Inputs
---@field state perigee.State
---@field activation perigee.Activation?
---@field context table A node of a tree with one for each place in the inlined code. It outlasts a pass.
---@field constants table<any, perigee.Node>
---@field class_ids table<string, integer>
---@field class_count integer
---@field has_float64 boolean? Some array has.
---@field has_new_constants boolean? This pass has pinned a number of the host's.
---@field steps integer
---@field failure perigee.Refusal? The first of this pass.
---@field is_stable boolean Whether this pass has assumed nothing that it then found wrong.
---@field unsettled string? Where the last loop is that has found so.
---@field exact_uses perigee.Node[] The numbers that must not be rounded to the float type.
---@field integer_uses perigee.Node[] Those that are best held in an integer.
---@field shared perigee.ArraySource[]
---@field leaves table<string, perigee.Node> What says where a thread is.
---@field call fun(t: perigee.Translation, fn: perigee.Value, ...: perigee.Value): perigee.Value, ... These four are
--- for the modules below those that define them.
---@field index fun(t: perigee.Translation, from: perigee.Value, key: perigee.Value): perigee.Value
---@field length fun(t: perigee.Translation, of: perigee.Value): perigee.Value
---@field split fun(t: perigee.Translation, arguments: perigee.Value[], position: integer, fn: function): ...
local Translation = {}
Translation.__index = Translation

---@class perigee.Refusal
---@field message string?  Nil if the path only ends.
---@field site string
local Refusal = {}

---@param options perigee.TranslationOptions
---@return perigee.Translation
function translation.new(options)
  return setmetatable({ options = options, context = {}, constants = {}, class_ids = {}, class_count = 0 }, Translation)
end

---@return perigee.Block
function translation.new_block() return { nodes = {}, moves = {} } end

---@return "float32"|"float64"
function Translation:float_type() return self.options.float or self.has_float64 and "float64" or "float32" end

--- The user's line that is being translated.
---@return string
function Translation:site()
  local activation = self.activation
  while activation and activation.is_own do activation = activation.caller end
  if not activation then return self.options.site end
  return activation.line and ("%s:%d"):format(activation.prototype.chunk, activation.line) or "stripped code"
end

---@param format string
---@param ... any
---@return any
function Translation:refuse(format, ...)
  error(setmetatable({ message = format:format(...), site = self:site() }, Refusal))
end

--- No thread gets any further on this path.
---@return any
function Translation.abandon_path() error(setmetatable({}, Refusal)) end

--- Follows a path. A refusal ends that path alone, since it may come of an assumption that this pass will correct.
---@param fn function
---@param ... any
function Translation:follow(fn, ...)
  local activation, context = self.activation, self.context
  local ok, problem = pcall(fn, ...)
  if ok then return end
  if getmetatable(problem) ~= Refusal then error(problem, 0) end
  ---@cast problem perigee.Refusal
  self.activation, self.context = activation, context
  self.failure = self.failure or problem.message and problem or nil
end

--- What is kept from one pass to the next for a part of the code that is being translated.
---@param key any
---@return table
function Translation:place(key)
  self.context[key] = self.context[key] or {}
  return self.context[key]
end

--- A number for the class, from 1.
---@param class string
---@return integer
function Translation:class_id(class)
  if not self.class_ids[class] then
    self.class_count = self.class_count + 1
    self.class_ids[class] = self.class_count
  end
  return self.class_ids[class]
end

--- Appends a node to the current block.
---@param node table
---@return perigee.Node
function Translation:add(node)
  node.class, node.site = node.kind, self:site()
  table.insert(self.state.block.nodes, node)
  return node
end

---@param value number|boolean
---@return perigee.Node
function Translation:constant(value)
  local key = value ~= value and "nan" or value == 0 and 1 / value < 0 and "-0" or value
  local node = self.constants[key]
  if node then return node end
  node = { kind = type(value), class = type(value), op = "constant", args = {}, value = value }
  if type(value) == "number" then
    node.sort, node.nan = (math.floor(value) == value and key ~= "-0") and "whole" or "exact", value ~= value
    node.lo, node.hi = node.nan and -math.huge or value, node.nan and math.huge or value
  end
  self.constants[key] = node
  return node
end

--- A constant that may be a string.
---@param value string|number|boolean
---@return perigee.Value
function Translation:key(value)
  if type(value) ~= "string" then return self:constant(value) end
  return { kind = "string", class = "string " .. value, text = value }
end

---@param node perigee.Node
---@return perigee.Range
function Translation:range(node) return self.state.facts[node] or node end

--- The thread ends with an error unless the condition holds. "\1" and "\2" in the message stand for the numbers.
---@param condition perigee.Node
---@param message string
---@param ... perigee.Node
function Translation:check(condition, message, ...)
  if condition.value == true then return end
  self:add({ op = "check", args = { condition, ... }, message = message, is_effect = true })
  if condition.value == false then self.abandon_path() end
end

--- A copy of a state, for another path.
---@param state perigee.State
---@return perigee.State
function translation.copy_state(state)
  local copies = {}
  local function copy_all(values)
    local all = {}
    for key, value in pairs(values) do
      local inner = value.fields and "fields" or value.options and "options"
      if inner and not copies[value] then
        local copy = {}
        for name, part in pairs(value) do copy[name] = part end
        copies[value] = copy
        copy[inner] = copy_all(value[inner])
      end
      all[key] = copies[value] or value
    end
    return all
  end
  local frames, facts = {}, {}
  for depth, slots in ipairs(state.frames) do frames[depth] = copy_all(slots) end
  for node, range in pairs(state.facts) do facts[node] = range end
  return { frames = frames, results = copy_all(state.results), facts = facts, block = state.block }
end

return translation
