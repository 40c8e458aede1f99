-- The rule for a texture's `sample`. A texture is otherwise a table of the host's like any other.

local memory = require("perigee.translate.memory")
local textures = require("perigee.texture")
local values = require("perigee.translate.values")

jit.off(true, true)

local CHANNELS = {
  float = memory.scalar("float", 4), int = memory.scalar("signed", 4), uint = memory.scalar("unsigned", 4),
}

---@param t perigee.Translation
---@param self perigee.Value?
---@param ... perigee.Value
---@return perigee.Value ...
local function sample(t, self, ...)
  local registers = t.inputs.registers
  local function is_texture(option) return option.kind == "outer" and textures.is(registers[option.register]) end
  self = values.require(t, self or values.NIL, is_texture, "sample needs a texture, not %s; call it with a colon")
  if self.kind == "union" then return t:split({ self, ... }, 1, sample) end
  local format = t.inputs:pin(t.inputs:field(self, "_format", true))
  local vector, problem = textures.sampled_as(format, select("#", ...))
  if not vector then return t:refuse("sample: %s", problem) end
  local object = { kind = "bytes", op = "texture", args = {}, scalar = { spelt = "u64" }, register = self.register }
  local node, channels = { kind = "bytes", op = "sample", args = { object }, scalar = { spelt = vector } }, {}
  object.name = self.name
  for n, coordinate in ipairs({ ... }) do node.args[n + 1] = values.number(t, coordinate, "a coordinate") end
  t:add(node)
  for n = 1, tonumber(vector:sub(-1)) do
    local channel = { op = "channel", args = { node }, name = ("xyzw"):sub(n, n) }
    channels[n] = memory.receive(t, CHANNELS[vector:sub(1, -2)], channel)
  end
  return unpack(channels)
end

--- The value for each function that has a rule.
---@type table<function, perigee.Value>
return { [textures.methods.sample] = { kind = "builtin", class = "builtin sample", run = sample } }
