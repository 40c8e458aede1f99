-- Writers for pointers and views. They check the dtype; the C core checks the rest and fills in the address.

local ffi = require("ffi")
local C = require("perigee.clib")
local dtype = require("perigee.dtype")
local errors = require("perigee.errors")
local frames = require("perigee.kernel.frame")
local handle = require("perigee.array.handle")
local layout = require("perigee.kernel.layout")
local null = require("perigee.kernel.null")
local types = require("perigee.kernel.types")

local pointer = {}

local is_array, add_pointer_arg = handle.is, frames.add_pointer_arg

--- How many elements of the dtype make one `target`, or else nil and perhaps the reason.
---@param target perigee.KernelType
---@param given perigee.DType
---@return integer?
---@return string?
local function elements_in(target, given)
  if target.kind == "void" then return 1 end
  if given.kind == "struct" and target.kind ~= "array" then
    local problem = layout.difference(target, given.layout)
    return not problem and 1 or nil, problem
  end
  if given.kind == "complex" and target.kind ~= "array" then
    -- A pair of floats, such as float2 or cuComplex, is one element; float4 is two.
    local parts = target.size % given.size == 0 and layout.is_made_of_floats(target, given.size / 2)
    return parts and target.size / given.size or nil
  end
  local element, length = types.sequence(target)
  if not element then element, length = types.like_numbers(target) end
  if element then
    local count, problem = elements_in(element, given)
    return count and count * length, problem
  end
  if given.half or dtype.by_name[target.kind] then return given.name == target.kind and 1 or nil end
  local address = target.kind == "pointer" and (given.kind == "signed" or given.kind == "unsigned")
  return target.size == given.size and (address or layout.same_scalar_kind(target, given.kind)) and 1 or nil
end

---@param frame perigee.Frame
---@param offset integer
---@param wanted perigee.KernelType
---@param id integer
---@return integer
local function check_dtype(frame, offset, wanted, id)
  local given = dtype.by_id[id]
  local count, problem = elements_in(wanted.element, given)
  if count then return count end
  local remedy = problem and ": " .. problem or wanted.element.fields and "" or "; convert it with astype"
  frames.refuse(frame, offset, wanted, "%s cannot take an array of %s%s", types.spell(wanted), given.name, remedy)
  return 0
end

---@param frame perigee.Frame
---@param offset integer
---@param wanted perigee.KernelType
---@param value any
local function write_other(frame, offset, wanted, value)
  if rawequal(value, null) and not wanted.rank then
    ffi.fill(frame.bytes + offset, wanted.size)
    return
  end
  local got = rawequal(value, null) and tostring(null) or errors.describe(value)
  local remedy = type(value) == "cdata" and "; gpu.wrap makes an array of FFI memory"
    or got == "a table" and "; gpu.array makes one"
    or ""
  local alternative = wanted.rank and "" or " or gpu.null"
  local message = "expected an array%s (%s), got %s%s"
  frames.refuse(frame, offset, wanted, message, alternative, types.spell(wanted), got, remedy)
end

---@param wanted perigee.KernelType A pointer or a view.
---@return perigee.Writer
function pointer.writer(wanted)
  local form, rank = wanted.rank and C.PERIX_VIEW or C.PERIX_POINTER, wanted.rank
  local alignment, write = types.alignment(wanted.element), not wanted.const
  ---@type table<integer, integer>
  local counts = {}
  return function(frame, offset, value)
    if not is_array(value) then return write_other(frame, offset, wanted, value) end
    local id = value._dtype
    local count = counts[id]
    if not count then
      if value._storage == nil then frames.refuse(frame, offset, wanted, "the array has been freed") end
      count = check_dtype(frame, offset, wanted, id)
      counts[id] = count
    end
    if frame.arrays then frame.arrays[frame.count] = value end
    local arg = add_pointer_arg(frame, offset, form, alignment, write)
    arg.array, arg.count, arg.group = value, rank or count, count
  end
end

--- Makes a function that adds a pointer argument for each raw address in a value that was copied as bytes. Returns nil
--- if the type holds no pointer, or holds a texture, which is never copied so.
---@param within perigee.KernelType
---@param form integer?
---@return fun(frame: perigee.Frame, offset: integer)?
function pointer.raw_pointer_adder(within, form)
  if types.pointer_count(within) == 0 or types.holds(within, "texture") then return nil end
  form = within.kind == "union" and C.PERIX_RAW_IN_UNION or form or C.PERIX_RAW
  if within.kind == "pointer" then
    -- No array can stand for what such a pointer points to, a function for one.
    if within.element.kind == "unsupported" then form = C.PERIX_RAW_IN_UNION end
    local alignment, write = types.alignment(within.element), not within.const
    return function(frame, offset) add_pointer_arg(frame, offset, form, alignment, write) end
  end
  if within.kind == "array" then
    local add_pointers = assert(pointer.raw_pointer_adder(within.element, form))
    local length, step = within.length, within.element.size
    return function(frame, offset)
      for i = 0, length - 1 do add_pointers(frame, offset + i * step) end
    end
  end
  local adders, offsets = {}, {}
  for _, field in ipairs(within.fields) do
    local add_pointers = pointer.raw_pointer_adder(field.type, form)
    if add_pointers then adders[#adders + 1], offsets[#adders + 1] = add_pointers, field.offset end
  end
  return function(frame, offset)
    for i = 1, #adders do adders[i](frame, offset + offsets[i]) end
  end
end

return pointer
