-- Reverse-mode differentiation: a node for each value that depends on a variable, and the sweep back through them.
-- Nested gradients share one tape, on which the sweep of an inner one leaves nodes for the outer ones.

local dispatch = require("perigee.dispatch")
local shapes = require("perigee.grad.shapes")

local tape = {}

jit.off(true, true)

--- One gradient that is being taken. A node that depends on its variables has it as a key.
---@class perigee.Level
---@field where string

---@class perigee.GradNode
---@field serial integer It is above those of its inputs.
---@field inputs table<integer, perigee.GradNode>
---@field spec perigee.Spec? Of its value. An operation with several results has none, and a node for each result.
---@field backward (fun(wanted: table<integer, true>, g: any): table<integer, perigee.Array|false>)?
---@field boxes perigee.Box[]? The values that `backward` reads.
---@field result integer? Which result of its input it is.
---@field [perigee.Level] true?

---@class perigee.Tape
---@field world perigee.TapeWorld
---@field levels perigee.Level[] Those whose functions are running.
---@field serial integer
---@field places perigee.Places
---@field regions perigee.Region[] The checkpoints that are running.
---@field has_repeated_draws boolean? A checkpoint has yet to repeat some.
---@field sweep perigee.Sweep? The innermost.
local Tape = {}
Tape.__index = Tape

---@param world perigee.TapeWorld
---@return perigee.Tape
function tape.new(world) return setmetatable({ world = world, levels = {}, serial = 0, regions = {} }, Tape) end

--- Calls a public function, which the tape does not see.
---@param fn function
---@param ... any
---@return any ...
function Tape:run(fn, ...) return dispatch.bypass(self.world.run, fn, ...) end

---@return integer
function Tape:tick()
  self.serial = self.serial + 1
  return self.serial
end

--- The node, if it depends on a variable of some gradient whose function is running.
---@param node perigee.GradNode?
---@return perigee.GradNode?
function Tape:if_tracked(node)
  for _, level in ipairs(node and self.levels or {}) do
    if node and node[level] then return node end
  end
end

--- Makes a node depend on all that another does.
---@param node perigee.GradNode
---@param source perigee.GradNode
function tape.inherit(node, source)
  for key in pairs(source) do
    if type(key) == "table" then node[key] = true end
  end
end

---@param inputs table<integer, perigee.GradNode>
---@param spec perigee.Spec?
---@param backward function?
---@return perigee.GradNode
function Tape:node(inputs, spec, backward)
  local node = { serial = self:tick(), inputs = inputs, spec = spec, backward = backward }
  for _, input in pairs(inputs) do
    for _, level in ipairs(self.levels) do node[level] = node[level] or input[level] end
  end
  return node
end

--- The node for one of an operation's several results.
---@param operation perigee.GradNode
---@param index integer
---@param spec perigee.Spec
---@return perigee.GradNode
function Tape:result_of(operation, index, spec)
  local node = self:node({ operation }, spec)
  node.result = index
  return node
end

--- A sweep takes the nodes from the last to the first, so each has its whole cotangent by its turn.
---@class perigee.Sweep
---@field level perigee.Level
---@field places perigee.Places
---@field cotangents table<perigee.GradNode, any> A box, or an operation's list of them. A rule may write to its own.
---@field queue perigee.GradNode[] A binary heap, by serial.
local Sweep = {}
Sweep.__index = Sweep

---@private
---@param node perigee.GradNode
function Sweep:push(node)
  local queue, at = self.queue, #self.queue + 1
  while at > 1 and queue[math.floor(at / 2)].serial < node.serial do
    queue[at], at = queue[math.floor(at / 2)], math.floor(at / 2)
  end
  queue[at] = node
end

---@package
---@return perigee.GradNode?
function Sweep:pop()
  local queue = self.queue
  local top, last, at = queue[1], table.remove(queue), 1
  while queue[at] do
    local child = 2 * at
    if queue[child + 1] and queue[child + 1].serial > queue[child].serial then child = child + 1 end
    if not queue[child] or queue[child].serial < last.serial then
      queue[at] = last
      break
    end
    queue[at], at = queue[child], child
  end
  return top
end

--- Adds a term to a node's cotangent.
---@param node perigee.GradNode
---@param term perigee.Array It may have been broadcast or promoted.
function Sweep:add(node, term)
  if not node[self.level] then return end
  local sum = self.cotangents[node]
  if not sum then self:push(node) end
  term = shapes.conform(term, node.spec --[[@as perigee.Spec]])
  self.cotangents[node] = self.places:save("grad", sum and self.places:take(sum) + term or term)
end

---@package
---@param node perigee.GradNode
function Sweep:step(node)
  local g, cotangents = self.cotangents[node], self.cotangents
  cotangents[node] = nil
  if node.result then
    local operation = node.inputs[1]
    if not cotangents[operation] then self:push(operation) end
    cotangents[operation] = cotangents[operation] or {}
    cotangents[operation][node.result] = g
    return
  end
  local wanted, order = {}, {}
  for i, input in pairs(node.inputs) do
    if input[self.level] then wanted[i], order[#order + 1] = true, i end
  end
  table.sort(order)
  for i, box in pairs(not node.spec and g or {}) do g[i] = self.places:take(box) end
  local terms = node.backward(wanted, node.spec and self.places:take(g) or g)
  for _, i in ipairs(order) do
    if terms[i] then self:add(node.inputs[i], terms[i] --[[@as perigee.Array]]) end
  end
end

--- The cotangents of a level's variables. Its function has returned.
---@param level perigee.Level
---@param variables table<perigee.GradNode, true>
---@param last perigee.GradNode
---@param seed perigee.Array
---@return table<perigee.GradNode, perigee.Box?>
function Tape:backward(level, variables, last, seed)
  local outer = self.sweep
  local sweep = setmetatable({ level = level, places = self.places, cotangents = {}, queue = {} }, Sweep)
  self.sweep = sweep
  sweep:add(last, seed)
  for node in sweep.pop, sweep do
    if not variables[node] then self.world.scope(sweep.step, sweep, node) end
    if node.boxes and #self.levels == 0 then self.places:release(node.boxes) end
  end
  self.sweep = outer
  return sweep.cotangents
end

return tape
