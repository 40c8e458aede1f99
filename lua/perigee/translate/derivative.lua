-- Differentiates translated code in forward mode, as dual numbers would: beside each float that depends on the operand,
-- it computes that float's tangent. The result is translated code again, so it can be differentiated in turn.

local ranges = require("perigee.translate.ranges")

local derivative = {}

jit.off(true, true)

---@param value number
---@return perigee.Node
local function constant(value)
  return { op = "constant", kind = "number", sort = "float", value = value, args = {}, lo = value, hi = value }
end

--- Adds nodes to a block.
---@alias perigee.NodeMaker fun(op: string, ...: perigee.Node|number): perigee.Node

---@param nodes perigee.Node[]
---@param site string
---@return perigee.NodeMaker
local function maker(nodes, site)
  return function(op, ...)
    local node = { op = op, kind = "number", sort = "float", args = { ... }, site = site, is_live = true }
    node.lo, node.hi = ranges.ANY.lo, ranges.ANY.hi
    for n, operand in ipairs(node.args) do node.args[n] = type(operand) == "number" and constant(operand) or operand end
    if op:find("^%u") then node.op, node.name = "library", op:lower() end
    nodes[#nodes + 1] = node
    return node
  end
end

--- The partial derivatives by each operand. An upper-case name is a function of the library.
---@type table<string, (fun(f: perigee.NodeMaker, y: perigee.Node, a: perigee.Node, b: perigee.Node): any)[]>
local PARTIALS = {
  multiply = { function(_, _, _, b) return b end, function(_, _, a) return a end },
  divide = {
    function(f, _, _, b) return f("divide", 1, b) end,
    function(f, y, _, b) return f("negate", f("divide", y, b)) end,
  },
  power = {
    function(f, _, a, b) return f("chain", b, f("power", a, f("subtract", b, 1))) end,
    function(f, y, a) return f("chain", y, f("LOG", a)) end,
  },
  abs = { function(f, _, a) return f("subtract", f("exceeds", a, 0), f("exceeds", 0, a)) end },
  min = {
    function(f, _, a, b) return f("exceeds", b, a) end,
    function(f, _, a, b) return f("subtract", 1, f("exceeds", b, a)) end,
  },
  max = {
    function(f, _, a, b) return f("exceeds", a, b) end,
    function(f, _, a, b) return f("subtract", 1, f("exceeds", a, b)) end,
  },
  ldexp = { function(f, _, _, b) return f("ldexp", 1, b) end },
  sqrt = { function(f, y) return f("divide", 0.5, y) end },
  exp = { function(_, y) return y end },
  log = { function(f, _, a) return f("divide", 1, a) end },
  log2 = { function(f, _, a) return f("divide", 1 / math.log(2), a) end },
  log10 = { function(f, _, a) return f("divide", 1 / math.log(10), a) end },
  sin = { function(f, _, a) return f("COS", a) end },
  cos = { function(f, _, a) return f("negate", f("SIN", a)) end },
  tan = { function(f, y) return f("add", 1, f("multiply", y, y)) end },
  asin = { function(f, y) return f("divide", 1, f("COS", y)) end },
  acos = { function(f, y) return f("divide", -1, f("SIN", y)) end },
  atan = { function(f, _, a) return f("divide", 1, f("add", 1, f("multiply", a, a))) end },
  sinh = { function(f, _, a) return f("COSH", a) end },
  cosh = { function(f, _, a) return f("SINH", a) end },
  tanh = { function(f, y) return f("subtract", 1, f("multiply", y, y)) end },
  mantissa_of = { function(f, y, a) return f("chain", y, f("divide", 1, a)) end },
  atan2 = {
    function(f, _, a, b) return f("divide", b, f("add", f("multiply", a, a), f("multiply", b, b))) end,
    function(f, _, a, b) return f("divide", f("negate", a), f("add", f("multiply", a, a), f("multiply", b, b))) end,
  },
  exceeds = {},
}

local function one() return 1 end
local function minus_one() return -1 end

PARTIALS.add, PARTIALS.subtract, PARTIALS.negate = { one, one }, { one, minus_one }, { minus_one }
PARTIALS.copy, PARTIALS.convert, PARTIALS.chain = { one }, { one }, PARTIALS.multiply
PARTIALS.modulo = { one, function(f, y, a, b) return f("divide", f("subtract", y, a), b) end }
PARTIALS.fmod = PARTIALS.modulo

--- The floats that depend on the operand in a register.
---@param blocks perigee.Block[]
---@param register integer
---@return table<perigee.Node, true>
local function find_dependent(blocks, register)
  local dependent, has_grown = {}, true
  local function mark(node, is_reached)
    if is_reached and node.is_live and not dependent[node] and node.kind == "number" and node.sort ~= "whole" then
      dependent[node], has_grown = true, true
    end
  end
  while has_grown do
    has_grown = false
    for _, block in ipairs(blocks) do
      for _, node in ipairs(block.nodes) do
        mark(node, node.op == "element" and node.register == register)
        for _, operand in ipairs(node.args) do mark(node, dependent[operand]) end
      end
      for _, move in ipairs(block.moves) do mark(move.phi, dependent[move.from]) end
    end
  end
  return dependent
end

---@param f perigee.NodeMaker
---@param node perigee.Node
---@param tangents table<perigee.Node, perigee.Node>
---@return perigee.Node
local function tangent_of(f, node, tangents)
  if node.op == "element" then return constant(1) end
  if node.op == "select" then
    local chosen = f("select", node.args[1])
    for n = 2, #node.args do chosen.args[n] = tangents[node.args[n]] or constant(0) end
    chosen.keys = node.keys
    return chosen
  end
  local sum = nil
  for n, partial in ipairs(PARTIALS[node.op == "library" and node.name or node.op]) do
    local tangent = tangents[node.args[n]]
    local term = tangent and f("chain", tangent, partial(f, node, node.args[1], node.args[2]))
    sum = sum and term and f("add", sum, term) or term or sum
  end
  return sum or constant(0)
end

--- Code that gives the derivative of the result by one operand.
---@param blocks perigee.Block[]
---@param register integer That of the operand.
---@return perigee.Block[]
function derivative.of(blocks, register)
  local dependent, tangents, copies, made = find_dependent(blocks, register), {}, {}, {}
  for n, block in ipairs(blocks) do
    made[n] = { nodes = {}, moves = { unpack(block.moves) }, condition = block.condition }
    copies[block] = made[n]
    for _, move in ipairs(block.moves) do
      tangents[move.phi] = tangents[move.phi] or dependent[move.phi] and maker({}, "")("phi") or nil
    end
  end
  for _, block in ipairs(blocks) do
    local copy = copies[block]
    copy.next, copy.otherwise = copies[block.next], copies[block.otherwise]
    for _, node in ipairs(block.nodes) do
      local is_result = node.op == "result"
      table.insert(copy.nodes, not is_result and node
        or setmetatable({ args = { tangents[node.args[1]] or constant(0) } }, { __index = node }))
      if dependent[node] and not tangents[node] then
        tangents[node] = tangent_of(maker(copy.nodes, node.site), node, tangents)
      end
    end
    for _, move in ipairs(block.moves) do
      if dependent[move.phi] then
        table.insert(copy.moves, { phi = tangents[move.phi], from = tangents[move.from] or constant(0) })
      end
    end
  end
  return made
end

return derivative
