-- The user's own kernels: `gpu.kernel` and `gpu.module`.

local errors = require("perigee.errors")
local lazy = require("perigee.lazy")

local kernels = {}

--- Compiles CUDA source, or the file at a path, for the current device.
---@param source string
---@param options perigee.ModuleOptions?
---@return perigee.Module
function kernels.module(source, options)
  return lazy.require("perigee.kernel.module").new("module", source, options)
end

--- A kernel from a Lua function, or one kernel of a new module. Its name may be left out if it is the only one.
---@param source string
---@param name string?
---@param options perigee.ModuleOptions?
---@return perigee.Kernel
---@overload fun(source: string, options: perigee.ModuleOptions): perigee.Kernel
---@overload fun(fn: function, options: perigee.LuaKernelOptions?): perigee.LuaKernel
function kernels.kernel(source, name, options)
  if type(source) == "function" then
    if type(options) ~= "nil" then errors.raise("kernel: a function takes only a table of options after it") end
    return lazy.require("perigee.kernel.lua_kernel").new(source, name --[[@as any]]) --[[@as any]]
  end
  local modules = lazy.require("perigee.kernel.module")
  if type(name) == "table" and type(options) == "nil" then name, options = nil, name end
  local module = modules.new("kernel", source, options, name)
  return module:kernel(name or modules.only_kernel(module))
end

return kernels
