-- Modules: compiled source, from which come kernels, variables and types.

local ffi = require("ffi")
local C = require("perigee.clib")
local arity = require("perigee.arity")
local ctypes = require("perigee.ctypes")
local declare = require("perigee.kernel.declare")
local defaults = require("perigee.kernel.defaults")
local diagnostics = require("perigee.kernel.diagnostics")
local dtype = require("perigee.dtype")
local errors = require("perigee.errors")
local frames = require("perigee.kernel.frame")
local handle = require("perigee.array.handle")
local launch = require("perigee.kernel.launch")
local lazy = require("perigee.lazy")
local macros = require("perigee.kernel.macros")
local marshal = require("perigee.kernel.marshal")
local packed_struct = require("perigee.kernel.marshal.packed_struct")
local source = require("perigee.kernel.source")
local status = require("perigee.status")
local types = require("perigee.kernel.types")

local modules = {}

---@class perigee.Module
---@field package _handle any The perix_module.
---@field _source perigee.Source
---@field _text string With the types of gpu.cdef in it.
---@field package _origins perigee.Origin[]
---@field package _kernels table<string, perigee.Kernel>
---@field package _types table<string, perigee.KernelType>
---@field package _defaults table<string, function>
local Module = {}
local metatable = { __index = Module, __tostring = function(self) return "module " .. self._source.file_name end }

local KERNEL, VARIABLE, TYPE = C.PERIX_KERNEL, C.PERIX_VARIABLE, C.PERIX_TYPE

--- The names that have been built, as a set.
---@param self perigee.Module
---@param kind integer
---@return table<string, true>
local function names_of(self, kind)
  local names = {}
  for index = 0, math.huge do
    local name = C.perix_module_name(self._handle, kind, index)
    if name == nil then break end
    names[ffi.string(name)] = true
  end
  return names
end

--- Builds the kernel, variable or type with that name, unless the module has it. Returns the compiler's log if it
--- fails.
---@param self perigee.Module
---@param where string
---@param kind integer
---@param name string?
---@return string?
local function build(self, where, kind, name)
  local code = C.perix_module_require(self._handle, kind, name)
  if code == C.PERI_COMPILE_ERROR then
    return diagnostics.locate(ffi.string(C.peri_last_error()), self._source, self._origins)
  end
  if code ~= 0 then status.recover(where, code, C.perix_module_require, self._handle, kind, name) end
  return nil
end

---@param self perigee.Module
---@param kind integer
---@param name string
---@return perigee.KernelField[]?
local function signature_of(self, kind, name)
  local text = C.perix_module_signature(self._handle, kind, name)
  return text ~= nil and types.parse(ffi.string(text)) or nil
end

---@param where string
---@param name any
local function check_name(where, name)
  if type(name) ~= "string" or not name:find("^[:" .. macros.NAME_BYTES .. "][^%c;{}#]*$") then
    errors.raise("%s: expected a C++ name, got %s", where, errors.describe(name))
  end
end

---@param where string
---@param self any
---@param name any
local function check_call(where, self, name)
  if getmetatable(self) ~= metatable then errors.raise("%s: call it with a colon, as m:%s(name)", where, where) end
  check_name(where, name)
end

---@param name string
---@return boolean
local function is_instance(name) return name:find("<", 1, true) ~= nil end

---@param where string
---@param code perigee.Source
---@param text string In place of its own.
---@return perigee.Module
local function open(where, code, text)
  status.call(where, C.perix_release_deferred) -- Unloads the modules that have been collected.
  local module_handle = ffi.gc(ffi.new("perix_module"), C.perix_module_release)
  local flags, image = table.concat(code.flags, "\0"), code.image or ""
  status.call(where, C.perix_module_open, module_handle, code.defines .. text, code.file_name, flags, #code.flags,
    image, #image)
  return setmetatable({
    _handle = module_handle, _source = code, _text = text, _origins = diagnostics.origins(), _kernels = {}, _types = {},
    _defaults = {},
  }, metatable)
end

--- A module of other text, with this one's options. Nil if that does not compile.
---@param self perigee.Module
---@param text string
---@return perigee.Module?
function modules.variant(self, text)
  local made = not self._source.image and open("kernel", self._source, text)
  return made and not build(made, "kernel", KERNEL, nil) and made or nil
end

--- With a `target`, such as { backend = "cuda", name = "sm_90" }, signatures are read for it and no device is needed.
---@param where string
---@param given any
---@param options any
---@param first string? A kernel that will be asked for, so that one build does for both.
---@param target { backend: string, name: string }?
---@return perigee.Module
function modules.new(where, given, options, first, target)
  if type(first) ~= "nil" then check_name(where, first) end
  local code = source.resolve(where, given, options)
  local text = code.text
  if text:find("perigee/cdef.h", 1, true) then text = lazy.require("perigee.cdef").expand(text, code.file_name) end
  local self = open(where, code, text)
  if target then status.call(where, C.perix_module_set_target, self._handle, target.backend, target.name) end
  local compile_log = build(self, where, KERNEL, first and is_instance(first) and first or nil)
  if compile_log then
    local lacks_cdef = compile_log:find("perigee/cdef.h: No such", 1, true) or compile_log:find('file "perigee/cdef.h"')
    errors.raise("%s: the source does not compile:\n%s%s", where, compile_log,
      lacks_cdef and "\nnote: include perigee/cdef.h in the source itself, and not in a header" or "")
  end
  return self
end

--- The name of the module's one kernel.
---@param self perigee.Module
---@return string
function modules.only_kernel(self)
  local names = names_of(self, KERNEL)
  local name = next(names)
  if not name then
    errors.raise("kernel: the source has no __global__ function; put __global__ before the function, or if it is a "
      .. 'template, name an instance, such as "scale<float>"')
  elseif next(names, name) then
    errors.raise("kernel: the source has several kernels, so name one%s", errors.suggest(nil, names))
  end
  return name --[[@as string]]
end

--- A kernel by its C++ name, such as "step", "ns::step" or "scale<double>".
---@param name string
---@return perigee.Kernel
function Module:kernel(name)
  check_call("kernel", self, name)
  if self._kernels[name] then return self._kernels[name] end
  local compile_log = is_instance(name) and build(self, "kernel", KERNEL, name)
  if compile_log then errors.raise("kernel: '%s' does not compile:\n%s", name, compile_log) end
  local parameters = signature_of(self, KERNEL, name)
  if not parameters then
    local hint = errors.suggest(name, names_of(self, KERNEL))
    local note = hint:find("did you mean") and "" or " (a template needs its arguments, and no name may be overloaded)"
    errors.raise("kernel: the module has no kernel '%s'%s%s", name, note, hint)
  end
  local out = ffi.new("perix_kernel *[1]")
  status.call(name, C.perix_module_kernel, self._handle, name, out)
  self._kernels[name] = launch.new(self, self._handle, out[0], name, parameters --[[@as table]])
  return self._kernels[name]
end

--- The dtype and shape of an array that covers a value of the type.
---@param name string
---@param value_type perigee.KernelType
---@return any spec
local function array_spec(name, value_type)
  ---@type any
  local spec = ffi.new("peri_array_spec")
  while types.sequence(value_type) do
    if spec.rank == C.PERI_MAX_RANK then errors.raise("global: '%s' has more dimensions than an array can", name) end
    local element, length = types.sequence(value_type)
    value_type, spec.shape[spec.rank], spec.rank = element or value_type, length, spec.rank + 1
  end
  local found = dtype.by_name[value_type.kind == "pointer" and "uint64" or value_type.kind]
    or dtype.of_layout(ctypes.describe(declare.ctype("global", value_type)))
  spec.dtype = found.id
  return spec
end

---@param self perigee.Module
---@param spelt string A type, in C++.
---@param value_type perigee.KernelType
---@return function
local function defaults_of(self, spelt, value_type)
  self._defaults[spelt] = self._defaults[spelt]
    or defaults.of_members(self, { { offset = 0, type = value_type } }, function() return spelt end)
  return self._defaults[spelt]
end

---@param self perigee.Module
---@param name string
---@param value_type perigee.KernelType
---@param value any
local function assign(self, name, value_type, value)
  local frame = frames.new("global", { { name = name, offset = 0, type = value_type } }, false)
  frame.default_of = defaults_of(self, ("decltype(%s)"):format(name), value_type)
  local function attempt()
    frame.count = 0
    marshal.writer_for(value_type)(frame, 0, value)
    frame.c.pointer_arg_count = frame.count
    return C.perix_module_assign(self._handle, name, frame.c)
  end
  local code = attempt()
  if code ~= 0 then frames.recover(frame, code, attempt) end
end

--- An array over a __device__ or __constant__ variable on the current device. Given a value, it first sets the variable
--- as it would a kernel's parameter.
---@param name string
---@param value any?
---@return any array
function Module:global(name, value)
  check_call("global", self, name)
  local key = "variable " .. name
  if not self._types[key] then
    local compile_log = build(self, "global", VARIABLE, name)
    if compile_log then
      local detail = is_instance(name) and ":\n" .. compile_log or errors.suggest(name, names_of(self, VARIABLE))
      errors.raise("global: the module has no __device__ or __constant__ variable '%s'%s", name, detail)
    end
    self._types[key] = assert(signature_of(self, VARIABLE, name))[1].type
  end
  local value_type = self._types[key]
  local spec, array = array_spec(name, value_type), handle.new()
  if type(value) ~= "nil" then assign(self, name, value_type, value) end
  status.call("global", C.perix_module_variable, self._handle, name, spec, array)
  return array
end

--- The structs, unions and enums that the module's kernels and variables mention; false for a name that is ambiguous.
---@param self perigee.Module
---@return table<string, perigee.KernelType|false>
local function mentioned_types(self)
  local found, seen = {}, {}
  local function visit(value_type)
    if not value_type or seen[value_type] then return end
    seen[value_type] = true
    if value_type.name and value_type.fields then
      local other = found[value_type.name]
      found[value_type.name] = (other == nil or other and types.key(other) == types.key(value_type)) and value_type
    end
    visit(value_type.element)
    for _, field in ipairs(value_type.fields or {}) do visit(field.type) end
  end
  for _, kind in ipairs({ KERNEL, VARIABLE }) do
    for name in pairs(names_of(self, kind)) do
      for _, member in ipairs(assert(signature_of(self, kind, name))) do visit(member.type) end
    end
  end
  return found
end

--- A type by its C++ name. One that no signature mentions under that name costs a build.
---@param self perigee.Module
---@param where string
---@param name string
---@return perigee.KernelType
function modules.type_named(self, where, name)
  check_call(where, self, name)
  if self._types[name] then return self._types[name] end
  local mentioned = mentioned_types(self)
  local value_type = mentioned[name]
  if not value_type then
    if build(self, where, TYPE, name) then
      errors.raise("%s: the module has no type '%s'%s", where, name, errors.suggest(name, mentioned))
    end
    value_type = assert(signature_of(self, TYPE, name))[1].type.element.element
  end
  self._types[name] = value_type
  return value_type
end

--- The FFI type with the layout of one of the module's types.
---@param name string
---@return ffi.ctype*
function Module:ctype(name)
  return declare.ctype("ctype", modules.type_named(self, "ctype", name))
end

--- Packs a struct once, for many launches. The result keeps the arrays in it alive.
---@param name string
---@param value table
---@return perigee.Struct
function Module:struct(name, value)
  local value_type = modules.type_named(self, "struct", name)
  if value_type.rank or not value_type.fields then
    errors.raise("struct: %s is not a struct or a union", types.spell(value_type))
  end
  return packed_struct.new(name, value_type, marshal.writer_for(value_type), value,
    defaults_of(self, name, value_type))
end

arity.guard_all(Module)

return modules
