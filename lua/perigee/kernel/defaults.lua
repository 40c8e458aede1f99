-- Finds the values that C++ gives to a struct's members and to a kernel's parameters by default.
--
-- Debug information does not have them. So a probe, which is the module's source with one more kernel, has the compiler
-- write them over some bytes, and again over their complement. A bit has a default if it is the same both times.

local bit = require("bit")
local ffi = require("ffi")
local ctypes = require("perigee.ctypes")
local declare = require("perigee.kernel.declare")
local dtype = require("perigee.dtype")
local element = require("perigee.array.element")
local lazy = require("perigee.lazy")
local null = require("perigee.kernel.null")
local recording = require("perigee.recording")

local defaults = {}

--- The bytes that the two runs have left.
---@class perigee.Defaults
---@field low any
---@field high any

--- Room to spare for the alignment of any type.
local SPAN_UNIT = 256

local SUPPORT = [[
struct __perigee_place { void *at; };
__device__ inline void *operator new(decltype(sizeof 0), __perigee_place place) { return place.at; }
template <int _Skip, class _First, class... _Rest> struct __perigee_nth : __perigee_nth<_Skip - 1, _Rest...> {};
template <class _First, class... _Rest> struct __perigee_nth<0, _First, _Rest...> { typedef _First type; };
template <int _Skip, class... _All> __device__ typename __perigee_nth<_Skip,
  _All...>::type __perigee_parameter(void (*)(_All...));
template <class _Type> __device__ void __perigee_construct(_Type *at) { ::new (__perigee_place{(void *)at}) _Type; }
__device__ unsigned char *__perigee_out;
template <class _Type> __device__ void __perigee_record(const _Type &value) {
  for (unsigned i = 0; i < sizeof value; i++) __perigee_out[i] = ((const volatile unsigned char *)&value)[i];
}
__device__ void __perigee_run(unsigned char *);
__global__ void __perigee_probe(unsigned char *bytes) { __perigee_run(__perigee_out = bytes); }
]]

-- The kernels become functions, which the probe can call.
local AS_FUNCTIONS = [[
#undef __global__
#undef __launch_bounds__
#undef __grid_constant__
#define __global__ __device__
#define __launch_bounds__(...)
#define __grid_constant__
]]

local PROBE = [[

__device__ void __perigee_run(unsigned char *__perigee_bytes) { %s }
]]

--- Gives each integer a small value of its own. A default may divide by a member that has none, or by the difference
--- of two, and a division by zero would fault the device.
---@param bytes any
---@param wanted perigee.KernelType
---@param count integer How many have a value so far.
---@return integer count
local function seed_integers(bytes, wanted, count)
  if wanted.kind == "integer" then
    bytes[0] = count % 127 + 1
    return count + 1
  end
  for _, field in ipairs(wanted.fields or {}) do count = seed_integers(bytes + field.offset, field.type, count) end
  for i = 0, wanted.kind == "array" and wanted.length - 1 or -1 do
    count = seed_integers(bytes + i * wanted.element.size, wanted.element, count)
  end
  return count
end

---@param module perigee.Module
---@param text string In place of the module's.
---@param statement string
---@param size integer
---@param constructed perigee.KernelType? What the statement constructs.
---@return perigee.Defaults?
local function run_probe(module, text, statement, size, constructed)
  local gpu, found = debug.getregistry()["perigee.instance"], {}
  local probe = lazy.require("perigee.kernel.module").variant(module, SUPPORT .. AS_FUNCTIONS .. text
    .. PROBE:format(statement))
  if not probe then return nil end
  for name, mask in pairs({ low = 0, high = 255 }) do
    local seed = ffi.new("uint8_t[?]", math.ceil(size / SPAN_UNIT + 1) * SPAN_UNIT)
    if constructed then seed_integers(seed, constructed, 0) end
    for i = 0, ffi.sizeof(seed) - 1 do seed[i] = bit.bxor(seed[i], mask) end
    local bytes = gpu.array(seed)
    probe:kernel("__perigee_probe"):launch({ threads = 1 }, bytes)
    found[name] = bytes:copy_to(seed)
    bytes:free()
  end
  return found
end

---@param ... any As for run_probe.
---@return perigee.Defaults?
local function probe(...)
  if not recording.current then return run_probe(...) end
  return recording.outside(run_probe, ...)
end

--- A pointer or a texture counts only if it is null, as any other would point into the probe.
---@param found perigee.Defaults
---@param offset integer
---@param wanted perigee.KernelType
---@return boolean
local function has_default(found, offset, wanted)
  if wanted.rank or wanted.rng or wanted.kind == "union" then return false end
  for _, field in ipairs(wanted.fields or {}) do
    if not has_default(found, offset + field.offset, field.type) then return false end
  end
  for i = 0, wanted.kind == "array" and wanted.length - 1 or -1 do
    if not has_default(found, offset + i * wanted.element.size, wanted.element) then return false end
  end
  local first = wanted.bit_offset or 0
  for place = first, (wanted.fields or wanted.kind == "array") and -1
    or first + (wanted.bit_size or (8 * wanted.size)) - 1 do
    local at, mask = offset + math.floor(place / 8), bit.lshift(1, place % 8)
    local low, high = bit.band(found.low[at], mask), bit.band(found.high[at], mask)
    if low ~= high or (wanted.kind == "pointer" or wanted.texture) and low ~= 0 then return false end
  end
  return true
end

--- The Lua value that a writer would turn into these bytes.
---@param bytes any
---@param wanted perigee.KernelType
---@return any
local function value_at(bytes, wanted)
  if wanted.kind == "pointer" or wanted.texture then return null end
  if wanted.fields or wanted.kind == "array" then
    local parts = {}
    for n = 1, wanted.length or #wanted.fields do
      local field = wanted.fields and wanted.fields[n]
        or { offset = (n - 1) * wanted.element.size, type = wanted.element }
      parts[n] = value_at(bytes + field.offset, field.type)
    end
    return parts
  end
  if wanted.bit_size then
    local unit = ffi.new("uint64_t[2]")
    ffi.copy(unit, bytes, math.ceil((wanted.bit_offset + wanted.bit_size) / 8))
    local top = bit.lshift(bit.bor(bit.rshift(unit[0], wanted.bit_offset),
      bit.lshift(unit[1] * 2, 63 - wanted.bit_offset)),
      64 - wanted.bit_size)
    return wanted.signed and bit.arshift(ffi.cast("int64_t", top) --[[@as any]], 64 - wanted.bit_size)
      or bit.rshift(top, 64 - wanted.bit_size)
  end
  local kind = dtype.by_name[wanted.kind] or dtype.of_layout(ctypes.describe(declare.ctype("default", wanted)))
  local cell = kind.cell()
  ffi.copy(cell, bytes, wanted.size)
  return (element.load(kind, cell, 0))
end

---@param found perigee.Defaults|false|nil
---@param offset integer
---@param wanted perigee.KernelType
---@return any
local function default_in(found, offset, wanted)
  if found and has_default(found, offset, wanted) then return value_at(found.low + offset, wanted) end
end

--- Finds the default of a struct's member at an offset in a frame, or nil, and the names that it is computed from.
---@alias perigee.DefaultFinder fun(offset: integer, member: perigee.KernelField, struct: string?): any, string[]

---@param module perigee.Module
---@param roots perigee.KernelField[]
---@param spell fun(n: integer): string The C++ for a root's type.
---@return perigee.DefaultFinder
function defaults.of_members(module, roots, spell)
  local probes, known = {}, {}
  return function(offset, member, struct)
    local wanted = member.type
    local key, n = ("%d %s"):format(offset, wanted.bit_offset), #roots
    if known[key] and known[key].type == wanted then return known[key].value, known[key].inputs end
    while roots[n].offset > offset do n = n - 1 end
    if probes[n] == nil then
      local statement = ("__perigee_construct((%s *)__perigee_bytes);"):format(spell(n))
      probes[n] = probe(module, module._text, statement, roots[n].type.size, roots[n].type) or false
    end
    local inputs = lazy.require("perigee.kernel.initialisers").inputs(module, struct, member.name)
    known[key] = { type = wanted, value = default_in(probes[n], offset - roots[n].offset, wanted), inputs = inputs }
    return known[key].value, inputs
  end
end

--- The C++ for the type of a kernel's parameter.
---@param kernel string
---@param n integer
---@return string
function defaults.parameter_type(kernel, n) return ("decltype(__perigee_parameter<%d>(&%s))"):format(n - 1, kernel) end

--- The default argument of a kernel's parameter, or nil. The probe's copy of the kernel notes it and returns.
---@param module perigee.Module
---@param kernel string
---@param parameters perigee.KernelField[]
---@param n integer
---@return any
function defaults.argument(module, kernel, parameters, n)
  local parameter, given = parameters[n], {}
  if not parameter.name then return nil end
  local definition = "(%f[%w_]" .. kernel:gsub("<.*", ""):match("[^:]*$"):gsub("%p", "%%%0") .. "%s*%b()%s*{)"
  local text, count = module._text:gsub(definition, ("%%1 __perigee_record(%s); return;"):format(parameter.name))
  if count == 0 then return nil end
  local size = parameter.type.size
  for i = 1, n - 1 do
    given[i] = ("*(%s *)__perigee_bytes"):format(defaults.parameter_type(kernel, i))
    size = math.max(size, parameters[i].type.size)
  end
  return default_in(probe(module, text, ("%s(%s);"):format(kernel, table.concat(given, ", ")), size), 0, parameter.type)
end

return defaults
