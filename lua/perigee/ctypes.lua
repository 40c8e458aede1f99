-- Describes FFI types, through the undocumented ffi.typeinfo, and derives new ones.

local bit = require("bit")
local ffi = require("ffi")

local ctypes = {}

---@alias perigee.CScalarKind "bool"|"signed"|"unsigned"|"float"|"enum"|"complex"
---@alias perigee.CKind perigee.CScalarKind|"struct"|"union"|"pointer"|"reference"|"array"|"other"

---@class perigee.CType
---@field id integer LuaJIT's number for the type, with qualifiers and typedefs stripped.
---@field kind perigee.CKind
---@field size integer? Bytes; nil for void and for a variable-length or incomplete type.
---@field const boolean
---@field element perigee.CType? What a pointer, reference or array holds.
---@field length integer? Of a fixed array.
---@field enumerators table<string, number|ffi.cdata*>? Of an enum, or of an integer that stands for a kernel's.
---@field is_proxy boolean? Whether the type only stands for the one described; see `new_proxy`.
---@field fields perigee.CField[]? In order, with the members of an unnamed struct or union lifted in.

---@class perigee.CField
---@field name string
---@field offset integer Bytes; for a bit-field, to its storage unit.
---@field type perigee.CType
---@field bit_offset integer? From the lowest bit of the storage unit.
---@field bit_size integer?

-- The encoding of a type's `info` word, from LuaJIT's lj_ctype.h.
local NUMBER, STRUCT, POINTER, ARRAY, ENUM, TYPEDEF, ATTRIBUTE, FIELD, BITFIELD = 0, 1, 2, 3, 5, 7, 8, 9, 10
local BOOL, FLOAT, CONST, UNSIGNED = 0x08000000, 0x04000000, 0x02000000, 0x00800000
local VARIABLE_LENGTH = 0x00100000
local COMPLEX, UNION, REFERENCE = FLOAT, UNSIGNED, UNSIGNED
local QUALIFIER_ATTRIBUTE, SUBTYPE_ATTRIBUTE = 1, 3

---@type fun(id: integer): { info: integer, size: integer?, sib: integer?, name: string? }
local typeinfo = rawget(ffi, "typeinfo")

--- busted replaces ffi.typeof with a cache keyed by the first argument alone, which confuses parameterised types and
--- keeps every cdata that it is shown alive. It wraps ffi.metatype too. The real function is one of the upvalues.
---@param candidate function
---@return function
local function unpatched(candidate)
  for i = 1, debug.getinfo(candidate, "u").nups do
    local name, value = debug.getupvalue(candidate, i)
    if name == "original" then return unpatched(value) end
  end
  return candidate
end

--- The library calls this, never ffi.typeof.
---@type fun(type: any, ...: any): ffi.ctype*
local typeof = unpatched(ffi.typeof)
ctypes.typeof = typeof

---@param word integer
---@param flag integer
---@return boolean
local function has(word, flag) return bit.band(word, flag) ~= 0 end

---@param word integer
---@param shift integer
---@param mask integer
---@return integer
local function bits(word, shift, mask) return bit.band(bit.rshift(word, shift), mask) end

---@param word integer
---@return "bool"|"float"|"unsigned"|"signed"
local function number_kind(word)
  return has(word, BOOL) and "bool" or has(word, FLOAT) and "float" or has(word, UNSIGNED) and "unsigned" or "signed"
end

--- What lies inside any C arrays, and their lengths.
---@param layout perigee.CType
---@return perigee.CType
---@return integer[]
function ctypes.innermost(layout)
  local shape = {}
  while layout.kind == "array" and layout.length do
    shape[#shape + 1] = layout.length
    layout = layout.element --[[@as perigee.CType]]
  end
  return layout, shape
end

---@param id integer? The first enumerator.
---@return table<string, integer>
local function list_enumerators(id)
  local enumerators = {}
  while id do
    local entry = typeinfo(id)
    enumerators[entry.name], id = entry.size or -1, entry.sib -- typeinfo takes a size of -1 for none.
  end
  return enumerators
end

---@type table<integer, perigee.CType>
local described = {}
local describe_id

---@param id integer? The first member.
---@return perigee.CField[]
local function list_fields(id)
  local fields = {}
  while id do
    local member = typeinfo(id)
    local word, offset = member.info, member.size or 0
    local tag = bits(word, 28, 15)
    if tag == FIELD and member.name then
      fields[#fields + 1] = { name = member.name, offset = offset, type = describe_id(bits(word, 0, 0xffff)) }
    elseif tag == BITFIELD and member.name then
      local kind, size = number_kind(word), bits(word, 16, 127)
      local declared = kind == "bool" and "bool" or ("%sint%d_t"):format(kind == "unsigned" and "u" or "", 8 * size)
      local unit = { id = tonumber(typeof(declared)), kind = kind, size = size, const = has(word, CONST) }
      fields[#fields + 1] = {
        name = member.name,
        offset = offset,
        type = unit,
        bit_offset = bits(word, 0, 127),
        bit_size = bits(word, 8, 127),
      }
    elseif tag == ATTRIBUTE and bits(word, 16, 255) == SUBTYPE_ATTRIBUTE then
      for _, inner in ipairs(list_fields(typeinfo(describe_id(bits(word, 0, 0xffff)).id).sib)) do
        inner.offset = inner.offset + offset
        fields[#fields + 1] = inner
      end
    end
    id = member.sib
  end
  return fields
end

---@param first integer
---@return perigee.CType
function describe_id(first)
  if described[first] then return described[first] end
  local id, const = first, false
  local entry = typeinfo(id)
  local tag = bits(entry.info, 28, 15)
  while tag == TYPEDEF or tag == ATTRIBUTE do
    if tag == ATTRIBUTE and bits(entry.info, 16, 255) == QUALIFIER_ATTRIBUTE then
      const = const or has(entry.size or 0, CONST)
    end
    id = bits(entry.info, 0, 0xffff)
    entry = typeinfo(id)
    tag = bits(entry.info, 28, 15)
  end
  local word = entry.info
  -- LuaJIT marks a struct as const if any of its members is, and so an array of it too.
  ---@type perigee.CType
  local result = { id = id, kind = "other", size = entry.size, const = const or tag ~= STRUCT and has(word, CONST) }
  -- The result is cached before its members are described, so that a struct may point to itself. An incomplete struct
  -- is not cached, as it may be completed later.
  if tag ~= STRUCT or entry.size then described[first] = result end
  if tag == NUMBER then
    result.kind = number_kind(word)
  elseif tag == ENUM then
    result.kind, result.enumerators = "enum", list_enumerators(entry.sib)
  elseif tag == STRUCT then
    result.kind = has(word, UNION) and "union" or "struct"
    result.fields = list_fields(entry.sib)
    if has(word, VARIABLE_LENGTH) then result.size = nil end
  elseif tag == POINTER then
    result.kind = has(word, REFERENCE) and "reference" or "pointer"
    result.element = describe_id(bits(word, 0, 0xffff))
  elseif tag == ARRAY then
    local element = describe_id(bits(word, 0, 0xffff))
    result.kind = has(word, COMPLEX) and "complex" or "array"
    result.element, result.const = element, const or element.const
      or result.const and not ctypes.innermost(element).fields
    result.length = entry.size and element.size and element.size > 0 and entry.size / element.size or nil
  end
  return result
end

--- The type of a cdata, or the type that a ctype stands for. The result is shared: do not change it.
---@param value ffi.cdata*|ffi.ctype*
---@return perigee.CType
function ctypes.describe(value)
  return describe_id(tonumber(typeof(value)) --[[@as integer]])
end

--- The same, but for a reference it gives the type that is referred to.
---@param value ffi.cdata*|ffi.ctype*
---@return perigee.CType
function ctypes.referent(value)
  local layout = ctypes.describe(value)
  return layout.kind == "reference" and layout.element or layout
end

--- A new struct type with the bytes of `layout` and none of its fields, for which `describe` gives that layout.
---@param layout perigee.CType
---@param const boolean
---@return ffi.ctype*
function ctypes.new_proxy(layout, const)
  -- The FFI quotes the tag when it refuses a conversion, so the tag says what to do. The number makes it unique.
  local name = ("struct perigee_element_%d_use_gpu_tostruct"):format(tonumber(typeof("struct {}")))
  ffi.cdef(name .. " { $ perigee_element; };", ctypes.of_id(layout.id))
  local proxy, same = typeof(name), {}
  for key, value in pairs(layout) do same[key] = value end
  same.const, same.is_proxy = const, true
  described[tonumber(proxy)] = same
  return proxy
end

--- The address of a Lua object. For a cdata it is that of its own bytes, even if it is a pointer or a ctype. Only the
--- `%p` format reveals it.
---@param value any
---@return ffi.cdata*
function ctypes.address(value) return ffi.cast("uint8_t *", tonumber(("%p"):format(value))) end
jit.off(ctypes.address)

--- The ctype with a number that `describe` gave. The FFI has no call for this, but a ctype object is only a box around
--- that number.
---@param id integer
---@return ffi.ctype*
function ctypes.of_id(id)
  local box = typeof("int32_t")
  ffi.cast("int32_t *", ctypes.address(box))[0] = id
  return typeof(box)
end
jit.off(ctypes.of_id) -- Compiled code would treat the box as a constant.

-- The collector's flags lie just before a cdata's bytes: GCcdata in LuaJIT's lj_obj.h, and LJ_GC_CDATA_FIN in lj_gc.h.
local FLAGS_OFFSET, FINALIZER_FLAG = ffi.abi("gc64") and -8 or -4, 0x10

--- Whether a cdata has a finalizer, from ffi.gc or from its metatype.
---@param value ffi.cdata*
---@return boolean
function ctypes.has_finalizer(value) return (has(ctypes.address(value)[FLAGS_OFFSET], FINALIZER_FLAG)) end
jit.off(ctypes.has_finalizer)

--- The table that ffi.metatype was given for a type. The FFI keeps those in the environment of that function.
---@param layout perigee.CType
---@return table?
function ctypes.metatype(layout) return rawget(debug.getfenv(unpatched(ffi.metatype)), -layout.id) end

--- What messages call the types that have no tag, by their numbers.
---@type table<integer, string>
local names = {}

--- How far to search for a type's typedef, which is numbered after its members and any types that those declare.
local TYPEDEF_REACH = 512
local MAX_FIELDS_NAMED = 4

---@param keyword string
---@param id integer
---@return string
local function name_untagged(keyword, id)
  for later = id + 1, id + TYPEDEF_REACH do
    local entry = typeinfo(later)
    if not entry then break end
    if bits(entry.info, 28, 15) == TYPEDEF and bits(entry.info, 0, 0xffff) == id and entry.name then
      return keyword .. " " .. entry.name
    end
  end
  local fields, listed = describe_id(id).fields or {}, {}
  for i = 1, math.min(#fields, MAX_FIELDS_NAMED) do listed[i] = fields[i].name end
  if #fields == 0 or #fields > MAX_FIELDS_NAMED then listed[#listed + 1] = "..." end
  return ("%s { %s }"):format(keyword, table.concat(listed, ", "))
end

--- Gives a struct or union that was declared with no tag a name for messages. The first name stays.
---@param ctype ffi.ctype*
---@param name string
function ctypes.set_name(ctype, name)
  local layout = ctypes.describe(ctype)
  if layout.fields then names[layout.id] = names[layout.id] or layout.kind .. " " .. name end
end

--- A type as messages name it: `float *`, `struct Particle`, `struct { x, y } [3]`. LuaJIT's own text has an internal
--- number for a type with no tag.
---@param layout perigee.CType
---@return string
function ctypes.name(layout)
  local named_id = layout.kind == "reference" and layout.element.is_proxy and layout.element.id or layout.id
  local text = tostring(ctypes.of_id(named_id)):sub(7, -2)
  return (text:gsub("(%a+) (%d+)", function(keyword, digits)
    local id = tonumber(digits) --[[@as integer]]
    return names[id] or name_untagged(keyword, id)
  end))
end

--- Whether the value is a ctype rather than an instance of one.
---@param value any
---@return boolean
function ctypes.is_ctype(value)
  if type(value) ~= "cdata" then return false end
  local kind = ctypes.describe(value).kind
  local may_be_nan = kind == "float" or kind == "complex" -- tonumber would take its payload for a Lua object.
  return (may_be_nan or tonumber(value) == tonumber(typeof(value))) and tostring(value):sub(1, 6) == "ctype<"
end

---@type table<string, ffi.ctype*>
local derived = {}

--- ffi.typeof(template, ...), with one ctype for each `$`. The result is cached, because LuaJIT never frees a type.
---@param template string
---@param ... ffi.ctype*
---@return ffi.ctype*
function ctypes.derive(template, ...)
  local key = template
  for i = 1, select("#", ...) do
    key = key .. " " .. tonumber((select(i, ...)))
  end
  derived[key] = derived[key] or typeof(template, ...)
  return derived[key]
end

-- This module relies on LuaJIT's internals, so it checks them once, when it loads.
do
  local sample = typeinfo and ctypes.describe(typeof("struct { char a; const double b[2]; unsigned c : 3, d : 5; }"))
  local b, d = sample and sample.fields[2], sample and sample.fields[4]
  local array_ok = b and b.name == "b" and b.offset == 8 and b.type.length == 2 and b.type.element.kind == "float"
  local bits_ok = d and d.offset == 24 and d.bit_offset == 3 and d.bit_size == 5
  local flag_ok = sample and ctypes.has_finalizer(ffi.gc(ffi.new("void *"), type))
    and not ctypes.has_finalizer(ffi.new("void *"))
  if not (array_ok and bits_ok and flag_ok and tonumber(ctypes.of_id(sample.id)) == sample.id) then
    error("perigee: ffi.typeinfo in " .. jit.version .. " does not describe structs as expected; use LuaJIT 2.1", 0)
  end
end

return ctypes
