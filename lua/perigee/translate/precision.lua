-- Decides, from their uses, how the numbers are held whose sort leaves that open, and finds the code that is live.
--
-- A number of the sort "exact" starts as float64. It is given the float type, and marked `is_float`, if it comes of a
-- fraction, a library function or a float, or if a loop multiplies it by itself. But it stays in float64 if some use
-- needs LuaJIT's very value: an index, a floor, a remainder or a test for equality.

local precision = {}

jit.off(true, true)

--- The operations that give a whole number if their operands are.
local KEEPS_WHOLE = {}
for op in ("add subtract multiply modulo negate abs min max copy phi select shuffle"):gmatch("%S+") do
  KEEPS_WHOLE[op] = true
end

--- Calls `visit` on each node that the first ones lead back to. It says whether to go on to that node's operands.
---@param first perigee.Node[]
---@param visit fun(node: perigee.Node): boolean?
local function walk(first, visit)
  local stack, seen = {}, {}
  for n, node in ipairs(first) do stack[n] = node end
  while stack[1] do
    local node = table.remove(stack)
    if not seen[node] then
      seen[node] = true
      for _, operand in ipairs(visit(node) and node.args or {}) do stack[#stack + 1] = operand end
    end
  end
end

--- Has the number arguments that are used as integers passed as such. It says whether that has changed any.
---@param t perigee.Translation
---@return boolean
function precision.find_integers(t)
  local has_changed = false
  walk(t.integer_uses, function(node)
    has_changed = t.inputs:prefer_integer(node) or has_changed
    local halves = node.op == "divide" and node.args[2].sort == "whole" and node.args[2].value ~= nil
    return node.sort ~= "float" and (KEEPS_WHOLE[node.op] or halves
      or node.op == "floor" and node.args[1].op == "divide")
  end)
  return has_changed
end

--- The blocks that can be reached, in reverse postorder.
---@param entry perigee.Block
---@return perigee.Block[]
local function order_blocks(entry)
  local postorder, stack, seen = {}, { entry }, { [entry] = true }
  while stack[1] do
    local block = stack[#stack]
    local following = block.otherwise and not seen[block.otherwise] and block.otherwise
      or block.next and not seen[block.next] and block.next
    if following then
      seen[following], stack[#stack + 1] = true, following
    else
      postorder[#postorder + 1] = table.remove(stack)
    end
  end
  local order = {}
  for n = #postorder, 1, -1 do order[#order + 1] = postorder[n] end
  return order
end

--- Whether a loop feeds the node's value back into this operand of it.
---@param node perigee.Node
---@param operand perigee.Node
---@return boolean
local function feeds_back(node, operand)
  local found = false
  walk({ operand }, function(each)
    found = found or each == node
    return each.sort == "exact"
  end)
  return found
end

---@param node perigee.Node One of the sort "exact".
---@return boolean
local function starts_float(node)
  if node.is_inexact then return true end
  local a, b = node.args[1], node.args[2]
  return node.op == "multiply" and feeds_back(node, a) and feeds_back(node, b)
    or node.op == "power" and feeds_back(node, a)
end

---@param operand perigee.Node
---@return boolean
local function passes_float_on(operand)
  return operand.is_float or operand.sort == "float" or type(operand.value) == "number" and operand.value % 1 > 0
end

--- Marks the nodes that are needed `is_live`, and those that have the float type `is_float`.
---@param t perigee.Translation
---@param entry perigee.Block
---@return perigee.Block[]
---@return perigee.Node[] live
function precision.settle(t, entry)
  local blocks, roots, live, open = order_blocks(entry), {}, {}, {}
  for _, block in ipairs(blocks) do
    roots[#roots + 1] = block.condition
    for _, node in ipairs(block.nodes) do roots[#roots + 1] = node.is_effect and node or nil end
  end
  walk(roots, function(node)
    node.is_live, live[#live + 1] = true, node
    open[#open + 1] = node.sort == "exact" and node.op ~= "constant" and node.op ~= "parameter" and node or nil
    return true
  end)
  for _, node in ipairs(open) do node.is_float = starts_float(node) end
  repeat
    local has_changed = false
    for n = #open, 1, -1 do
      local node = open[n]
      for _, operand in ipairs(node.args) do
        if not node.is_float and passes_float_on(operand) then node.is_float, has_changed = true, true end
      end
    end
  until not has_changed
  walk(t.exact_uses, function(node)
    node.is_float = nil
    return node.sort == "exact"
  end)
  return blocks, live
end

return precision
