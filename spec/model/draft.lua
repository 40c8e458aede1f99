-- A random program as it is being written: its lines so far, and the model of the variables that they leave.

local model = require("spec.model.model")

local Draft = {}
Draft.__index = Draft

-- Lehmer's generator, so that a seed means the same program under every LuaJIT.
local MULTIPLIER, MODULUS = 48271, 2 ^ 31 - 1

function Draft.new(seed, devices)
  local self = setmetatable({ state = seed, devices = devices, device = devices[1], lines = {} }, Draft)
  self.variables, self.named, self.depth, self.scope = {}, 0, 0, {}
  for _ = 1, 3 do self:random(1) end
  return self
end

-- From 1 to `most`.
function Draft:random(most)
  self.state = self.state * MULTIPLIER % MODULUS
  return math.floor(self.state / MODULUS * most) + 1
end

function Draft:one_in(odds) return self:random(odds) == 1 end

function Draft:choose(list) return list[self:random(#list)] end

function Draft:emit(format, ...) self.lines[#self.lines + 1] = ("  "):rep(self.depth) .. format:format(...) end

-- Gives the view a variable of a class: "array", "buffer" or "host".
function Draft:declare(class, view, format, ...)
  self.named = self.named + 1
  view.class, view.name, view.scope = class, "v." .. class:sub(1, 1) .. self.named, self.scope
  self.variables[#self.variables + 1] = view
  self:emit("%s = " .. format, view.name, ...)
  return view
end

function Draft:forget(view)
  for index, each in ipairs(self.variables) do
    if each == view then table.remove(self.variables, index) end
  end
end

-- A variable that `fits`, or nil. Recent ones are likelier, as their work may still be queued.
function Draft:pick(class, fits)
  local found = {}
  for _, view in ipairs(self.variables) do
    if view.class == class and (not fits or fits(view)) then found[#found + 1] = view end
  end
  if #found > 0 then return found[math.max(self:random(#found), self:random(#found))] end
end

-- A view on new storage whose cells hold `value`, `value + step` and so on.
function Draft:fresh(memory, rows, columns, value, step)
  local view = model.over({ cells = {}, memory = memory }, 0, rows, columns)
  for index = 1, rows * columns do model.set(view, index, value + (index - 1) * step) end
  view.device = self.device
  return view
end

-- A random slice of `view` with the given shape, which must fit, and the expression for it.
function Draft:slice(view, shape)
  local ranges, words = {}, {}
  for d, count in ipairs(shape) do
    local step = 2 * count - 1 <= view.shape[d] and self:one_in(4) and 2 or 1
    local first = self:random(view.shape[d] - (count - 1) * step)
    local last = first + (count - 1) * step
    ranges[d] = self:one_in(8) and { last, first, -step } or { first, last, step }
    words[d] = "{ " .. table.concat(ranges[d], ", ") .. " }"
  end
  return model.slice(view, ranges), ("%s[{ %s, %s }]"):format(view.name, words[1], words[2])
end

-- Two arrays for which `fits(target, source)` holds, cut to one shape. Each has its expression as its name.
function Draft:pair(fits)
  local target = self:pick("array")
  local source = target and self:pick("array", function(view) return fits(target, view) end)
  if not source then return end
  local shape = { math.min(target.shape[1], source.shape[1]), math.min(target.shape[2], source.shape[2]) }
  if target == source then shape[1] = self:random(shape[1]) end
  local function cut(view)
    if view.shape[1] == shape[1] and view.shape[2] == shape[2] then return view end
    local part, name = self:slice(view, shape)
    part.name = name
    return part
  end
  return cut(target), cut(source)
end

-- Emits `checker(expression, the values that the view has now)`.
function Draft:expect(checker, expression, view)
  self:emit("%s(%s, { %s })", checker, expression, table.concat(model.read(view), ", "))
end

return Draft
