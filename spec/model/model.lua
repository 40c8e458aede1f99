-- Arrays in plain Lua, where everything happens at once and nothing is ever freed.
--
-- A view is a matrix of cells. Each cell stands for a run of equal int32 elements in the real array, whose shape is
-- { rows, columns, run }, so the model stays small while the real arrays grow large enough to be worked on by streams.

local bit = require("bit")

local model = {}

-- A row-major view of `store`, which holds `cells` from 0, starting at cell `first`.
function model.over(store, first, rows, columns)
  return { store = store, first = first, shape = { rows, columns }, steps = { columns, 1 } }
end

function model.count(view) return view.shape[1] * view.shape[2] end

local function place(view, index)
  local columns = view.shape[2]
  return view.first + math.floor((index - 1) / columns) * view.steps[1] + (index - 1) % columns * view.steps[2]
end

-- The cells in row-major order.
function model.read(view)
  local values = {}
  for index = 1, model.count(view) do values[index] = view.store.cells[place(view, index)] end
  return values
end

function model.set(view, index, value) view.store.cells[place(view, index)] = bit.tobit(value) end

-- Sets each cell to `combine(its value, the source's)`. The source is read first, whatever overlaps.
function model.update(view, combine, source)
  local old, given = model.read(view), source and model.read(source) or {}
  for index, value in ipairs(old) do model.set(view, index, combine(value, given[index])) end
end

function model.copy(target, source) model.update(target, function(_, value) return value end, source) end

function model.is_contiguous(view)
  for index = 1, model.count(view) do
    if place(view, index) ~= view.first + index - 1 then return false end
  end
  return true
end

local function alias(view, first, shape, steps)
  return { store = view.store, device = view.device, first = first, shape = shape, steps = steps }
end

-- `ranges` holds { first, last, step } for both dimensions, counted from 1.
function model.slice(view, ranges)
  local first, shape, steps = view.first, {}, {}
  for d, range in ipairs(ranges) do
    first = first + (range[1] - 1) * view.steps[d]
    shape[d], steps[d] = (range[2] - range[1]) / range[3] + 1, view.steps[d] * range[3]
  end
  return alias(view, first, shape, steps)
end

function model.transpose(view)
  return alias(view, view.first, { view.shape[2], view.shape[1] }, { view.steps[2], view.steps[1] })
end

return model
