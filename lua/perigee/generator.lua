-- Random generators. Philox is counter-based, so a generator is only a seed and a count of draws. Each call that needs
-- random numbers takes one draw.

local bit = require("bit")
local ffi = require("ffi")
local C = require("perigee.clib")
local arity = require("perigee.arity")
local dispatch = require("perigee.dispatch")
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

errors.NOUNS[metatable] = "a generator"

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

--- The seed and the number of draws so far, as text that `set_state` takes and gpu.save stores.
---@return string
function Generator:state()
  if not generators.is(self) then errors.raise("state: call it with a colon, as g:state()") end
  local draw = self._draw_state.draw
  return ("philox %s %s"):format(bit.tohex(draw.seed), bit.tohex(draw.number))
end

---@param digits string Sixteen, in hexadecimal.
---@return any word A uint64_t.
local function read_word(digits)
  return tonumber(digits:sub(1, 8), 16) * 0x100000000ULL + tonumber(digits:sub(9), 16)
end

--- Goes on from where a generator was when it gave this state.
---@param state string
---@return perigee.Generator self
function Generator:set_state(state)
  if not generators.is(self) then errors.raise("set_state: call it with a colon, as g:set_state(state)") end
  local word = "(" .. ("%x"):rep(16) .. ")"
  local seed, number = (type(state) == "string" and state or ""):match("^philox " .. word .. " " .. word .. "$")
  if not seed then errors.raise("set_state: expected what g:state() gives, got %s", errors.describe(state)) end
  local draw = self._draw_state.draw
  draw.seed, draw.number = read_word(seed), read_word(number)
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

--- A recording counts its draws from this far past their placeholder, so that `skip` can go back before its start.
generators.RECORDED_BIAS = 2 ^ 23

--- In a recording, draws have placeholders for the seed and for the number that they count from.
---@param where string
---@param generator perigee.Generator
---@return perigee.DrawState
function generators.draw_state(where, generator)
  if dispatch.watcher then dispatch.watcher.draw(generator) end
  local current, source = recording.current, generator._draw_state.draw
  if not current then return generator._draw_state end
  for _, draws in ipairs(current.draws) do
    if rawequal(draws.source, source) then return draws end
  end
  local words, first = ffi.new("uint64_t[2]"), current.values
  for i = 0, 1 do status.call(where, C.perix_graph_add_word, words + i, first + i) end
  local start = words[1] + generators.RECORDED_BIAS
  local draws = { draw = ffi.new("perix_draw", words[0], start), source = source, first = first, start = start }
  current.values, current.draws[#current.draws + 1] = first + 2, draws
  return draws
end

--- Moves a generator on by so many draws, or back.
---@param generator perigee.Generator
---@param count integer
function generators.skip(generator, count)
  local draw = generators.draw_state("checkpoint", generator).draw
  draw.number = draw.number + 1LL * count
end

return generators
