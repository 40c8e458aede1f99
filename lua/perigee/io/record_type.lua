-- Makes the FFI type that has the layout of a file's struct. Names reach the FFI only as `$` parameters, never as C.

local ffi = require("ffi")
local ctypes = require("perigee.ctypes")
local descr = require("perigee.io.descr")
local errors = require("perigee.errors")
local record = require("perigee.io.record")

local record_type = {}

--- LuaJIT has 65,536 slots for types and their members and never frees one, so files get only a share of them.
local MAX_STRUCTS, MAX_SLOTS = 1024, 24000
local MAX_ALIGNMENT = 32768
--- A gap takes a block for each bit of its size below MAX_ALIGNMENT. This covers those, and the member that it is.
local SLOTS_FOR_A_GAP = 17
local PACKED = "__attribute__((packed))"

---@type table<string, ffi.ctype*>
local made = {}
local structs, slots = 0, 0

--- A struct of that size with no named member. As an anonymous member it is padding that initialisers skip.
---@param bytes integer
---@return ffi.ctype*
local function gap(bytes)
  local blocks, size = {}, MAX_ALIGNMENT
  while bytes > 0 do
    while size > bytes do size = size / 2 end
    blocks[#blocks + 1] = ctypes.derive(("struct { uint8_t :8; } __attribute__((aligned(%d)))"):format(size))
    bytes = bytes - size
  end
  return ctypes.derive("struct { " .. ("$ " .. PACKED .. "; "):rep(#blocks) .. "}", unpack(blocks))
end

--- Raises if the struct cannot be made, and otherwise gives the most that it will take: structs, and slots.
---@param where string
---@param struct perigee.Record
---@param path string
---@return integer structs
---@return integer slots
local function cost_of(where, struct, path)
  if made[descr.of_record(struct)] then return 0, 0 end
  local count, needed, used = 1, 4, 0
  ---@param offset integer
  local function pad_to(offset)
    local bytes = offset - used
    if bytes > 0 then needed = needed + math.min(bytes + 2, SLOTS_FOR_A_GAP + math.floor(bytes / MAX_ALIGNMENT)) end
  end
  for _, member in ipairs(struct.members) do
    local here = record.join(path, member.name)
    if member.members then
      local inner_count, inner_needed = cost_of(where, member, here)
      count, needed = count + inner_count, needed + inner_needed
    elseif member.dtype.half then
      errors.raise("%s: member '%s' is a float16, which the FFI lacks; to load its bits, give the option 'dtype' a "
        .. "struct that has a uint16_t there", where, here)
    end
    pad_to(member.offset)
    needed, used = needed + 1 + #member.shape, member.offset + member.size * record.count(member)
  end
  pad_to(struct.size)
  return count, needed
end

local declare

--- Members follow C's own rules, with padding and packing added where those would put them elsewhere.
---@param struct perigee.Record
---@return string declaration
---@return any[] parameters What stands for each `$`.
local function write(struct)
  local parts, parameters, used, widest = {}, {}, 0, 1
  ---@param offset integer
  ---@param alignment integer
  local function pad_to(offset, alignment)
    if math.ceil(used / alignment) * alignment == offset then return end
    parts[#parts + 1], parameters[#parameters + 1] = "$;", gap(offset - used)
  end
  for _, member in ipairs(struct.members) do
    local ctype = member.members and declare(member) or member.dtype.ctype
    local alignment = ffi.alignof(ctype) --[[@as integer]]
    local packed = member.offset % alignment ~= 0 or struct.size % alignment ~= 0
    if packed then alignment = 1 end
    if #member.shape > 0 then ctype = ctypes.derive("$[" .. table.concat(member.shape, "][") .. "]", ctype) end
    pad_to(member.offset, alignment)
    parts[#parts + 1] = packed and "$ $ " .. PACKED .. ";" or "$ $;"
    parameters[#parameters + 1] = ctype
    parameters[#parameters + 1] = member.name
    used, widest = member.offset + member.size * record.count(member), math.max(widest, alignment)
  end
  pad_to(struct.size, widest)
  return "struct { " .. table.concat(parts, " ") .. " }", parameters
end

---@param struct perigee.Record
---@return ffi.ctype*
function declare(struct)
  local key = descr.of_record(struct)
  if made[key] then return made[key] end
  local text, parameters = write(struct)
  local ctype, numeric = ctypes.typeof(text, unpack(parameters)), {}
  local layout = ctypes.describe(ctype)
  for i, member in ipairs(struct.members) do
    assert(layout.size == struct.size and layout.fields[i].offset == member.offset, "it has another layout")
    numeric[member.name] = not member.is_text or nil
    -- A type with no tag would be called by its members' names, and that name may be quoted in a kernel's source.
    if member.name:find("[^%w_]") then ctypes.set_name(ctype, "from_file") end
  end
  made[key], record.numeric_members[layout.id] = ctype, numeric
  return ctype
end

--- Equal layouts give the same type, whatever their byte order.
---@param where string
---@param struct perigee.Record
---@return ffi.ctype*
function record_type.of(where, struct)
  local more_structs, more_slots = cost_of(where, struct, "")
  if structs + more_structs > MAX_STRUCTS or slots + more_slots > MAX_SLOTS then
    errors.raise("%s: files have made as many struct types as LuaJIT can spare; give the option 'dtype'", where)
  end
  structs, slots = structs + more_structs, slots + more_slots
  local ok, result = pcall(declare, struct)
  if not ok then errors.raise("%s: the FFI cannot declare its struct: %s", where, tostring(result)) end
  return result
end

return record_type
