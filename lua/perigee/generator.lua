-- Random generators. Philox is counter-based, so a generator is only a seed and a count of draws. Each call that needs
-- random numbers takes one draw.

local ffi = require("ffi")
local C = require("perigee.clib")
local arity = require("perigee.arity")
local dtype = require("perigee.dtype")
local element = require("perigee.array.element")
local errors = require("perigee.errors")
local recording = require("perigee.recording")
local status = require("perigee.status")

local generators = {}

--- Where the next draw comes from. Whoever uses it adds one to `draw.number`, once the work is queued.
---@class perigee.DrawState
---@field draw any The perix_draw.

---@class perigee.Generator
---@field package _draw_state perigee.DrawState
local Generator = {}
local metatable = { __index = Generator, __tostring = function() return "generator" end }

local UINT64 = dtype.by_name.uint64

---@param where string
---@param value any
---@return ffi.cdata*
local function read_seed(where, value)
  local cell = UINT64.cell()
  element.store(where, UINT64, cell, 0, value)
  return cell[0]
end

--- Restarts the random numbers.
---@param value integer|ffi.cdata*
---@return perigee.Generator self
function Generator:seed(value)
  if not generators.is(self) then errors.raise("seed: call it with a colon, as g:seed(n)") end
  local draw = self._draw_state.draw
  draw.seed, draw.number = read_seed("seed", value), 0
  return self
end

arity.guard_all(Generator)

---@param seed (integer|ffi.cdata*)? From the operating system if left out.
---@return perigee.Generator
function generators.new(seed)
  ---@type any
  local draw = ffi.new("perix_draw", type(seed) == "nil" and C.perix_entropy() or read_seed("generator", seed))
  local self = setmetatable({ _draw_state = { draw = draw } }, metatable)
  return type(seed) == "nil" and self or self:seed(draw.seed)
end

---@param value any
---@return boolean
function generators.is(value) return rawequal(getmetatable(value), metatable) end

--- The one that gpu.seed restarts.
generators.default = generators.new()

--- In a recording, draws have placeholders for the seed and for the number that they count from.
---@param where string
---@param generator perigee.Generator
---@return perigee.DrawState
function generators.draw_state(where, generator)
  local current, source = recording.current, generator._draw_state.draw
  if not current then return generator._draw_state end
  for _, draws in ipairs(current.draws) do
    if rawequal(draws.source, source) then return draws end
  end
  local words, first = ffi.new("uint64_t[2]"), current.values
  for i = 0, 1 do status.call(where, C.perix_graph_add_word, words + i, first + i) end
  local draws = { draw = ffi.new("perix_draw", words[0], words[1]), source = source, first = first, start = words[1] }
  current.values, current.draws[#current.draws + 1] = first + 2, draws
  return draws
end

return generators
