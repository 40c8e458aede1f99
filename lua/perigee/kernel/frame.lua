-- A frame is the buffer that a kernel's arguments are marshalled into, with a list of the pointers among them. This
-- file also raises the errors that say which argument, or which part of one, was refused.

local ffi = require("ffi")
local C = require("perigee.clib")
local ctypes = require("perigee.ctypes")
local errors = require("perigee.errors")
local status = require("perigee.status")
local types = require("perigee.kernel.types")

local frames = {}

---@class perigee.Frame
---@field where string What messages start with.
---@field roots perigee.KernelField[] The top-level values: a kernel's parameters, a variable or a packed struct.
---@field numbered boolean Whether they are a kernel's arguments.
---@field c any The perix_frame.
---@field bytes any
---@field arguments any
---@field pointer_args any
---@field capacity integer
---@field count integer How many pointer arguments are in use.
---@field generation number Goes up whenever marshalling starts.
---@field draw_states perigee.DrawState[]? What the launch draws from, if it has a perigee::rng: an entry per draw.
---@field draw_count integer How many entries of `draw_states` are in use.
---@field default_of perigee.DefaultFinder? What C++ gives a member by default.
---@field arrays table<integer, any>? When set, it receives the array of each pointer argument.

--- Marshals `value` at `offset`, or raises. The arrays that it finds live as long as `value`.
---@alias perigee.Writer fun(frame: perigee.Frame, offset: integer, value: any)

local Frame, Bytes = ctypes.typeof("perix_frame"), ctypes.typeof("uint8_t[?]")
local Addresses, PointerArgs = ctypes.typeof("void *[?]"), ctypes.typeof("perix_pointer_arg[?]")

local ROOT_ALIGNMENT = 16

--- Makes room for `capacity` pointer arguments, and keeps those in use. Twice as many are allocated, because a
--- finalizer may marshal into the same frame. The interrupted launch then goes on adding to the finalizer's list, until
--- it notices and starts over.
---@param frame perigee.Frame
---@param capacity integer
function frames.reserve(frame, capacity)
  local pointer_args = PointerArgs(2 * capacity)
  if frame.count > 0 then ffi.copy(pointer_args, frame.pointer_args, frame.count * ffi.sizeof("perix_pointer_arg")) end
  frame.pointer_args, frame.capacity, frame.c.pointer_args = pointer_args, capacity, pointer_args
end

--- Lays the roots out one after another, and sets their offsets.
---@param where string
---@param roots perigee.KernelField[]
---@param numbered boolean
---@return perigee.Frame
function frames.new(where, roots, numbered)
  local size, pointer_count = 0, 0
  for _, root in ipairs(roots) do
    root.offset = size
    size = size + math.ceil(root.type.size / ROOT_ALIGNMENT) * ROOT_ALIGNMENT
    pointer_count = pointer_count + types.pointer_count(root.type)
  end
  ---@type any
  local frame = { where = where, roots = roots, numbered = numbered, count = 0, generation = 0 }
  frame.c = Frame() --[[@as any]]
  frame.bytes, frame.arguments = Bytes(size), Addresses(#roots)
  frame.c.bytes, frame.c.arguments = frame.bytes, frame.arguments
  for i, root in ipairs(roots) do frame.arguments[i - 1] = frame.bytes + root.offset end
  frames.reserve(frame, pointer_count)
  return frame
end

--- Adds a pointer argument. A frame has room for every pointer in its roots.
---@param frame perigee.Frame
---@param offset integer
---@param form integer
---@param alignment integer
---@param write boolean
---@return any arg The perix_pointer_arg.
function frames.add_pointer_arg(frame, offset, form, alignment, write)
  local arg = frame.pointer_args[frame.count]
  frame.count = frame.count + 1
  arg.offset, arg.form, arg.alignment, arg.write = offset, form, alignment, write
  return arg
end

--- The path from a value of type `within` to the part at `offset`, such as ".v[2]". A nil `wanted` means any pointer.
---@param within perigee.KernelType
---@param offset integer
---@param wanted perigee.KernelType?
---@return string?
local function path_to(within, offset, wanted)
  if offset < 0 or offset >= math.max(within.size, 1) then return nil end
  local is_pointer = within.kind == "pointer" or within.rank or within.texture
  if offset == 0 and (within == wanted or not wanted and is_pointer) then return "" end
  if within.kind == "array" then
    local rest = path_to(within.element, offset % within.element.size, wanted)
    return rest and ("[%d]%s"):format(math.floor(offset / within.element.size) + 1, rest)
  end
  for _, field in ipairs(within.fields or {}) do
    local rest = path_to(field.type, offset - field.offset, wanted)
    if rest then return (field.name and "." .. field.name or "") .. rest end
  end
  return nil
end

--- Raises an error about the value of type `wanted` at `offset`. Negative offsets count the entries of `uses`.
---@param frame perigee.Frame
---@param offset integer
---@param wanted perigee.KernelType?
---@param format string
---@param ... any
function frames.refuse(frame, offset, wanted, format, ...)
  local place = ("uses[%d]"):format(-offset)
  for i, root in ipairs(frame.roots) do
    local path = path_to(root.type, offset - root.offset, wanted)
    if path then
      place = (root.name or "") .. path
      if frame.numbered then place = ("argument %d"):format(i) .. (place == "" and "" or " (" .. place .. ")") end
    end
  end
  errors.raise("%s: %s: %s", frame.where, place, format:format(...))
end

--- Handles the failure of a C call that took the frame, as status.recover does.
---@param frame perigee.Frame
---@param code integer
---@param attempt function
---@param ... any
function frames.recover(frame, code, attempt, ...)
  local failed_arg = frame.c.failed_arg
  if failed_arg >= 0 then
    frames.refuse(frame, frame.pointer_args[failed_arg].offset, nil, "%s", ffi.string(C.peri_last_error()))
  end
  status.recover(frame.where, code, attempt, ...)
end

return frames
