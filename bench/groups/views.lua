-- Kernels of one's own that index views, against the same kernels with plain pointers.

local gpu = require("perigee")
local goals = require("bench.goals")
local harness = require("bench.harness")
local inputs = require("bench.inputs")
local verify = require("bench.verify")

local INPUT = { name = "views", shape = harness.on_gpu and { 8192, 8192 } or { 64, 64 } }
local ROWS, COLUMNS = unpack(INPUT.shape)

local SOURCE = [[
__global__ void add(%s) {
  const int j = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * blockDim.y + threadIdx.y;
  if (i >= %s || j >= %s) return;
  %s
}]]

-- How each style spells a set of three matrices and its statement, where @ is the set's number.
local VIEWS = {
  set = "perigee::view<float, 2> z@, perigee::view<const float, 2> x@, perigee::view<const float, 2> y@",
  statement = "z@(i, j) = x@(i, j) + y@(i, j);",
  rows = "z1.shape(0)",
  columns = "z1.shape(1)",
}
local POINTERS = {
  set = "float *z@, const float *x@, const float *y@",
  statement = "z@[i * columns + j] = x@[i * columns + j] + y@[i * columns + j];",
  rows = "rows",
  columns = "columns",
}

---@param style table
---@param sets integer
---@param check_bounds boolean?
---@return bench.Side
---@return fun() check
local function side(style, sets, check_bounds)
  local parameters, statements, arguments = {}, {}, {}
  for set = 1, sets do
    parameters[set], statements[set] = style.set:gsub("@", set), style.statement:gsub("@", set)
    for _ = 1, 3 do arguments[#arguments + 1] = inputs.floats(INPUT) end
  end
  if style == POINTERS then
    parameters[sets + 1], arguments[3 * sets + 1], arguments[3 * sets + 2] = "int rows, int columns", ROWS, COLUMNS
  end
  local source = SOURCE:format(table.concat(parameters, ", "), style.rows, style.columns, table.concat(statements))
  local kernel, config = gpu.kernel(source, { check_bounds = check_bounds }), { threads = { COLUMNS, ROWS } }
  local function call()
    kernel:launch(config, unpack(arguments))
    gpu.sync()
  end
  return harness.repeated(call, "pointers"), function()
    for first = 1, 3 * sets, 3 do
      verify.elements(arguments[first], function(x, y) return x + y end, arguments[first + 1], arguments[first + 2])
    end
  end
end

---@param name string
---@param sets integer
---@param check_bounds boolean?
---@return bench.Row
local function row(name, sets, check_bounds)
  local function prepare()
    local ours, check_ours = side(VIEWS, sets, check_bounds)
    local floor, check_floor = side(POINTERS, sets, false)
    return { ours = ours, floors = { floor }, check = function()
      check_ours()
      check_floor()
    end }
  end
  local bytes, goal = 12 * sets * ROWS * COLUMNS, not check_bounds and goals.views or nil
  return { name = "views/" .. name, bytes = bytes, goals = { goal }, prepare = prepare }
end

return { row("1-set", 1), row("1-set-bounds-checked", 1, true), row("2-sets", 2), row("3-sets", 3) }
