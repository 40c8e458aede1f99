-- The rows of the functions in functions/. Each is timed at the large size, and checked by NumPy at the small one.

local gpu = require("perigee")
local arguments = require("bench.steps.arguments")
local goals = require("bench.goals")
local handle = require("perigee.array.handle")
local harness = require("bench.harness")
local sparse = require("perigee.sparse")

---@class bench.Function
---@field name string The same as in peers/functions.py.
---@field run fun(...: any): ...any
---@field arguments bench.FunctionArgument[]
---@field goals? bench.Goal[] Those of a dense function by default.

---@class bench.FunctionArgument: bench.Argument
---@field dtype? "float64"
---@field missing? boolean Whether a tenth of the elements are NaN.
---@field ascending? boolean Whether the elements are evenly spaced from 0 to 1.
---@field dominant? boolean Whether its diagonal is large enough to keep it well conditioned.
---@field sparse? "grid"|"skewed"

-- Enough for a few hundred calls, in which LuaJIT compiles a function and the collector finds its pace.
local WARM_UP = 0.15

-- These are the same in peers/function_timing.py.
local MISSING_SHARE, GRID_DIAGONAL, DRAWS_PER_ROW, SKEW = 0.1, 4.004, 8, 4

---@type table<string, fun(count: integer, dtype: string): perigee.Sparse>
local SPARSE = {}

--- The 5-point stencil of an implicit step of the heat equation, on a square grid.
function SPARSE.grid(count, dtype)
  local side = math.floor(math.sqrt(count))
  local beside = gpu.where((gpu.range(1, count - 1) % side):eq(0), 0, -1):astype(dtype)
  local rows, columns, values =
    sparse.diags({ beside, beside, GRID_DIAGONAL, -1, -1 }, { -1, 1, 0, -side, side }, { count, count }):entries()
  local is_kept = values:ne(0)
  return sparse.coo(rows[is_kept], columns[is_kept], values[is_kept], { count, count })
end

--- The lengths of the rows follow a power law, and the columns are uniform.
function SPARSE.skewed(count, dtype)
  local draws = DRAWS_PER_ROW * count
  local rows = (gpu.rand(draws, { dtype = "float64" }) ^ SKEW * count):astype("int64") + 1
  return sparse.coo(rows, gpu.randint(1, count, draws), gpu.rand(draws, { dtype = dtype }), { count, count })
end

---@param argument table
---@return any
local function make(argument)
  local shape, low, dtype = argument.shape, argument.low or 0, argument.dtype or "float32"
  if argument.sparse then return SPARSE[argument.sparse](shape[1], dtype) end
  if argument.indices then return gpu.randint(1, argument.indices, shape) end
  if argument.ascending then return gpu.linspace(0, 1, shape[1]) end
  local array = gpu.rand(shape, { dtype = dtype }) * ((argument.high or 1) - low) + low
  if argument.dominant then return array + gpu.eye(shape[1]) * shape[1] end
  return argument.missing and gpu.where(array:lt(MISSING_SHARE), 0 / 0, array) or array
end

---@param described table[]
---@return any[]
local function make_all(described)
  local made = {}
  for i, argument in ipairs(described) do
    made[i] = make(argument)
    gpu.eval(argument.sparse and made[i].values or made[i])
  end
  return made
end

---@param values any[] Arrays, sparse matrices or numbers.
---@param prefix string
---@return string[] paths
local function save_all(values, prefix)
  local paths = {}
  for i, value in ipairs(values) do
    paths[i] = ("%s%d.npy"):format(prefix, i)
    gpu.save(paths[i], type(value) == "table" and value:todense() or handle.is(value) and value or gpu.array(value))
  end
  return paths
end

---@param each bench.Function
---@return bench.Row
local function row(each)
  local small = arguments.at_size(each.arguments, "small")
  local large = harness.on_gpu and arguments.at_size(each.arguments, "large") or small
  local function finish(...)
    if handle.is((...)) then gpu.eval(...) end
    gpu.sync()
  end
  return {
    name = "function/" .. each.name,
    goals = each.goals or { goals.functions_mean, goals.functions },
    peer = { call = each.name, small = small, large = large },
    prepare = function()
      local run, a, b, c = each.run, unpack(make_all(large))
      return { ours = harness.repeated(function() finish(run(a, b, c)) end), warm_up = WARM_UP }
    end,
    evidence = function(request)
      local made = make_all(small)
      local saved = save_all(made, request.folder .. "/argument")
      return { arguments = saved, results = save_all({ each.run(unpack(made)) }, request.folder .. "/result") }
    end,
  }
end

---@type bench.Row[]
local rows = {}

for _, family in ipairs({ "arrays", "statistics", "signals", "matrices" }) do
  for _, each in ipairs(require("bench.functions." .. family)) do rows[#rows + 1] = row(each) end
end

return rows
