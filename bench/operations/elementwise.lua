-- The operations that make or move each element by itself. groups/arrays.lua says what an operation is.

local gpu = require("perigee")
local goals = require("bench.goals")
local inputs = require("bench.inputs")
local verify = require("bench.verify")

local STANDARD_ERRORS = 7
local HIGHEST = 2 ^ 52 - 1

---@type bench.Operation[]
local operations = {}

---@param name string
---@param arrays number
---@param prepare function
---@return bench.Operation
local function define(name, arrays, prepare)
  operations[#operations + 1] = { name = name, arrays = arrays, prepare = prepare, bound = goals.streaming }
  return operations[#operations]
end

define("fill", 1, function(input)
  local a, value = inputs.floats(input), math.random(2, 100)
  return function() return a:fill_(value) end,
    function() verify.equal(verify.total("x != p", { x = a, p = value }), 0) end
end).general = true

---@param name string
---@param expression fun(a: any, b: any): any
---@param formula fun(a: number, b: number): number
local function binary(name, expression, formula)
  local operation = define(name, 3, function(input)
    local a, b = inputs.floats(input), inputs.floats(input)
    return function() return expression(a, b) end, function(result) verify.elements(result, formula, a, b) end
  end)
  operation.general, operation.one_core = true, true
end

local function add(a, b) return a + b end
binary("add", add, add)
binary("chain", function(a, b) return gpu.exp(-(a * a + b * b) * 0.5) * a + b end,
  function(a, b) return math.exp(-(a * a + b * b) * 0.5) * a + b end)

--- Some rows must each have the distribution's mean and variance.
---@param mean number
---@param variance number
---@return fun(result: any)
local function distributed(mean, variance)
  return function(result)
    for _, i in ipairs(verify.some(#result)) do
      local values, squares = result[i]:totable(), 0
      for _, value in ipairs(values) do squares = squares + (value - mean) ^ 2 end
      verify.within(verify.sum(values) / #values, mean, STANDARD_ERRORS * math.sqrt(variance / #values))
      verify.within(squares / #values / variance, 1, STANDARD_ERRORS * math.sqrt(2 / #values))
    end
  end
end

---@param name string
---@param dtype string
---@param check fun(result: any)
---@param new fun(shape: integer[], options: table): any
---@param in_place fun(a: any): any
local function random(name, dtype, check, new, in_place)
  local arrays = dtype == "int64" and 2 or 1
  define(name, arrays, function(input)
    local shape, options = input.shape, { memory = input.memory }
    return function() return new(shape, options) end, check
  end).keeps_kind = true
  define(name .. "-inplace", arrays, function(input)
    local a = gpu.full(input.shape, -100, { dtype = dtype, memory = input.memory })
    return function() return in_place(a) end, check
  end)
end

random("rand", "float32", distributed(0.5, 1 / 12), gpu.rand, gpu.rand_)
random("randn", "float32", distributed(0, 1), gpu.randn, gpu.randn_)
random("randint", "int64", distributed(HIGHEST / 2, HIGHEST ^ 2 / 12),
  function(shape, options) return gpu.randint(0, HIGHEST, shape, options) end,
  function(a) return a:randint_(0, HIGHEST) end)

local copy = define("copy", 2, function(input)
  local a = inputs.floats(input)
  return function() return a:clone() end, function(result) verify.copied(result, a) end
end)
copy.general, copy.keeps_kind = true, true

define("copy-into", 2, function(input)
  local a, b = inputs.floats(input), inputs.floats(input)
  return function()
    b:copy_from(a)
    return b
  end, function() verify.copied(b, a) end
end)

--- The two factors that are nearest to each other.
---@param n integer
---@return integer
---@return integer
local function split(n)
  local factor = math.floor(math.sqrt(n))
  while n % factor ~= 0 do factor = factor - 1 end
  return factor, n / factor
end

---@param order integer[]
---@param reshaped fun(rows: integer, columns: integer): integer[]
---@return bench.Operation
local function permute(order, reshaped)
  return define(("permute-%dd"):format(#order), 2, function(input)
    local shape = reshaped(unpack(input.shape))
    local a = inputs.floats(input):reshape(shape)
    return function() return a:permute(order):contiguous() end, function(result)
      result:reshape({ -1 }) -- Raises unless it is row-major.
      for sample = 1, 200 do
        local from, to = {}, {}
        for d, extent in ipairs(shape) do from[d] = sample == 1 and extent or math.random(extent) end
        for d, source in ipairs(order) do to[d] = from[source] end
        verify.equal(result[to], a[from])
      end
    end
  end)
end

permute({ 2, 1 }, function(rows, columns) return { rows, columns } end).general = true
permute({ 3, 2, 1 }, function(rows, columns)
  local first, second = split(rows)
  return { first, second, columns }
end)
permute({ 2, 1, 4, 3 }, function(rows, columns)
  local first, second = split(rows)
  return { first, second, split(columns) }
end)

return operations
