-- The types in a kernel's signature, which the C core has read from DWARF.

local ffi = require("ffi")

local types = {}

---@alias perigee.KernelKind
---| "void"|"bool"|"integer"|"float"|"float16"|"bfloat16"|"enum"|"pointer"|"array"|"struct"|"union"|"unsupported"

---@class perigee.KernelType
---@field kind perigee.KernelKind
---@field size integer
---@field name string?
---@field alignment integer? As the compiler gave it; `types.alignment` always has one.
---@field signed boolean?
---@field element perigee.KernelType What a pointer, array or view holds.
---@field const boolean? Whether the elements of a pointer or view are const.
---@field length integer Of an array.
---@field fields perigee.KernelField[] Of a struct or union.
---@field enumerators table<string, number|ffi.cdata*>
---@field rank integer? Only a perigee::view has one.
---@field rng boolean? Whether it is perigee::rng.
---@field texture boolean? Whether it is cudaTextureObject_t, which is an integer.
---@field bit_offset integer Of a bit-field, within its first byte.
---@field bit_size integer?
---@field key string? Kept by `types.key`.
---@field writer perigee.Writer? Kept by `marshal.writer_for`.

---@class perigee.KernelField
---@field name string? An anonymous struct or union has none, and so may a parameter.
---@field offset integer
---@field type perigee.KernelType

local LARGEST_EXACT = 2 ^ 53

---@param enum perigee.KernelType
---@param bits ffi.cdata*
---@return number|ffi.cdata*
local function enumerator_value(enum, bits)
  local spare = 2ULL ^ (64 - 8 * enum.size)
  local value = enum.signed and ffi.cast("int64_t", bits * spare) / ffi.cast("int64_t", spare) or bits
  local number = tonumber(value) --[[@as number]]
  return math.abs(number) < LARGEST_EXACT and number or value
end

---@param unit perigee.KernelType
---@param member table
---@return perigee.KernelType
local function bit_field(unit, member)
  local copy = { bit_offset = member.bit_offset % 8, bit_size = member.bit_size }
  for key, value in pairs(unit) do copy[key] = value end
  return copy
end

---@param record perigee.KernelType
---@param resolve fun(given: integer|table): perigee.KernelType
local function read_fields(record, resolve)
  local fields = {}
  for _, member in ipairs(record) do
    local value_type = resolve(member.type)
    if member.bit_size then value_type = bit_field(value_type, member) end
    if value_type.size > 0 or value_type.kind ~= "array" then
      fields[#fields + 1] = { name = member.name, offset = math.floor(member.bit_offset / 8), type = value_type }
    end
  end
  record.fields = fields
  local data, shape = fields[1], fields[2]
  record.rng = data and data.name == "perigee_draw" or nil
  local rank = shape and shape.name == "perigee_shape" and shape.type.length or 0
  if data and data.name == "perigee_data" and #fields == (rank > 0 and 3 or 1) then
    record.rank, record.element, record.const = rank, data.type.element, data.type.const
  end
end

--- Parses the text from perix_module_signature into its list of members, all at offset 0.
---@param text string
---@return perigee.KernelField[]
function types.parse(text)
  local members = setfenv(assert(loadstring("return " .. text, "=perigee:signature")), {})()
  local function resolve(given)
    if type(given) == "number" then return members.types[given] end
    given.element = given.element and resolve(given.element)
    given.texture = given.name == "cudaTextureObject_t" or nil
    return given
  end
  for _, named in ipairs(members.types) do
    if named.kind == "enum" then
      named.enumerators = {}
      for _, member in ipairs(named) do named.enumerators[member.name] = enumerator_value(named, member.value) end
    end
  end
  for _, named in ipairs(members.types) do
    if named.kind ~= "enum" then read_fields(named, resolve) end
  end
  local list = {}
  for i, member in ipairs(members) do list[i] = { name = member.name, offset = 0, type = resolve(member.type) } end
  return list
end

local INTEGER_NAMES = { [1] = "char", [2] = "short", [4] = "int", [8] = "long long" }

--- The type as C++ would write it, without namespaces and typedefs.
---@param type perigee.KernelType
---@return string
function types.spell(type)
  local inner, bounds = type.kind == "pointer" and type.element or type, ""
  while inner.kind == "array" do inner, bounds = inner.element, ("%s[%d]"):format(bounds, inner.length) end
  local qualifier = type.const and "const " or ""
  if type.rng then return "perigee::rng" end
  if type.rank then return ("perigee::view<%s%s, %d>"):format(qualifier, types.spell(type.element), type.rank) end
  if type.kind == "pointer" then return qualifier .. types.spell(inner) .. (bounds == "" and "*" or "(*)" .. bounds) end
  if type.kind == "array" then return types.spell(inner) .. bounds end
  if type.kind == "integer" and type.name ~= "char" and not type.texture then
    return (not type.signed and "unsigned " or type.size == 1 and "signed " or "") .. INTEGER_NAMES[type.size]
  end
  return type.name or (type.kind == "void" and "void" or "the unnamed " .. type.kind)
end

---@param type perigee.KernelType
---@return integer
function types.alignment(type)
  if type.alignment then return type.alignment end
  if type.kind == "array" then return types.alignment(type.element) end
  if type.kind == "void" or type.kind == "unsupported" then return 1 end
  if type.kind ~= "struct" and type.kind ~= "union" then return type.size end
  local largest = 1
  for _, field in ipairs(type.fields) do
    local wanted = types.alignment(field.type)
    if type.size % wanted == 0 then largest = math.max(largest, wanted) end
  end
  return largest
end

local VECTOR_STEMS = { __half = true, __nv_bfloat16 = true, float = true, double = true, dim = true }
for _, stem in ipairs({ "char", "short", "int", "long", "longlong" }) do
  VECTOR_STEMS[stem], VECTOR_STEMS["u" .. stem] = true, true
end

--- The element and length of an array, or of one of CUDA's vector types, such as float3.
---@param type perigee.KernelType
---@return perigee.KernelType? element
---@return integer length
function types.sequence(type)
  if type.kind == "array" then return type.element, type.length end
  local stem, length = (type.kind == "struct" and type.name or ""):gsub("_%d%da$", ""):match("^(.*)([1-4])$")
  if not VECTOR_STEMS[stem] or #type.fields ~= tonumber(length) then return nil, 0 end
  return type.fields[1].type, #type.fields
end

--- The same for a struct that is nothing but several numbers of one type, which `a:field` views as an array of them.
---@param type perigee.KernelType
---@return perigee.KernelType? element
---@return integer length
function types.like_numbers(type)
  local first = type.kind == "struct" and type.fields[2] and type.fields[1].type
  if not first or first.kind ~= "float" and first.kind ~= "integer" then return nil, 0 end
  for _, field in ipairs(type.fields) do
    if field.type.bit_size or types.key(field.type) ~= types.key(first) then return nil, 0 end
  end
  return #type.fields * first.size == type.size and first or nil, #type.fields
end

--- The fields that have names, with those of anonymous members lifted in.
---@param type perigee.KernelType
---@return perigee.KernelField[]
function types.named_fields(type)
  local list = {}
  for _, field in ipairs(type.fields) do
    if field.name then
      list[#list + 1] = field
    else
      for _, inner in ipairs(types.named_fields(field.type)) do
        list[#list + 1] = { name = inner.name, offset = field.offset + inner.offset, type = inner.type }
      end
    end
  end
  return list
end

--- How many pointers and textures a value of the type can hold.
---@param type perigee.KernelType
---@return integer
function types.pointer_count(type)
  if type.kind == "array" then return type.length * types.pointer_count(type.element) end
  local count = (type.kind == "pointer" or type.texture) and 1 or 0
  for _, field in ipairs(type.fields or {}) do count = count + types.pointer_count(field.type) end
  return count
end

--- Whether a value of the type holds a perigee::rng, or a texture.
---@param type perigee.KernelType
---@param what "rng"|"texture"
---@return boolean
function types.holds(type, what)
  if type.kind == "array" then return types.holds(type.element, what) end
  for _, field in ipairs(type.fields or {}) do
    if types.holds(field.type, what) then return true end
  end
  return type[what] == true
end

---@param type perigee.KernelType
---@param tokens (string|integer)[]
---@param seen table<perigee.KernelType, integer>
---@return (string|integer)[] tokens
local function add_key_tokens(type, tokens, seen)
  if seen[type] then
    tokens[#tokens + 1] = seen[type]
    return tokens
  end
  if type.fields then seen[type] = #tokens end
  local bits = type.bit_size and type.bit_offset .. ":" .. type.bit_size or ""
  local flags = (type.signed and "s" or "") .. (type.const and "c" or "") .. (type.texture and "t" or "")
  tokens[#tokens + 1] = ("(%s %d %d %s%s"):format(type.kind, type.size, types.alignment(type), flags, bits)
  if type.element then add_key_tokens(type.element, tokens, seen) end
  for _, field in ipairs(type.fields or {}) do
    tokens[#tokens + 1] = (field.name or "") .. "@" .. field.offset
    add_key_tokens(field.type, tokens, seen)
  end
  tokens[#tokens + 1] = ")"
  return tokens
end

--- A string that two types share if a value packed for one is right for the other.
---@param type perigee.KernelType
---@return string
function types.key(type)
  if not type.key then type.key = table.concat(add_key_tokens(type, {}, {}), " ") end
  return type.key
end

return types
