-- The rules for the functions of gpu.thread.

local C = require("perigee.clib")
local arrays = require("perigee.translate.arrays")
local dtype = require("perigee.dtype")
local memory = require("perigee.translate.memory")
local numbers = require("perigee.translate.numbers")
local structs = require("perigee.translate.structs")
local thread = require("perigee.kernel.thread")
local values = require("perigee.translate.values")

--- The value for each function that has a rule.
---@type table<function, perigee.Value>
local threads = {}

jit.off(true, true)

local NIL = values.NIL
local WARP, MAX_BLOCK, MAX_SHARED_BYTES = 32, 1024, 48 * 1024

---@param name string
---@param run fun(t: perigee.Translation, ...: any): ...
local function define(name, run)
  threads[thread[name]] = { kind = "builtin", class = "builtin thread." .. name, run = function(t, ...)
    if not t.options.rank then
      t:refuse("gpu.thread.%s needs a kernel; this function is given single elements", name)
    end
    return run(t, ...)
  end }
end

--- One node serves each question, so that what a test shows of its answer holds when it is asked again.
---@param t perigee.Translation
---@param name string
---@param axis integer
---@param hi number
---@return perigee.Node
local function leaf(t, name, axis, hi)
  local key = name .. axis
  t.leaves[key] = t.leaves[key]
    or { kind = "number", class = "number", op = "thread", args = {}, name = name, axis = axis, sort = "whole", lo = 1,
      hi = hi }
  return t.leaves[key]
end

for _, name in ipairs({ "index", "in_block", "block", "block_size", "grid_size" }) do
  define(name, function(t)
    local found, most = {}, t.options.is_wide and 2 ^ 42 or C.PERIX_SMALL_LIMIT - 1
    for axis = 1, t.options.rank do
      found[axis] = leaf(t, name, axis, (name == "in_block" or name == "block_size") and MAX_BLOCK or most)
    end
    return unpack(found)
  end)
end

define("lane", function(t) return leaf(t, "lane", 0, WARP) end)
define("barrier", function(t) t:add({ op = "barrier", args = {}, is_effect = true }) end)

-- ---- Shared memory ----

--- The value of a number that the code has to be built for. One that is computed from the host's numbers makes those
--- constants, and gives nil: the next pass will find it to be one too.
---@param t perigee.Translation
---@param node perigee.Node
---@return number?
local function settle(t, node)
  if node.value then return node.value end
  if node.op == "parameter" or node.op == "view" then
    t.inputs:pin(node)
  elseif node.op == "phi" or node.op == "thread" or node.scalar or #node.args == 0 or node.is_effect then
    t:refuse("a shared array's size must be known before the launch: a constant, an upvalue, an argument or an extent")
  end
  for _, operand in ipairs(node.args) do settle(t, operand) end
  t.has_new_constants = true
end

---@param t perigee.Translation
---@param given perigee.Value
---@return perigee.DType
local function shared_dtype(t, given)
  if given.kind == "nil" then return dtype.by_name[t:float_type()] end
  local found = given.kind == "ctype" and dtype.of_layout(given.layout)
    or given.kind == "string" and dtype.by_name[t.inputs:pin(given)]
  return found or t:refuse("shared takes the name of a dtype, or a ctype, after the shape")
end

define("shared", function(t, shape, kind)
  local activation = t.activation
  while activation do
    if activation.flow.in_loop[activation.pc] then
      t:refuse("a shared array cannot be made in a loop; make it before")
    end
    activation = activation.caller
  end
  shape = shape or NIL
  local extents = (shape.kind == "object" or shape.kind == "outer") and arrays.unpack(t, shape) or { shape }
  local source = {
    name = "shared array " .. #t.shared + 1, dtype = shared_dtype(t, kind or NIL), extents = {}, strides = {},
  }
  source.bytes = source.dtype.size
  for d = #extents, 1, -1 do
    local extent = settle(t, values.number(t, extents[d], "a shared array's size")) or t.abandon_path()
    if extent < 1 or extent % 1 ~= 0 then t:refuse("a shared array cannot have %s elements", extent) end
    source.extents[d], source.strides[d], source.bytes = t:constant(extent), t:constant(source.bytes),
      source.bytes * extent
  end
  source.data = { kind = "address", class = "address", op = "shared", args = {}, array = source }
  table.insert(t.shared, source)
  local total = 0
  for _, each in ipairs(t.shared) do total = total + math.ceil(each.bytes / 16) * 16 end
  if total > MAX_SHARED_BYTES then
    t:refuse("the shared arrays take %d bytes, of at most %d", total, MAX_SHARED_BYTES)
  end
  return { kind = "array", class = source.name, array = source, dimension = 0 }
end)

-- ---- Atomics ----

for _, name in ipairs({ "atomic_add", "atomic_min", "atomic_max", "atomic_exchange", "atomic_cas" }) do
  local function run(t, holder, key, ...)
    local function lies_in_array(option) return option.array ~= nil end
    holder = values.require(t, holder or NIL, lies_in_array, name .. " takes an array, an index and a value, not %s")
    if holder.kind == "union" then return t:split({ holder, key, ... }, 1, run) end
    local at = arrays.locate(t, holder, key or NIL)
    if at.scalar.size < 4 or not at.is_aligned then
      t:refuse("%s needs aligned numbers of 32 or 64 bits, not %s", name, at.scalar.name)
    end
    local node = { op = "atomic", name = name, args = { at.address }, at = at, is_effect = true }
    for n = 1, name == "atomic_cas" and 2 or 1 do node.args[n + 1] = memory.fit(t, at.scalar, select(n, ...) or NIL) end
    local old = memory.receive(t, at.scalar, node)
    if holder.layout then structs.reload(t, holder) end
    return old
  end
  define(name, run)
end

-- ---- Warps ----

---@param t perigee.Translation
---@param condition perigee.Node
---@return perigee.Node
local function ballot(t, condition)
  return numbers.new(t, "ballot", "whole", { lo = 0, hi = 2 ^ 32 - 1 }, { condition })
end

define("ballot", function(t, condition) return ballot(t, values.truth(t, condition or NIL)) end)

local NO_THREAD = {
  kind = "nil", class = "no thread", meaning = "nil, which a shuffle gives for a lane that has no thread; add `or 0`",
}

for _, name in ipairs({ "shuffle", "shuffle_down", "shuffle_up", "shuffle_xor" }) do
  define(name, function(t, value, operand)
    local x, first = values.number(t, value, "what is shuffled"), name == "shuffle" and 1 or 0
    local message = ("%s takes a number from %d to %d, not \1"):format(name, first, first + WARP - 1)
    local how = { first = first, message = message, is_trusted = not t.options.checks }
    local by = memory.position(t, values.number(t, operand, "argument 2 of " .. name), t:constant(WARP), how)
    -- Another thread's value need not have passed the tests that this one's has.
    local node = numbers.new(t, "shuffle", x.sort, x, { x, by })
    local is_present = numbers.boolean(t, "has_thread", ballot(t, t:constant(true)), by)
    node.name, is_present.name = name, name
    return values.choose(t, numbers.where(t, is_present, t:constant(1), t:constant(0)), { 0, 1 }, { NO_THREAD, node })
  end)
end

-- ---- Random numbers ----

---@param t perigee.Translation
---@param sort string
---@return perigee.Node
local function uniform(t, sort)
  local node = numbers.new(t, "random", sort, { lo = 0, hi = 1 }, {})
  node.is_effect = true
  return node
end

define("random", function(t, first, last)
  if not first or first.kind == "nil" then return uniform(t, "float") end
  if not last or last.kind == "nil" then first, last = t:constant(1), first end
  first, last = values.number(t, first, "a bound of random"), values.number(t, last, "a bound of random")
  t:check(numbers.compare(t, "less_equal", first, last), "random is given the empty range from \1 to \2", first, last)
  local count = numbers.binary(t, "add", numbers.binary(t, "subtract", last, first), t:constant(1))
  local scaled = numbers.binary(t, "multiply", uniform(t, "exact"), count)
  return numbers.binary(t, "add", numbers.unary(t, "floor", scaled), first)
end)

return threads
