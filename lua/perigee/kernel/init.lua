-- The user's own kernels: `gpu.kernel` and `gpu.module`.

local modules = require("perigee.kernel.module")

local kernels = {}

--- Compiles CUDA source, or the file at a path, for the current device.
---@param source string
---@param options perigee.ModuleOptions?
---@return perigee.Module
function kernels.module(source, options) return modules.new("module", source, options) end

--- One kernel of a new module. Its name may be left out if it is the only one.
---@param source string
---@param name string?
---@param options perigee.ModuleOptions?
---@return perigee.Kernel
---@overload fun(source: string, options: perigee.ModuleOptions): perigee.Kernel
function kernels.kernel(source, name, options)
  if type(name) == "table" and type(options) == "nil" then name, options = nil, name end
  local module = modules.new("kernel", source, options, name)
  return module:kernel(name or modules.only_kernel(module))
end

return kernels
