-- Kernel objects, each with a launch function generated for its parameters.

local ffi = require("ffi")
local C = require("perigee.clib")
local arity = require("perigee.arity")
local config = require("perigee.kernel.config")
local defaults = require("perigee.kernel.defaults")
local dispatch = require("perigee.dispatch")
local errors = require("perigee.errors")
local frames = require("perigee.kernel.frame")
local marshal = require("perigee.kernel.marshal")
local options = require("perigee.options")
local rng = require("perigee.kernel.marshal.rng")
local status = require("perigee.status")
local types = require("perigee.kernel.types")

local launch = {}

---@class perigee.LaunchConfig
---@field threads (integer|integer[])? How many threads at least, x first.
---@field grid (integer|integer[])?
---@field block (integer|integer[])?
---@field shared integer? Bytes of dynamic shared memory.
---@field stream any?
---@field cooperative boolean? All blocks run at once, and may wait for each other.
---@field uses table? Arrays that the kernel reaches through memory.

---@class perigee.Kernel
---@field name string
---@field params { name: string?, type: string, size: integer }[]
---@field module perigee.Module
---@field launch fun(self: perigee.Kernel, config: perigee.LaunchConfig, ...: any)
---@field occupancy fun(self: perigee.Kernel, config: { block: any, shared: integer? }?): integer, number
---@field attributes perigee.KernelAttributes
---@field package _kernel any
---@field package _frame perigee.Frame
---@field package _handle any

-- Each parameter takes a Lua stack slot in two calls at once, and a function has under 250. `retry` saves two more.
local MAX_PARAMETERS = 120

-- The frame holds bare addresses of the arrays. They stay alive, in JIT-compiled code too, because the branch after the
-- call still needs the arguments. If a finalizer launches this kernel during marshalling, the frame's generation
-- changes, and the interrupted launch starts over.
local LAUNCH = [[
local C, frame, kernel, writers, config, recover, refuse_call, advance, default_argument, dispatch = ...
local read_config, add_uses, c, type = config.read, config.add_uses, frame.c, type

local function attempt(self, given $values)
  local generation = frame.generation + 1
  frame.generation, frame.count = generation, 0
  if $random then frame.draw_count = 0 end
  local uses = read_config(frame, given)
  $writes
  if uses then add_uses(frame, uses) end
  if dispatch.watcher then dispatch.show_launch(frame) end
  if frame.generation ~= generation then return attempt(self, given $values) end
  c.pointer_arg_count = frame.count
  local code = C.perix_launch(self._handle, kernel, c)
  if $random and code == 0 then advance(frame) end
  return code
end

local function retry(code, ...) recover(frame, code, attempt, ...) end

return function(self, given $values, extra)
  if $too_few and type(self) == "table" and self._frame == frame then
    $defaults
  end
  if type(self) ~= "table" or self._frame ~= frame or $too_few or type(extra) ~= "nil" then
    refuse_call(frame, self, given $values, extra)
  end
  local code = attempt(self, given $values)
  if code ~= 0 then retry(code, self, given $values) end
end]]

local FILL = 'if type(v#) ~= "nil" then break end v# = default_argument(#) if type(v#) == "nil" then break end'

---@param frame perigee.Frame
---@param self any
---@param given any
---@param ... any
local function refuse_call(frame, self, given, ...)
  if type(self) ~= "table" or rawget(self, "_frame") ~= frame then
    errors.raise("%s: call it with a colon, as k:launch(config, ...)", frame.where)
  end
  config.read(frame, given)
  local count, expected = select("#", ...), #frame.roots
  while count > 0 and type((select(count, ...))) == "nil" do count = count - 1 end
  for n = math.min(count, expected), 1, -1 do count = type((select(n, ...))) == "nil" and n - 1 or count end
  local names = marshal.join(frame.roots, "%s", ", ", function(root) return root.name or types.spell(root.type) end)
  local message = "%s: expected %d argument%s (%s) after the configuration, got %s"
  errors.raise(message, frame.where, expected, expected == 1 and "" or "s", names, count > expected and "more" or count)
end

---@class perigee.KernelAttributes
---@field registers integer For each thread.
---@field local_bytes integer For each thread.
---@field shared_bytes integer Static, for each block.
---@field max_threads integer In a block.
---@field occupancy number With the default block.

--- More than the default block has, so that it is a full one.
local MANY_THREADS = 1024

---@param self any
---@param where string
---@param given any
---@return any facts
local function describe(self, where, given)
  if type(self) ~= "table" or not rawget(self, "_kernel") then errors.raise("%s: call it with a colon", where) end
  local chosen, facts = options.check(where, given, { block = true, shared = true }), ffi.new("perix_kernel_facts")
  local frame = frames.new(where, {}, false)
  config.read(frame, { threads = MANY_THREADS, block = chosen.block, shared = chosen.shared })
  status.call(where, C.perix_kernel_describe, self._handle, self._kernel, frame.c, facts)
  return facts
end

--- How many blocks the current device runs at once, and the share of its threads that they fill.
---@param self perigee.Kernel
---@param given { block: (integer|integer[])?, shared: integer? }?
---@return integer
---@return number
local function occupancy(self, given)
  local facts = describe(self, "occupancy", given)
  return facts.resident_blocks, facts.occupancy
end
occupancy = arity.guard("occupancy", occupancy)

local Kernel = {
  __index = function(self, key)
    if key ~= "attributes" then return key == "occupancy" and occupancy or nil end
    local facts, attributes = describe(self, key), {}
    for name in ("registers local_bytes shared_bytes max_threads occupancy"):gmatch("%S+") do
      attributes[name] = facts[name]
    end
    return attributes
  end,
  __call = function(self) errors.raise("%s: to run a kernel, write kernel:launch({ threads = n }, ...)", self.name) end,
  __tostring = function(self)
    local function declaration(param) return param.type .. (param.name and " " .. param.name or "") end
    return ("kernel %s(%s)"):format(self.name, marshal.join(self.params, "%s", ", ", declaration))
  end,
}

---@param module perigee.Module
---@param handle any The module's perix_module.
---@param kernel any Its perix_kernel pointer.
---@param name string
---@param parameters perigee.KernelField[]
---@return perigee.Kernel
function launch.new(module, handle, kernel, name, parameters)
  if #parameters > MAX_PARAMETERS then
    errors.raise("%s: it has %d parameters, of at most %d; group them in a struct", name, #parameters, MAX_PARAMETERS)
  end
  local frame, params = frames.new(name, parameters, true), {}
  for i, parameter in ipairs(parameters) do
    params[i] = { name = parameter.name, type = types.spell(parameter.type), size = parameter.type.size }
    if types.holds(parameter.type, "rng") then frame.draw_states = {} end
  end
  frame.default_of = defaults.of_members(module, parameters, function(n) return defaults.parameter_type(name, n) end)
  local known, fills = {}, {}
  local function default_argument(n)
    known[n] = known[n] or { defaults.argument(module, name, parameters, n) }
    return known[n][1]
  end
  -- From the last parameter back, as far as arguments are missing and there are defaults.
  for n = #parameters, 1, -1 do
    fills[#fills + 1] = FILL:gsub("#", n)
  end
  local writes, list = marshal.calls(parameters)
  local generated = marshal.instantiate("launch", LAUNCH, {
    values = marshal.join(parameters, ", v#", ""),
    too_few = #parameters > 0 and ('type(v%d) == "nil"'):format(#parameters) or "false",
    defaults = "repeat " .. table.concat(fills, "\n") .. " until true",
    writes = writes,
    random = tostring(frame.draw_states ~= nil),
  }, C, frame, kernel, list, config, frames.recover, refuse_call, rng.advance, default_argument, dispatch)
  return setmetatable({
    name = name, params = params, module = module, launch = generated, _frame = frame, _handle = handle,
    _kernel = kernel,
  }, Kernel)
end

return launch
