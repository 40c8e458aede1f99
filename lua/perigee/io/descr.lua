-- Spells dtypes and records as the `descr` of an .npy header, which is a Python literal.

local ffi = require("ffi")
local C = require("perigee.clib")
local record = require("perigee.io.record")

local descr = {}

--- Gives nil for a dtype that NumPy lacks.
---@param kind perigee.DType
---@return string?
function descr.of_dtype(kind)
  local code = C.perix_npy_code(kind.id)
  return code ~= nil and ("'%s%s'"):format(kind.size == 1 and "|" or "<", ffi.string(code)) or nil
end

---@param bytes integer
---@return string
function descr.of_string(bytes) return ("'|S%d'"):format(bytes) end

---@param name string
---@return string
local function quote(name)
  return "'" .. name:gsub("[%z\1-\31\127'\\]", function(byte) return ("\\x%02x"):format(byte:byte()) end) .. "'"
end

--- It is always little-endian, and two records have the same text only if they have the same layout.
---@param struct perigee.Record
---@return string
function descr.of_record(struct)
  local parts, used = {}, 0
  ---@param offset integer
  local function pad_to(offset)
    if offset > used then parts[#parts + 1] = ("('', '|V%d')"):format(offset - used) end
  end
  for _, member in ipairs(struct.members) do
    local rank = #member.shape - (member.is_text and 1 or 0)
    local element = member.members and descr.of_record(member)
      or member.is_text and descr.of_string(member.shape[rank + 1])
      or descr.of_dtype(member.dtype)
    local shape = rank > 0 and (", (%s%s)"):format(table.concat(member.shape, ", ", 1, rank), rank == 1 and "," or "")
    pad_to(member.offset)
    parts[#parts + 1] = ("(%s, %s%s)"):format(quote(member.name), element, shape or "")
    used = member.offset + member.size * record.count(member)
  end
  pad_to(struct.size)
  return "[" .. table.concat(parts, ", ") .. "]"
end

return descr
