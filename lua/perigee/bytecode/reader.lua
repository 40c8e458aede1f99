-- Reads a Lua function's bytecode. It parses what string.dump gives, since the JIT patches the code of a function that
-- has run hot, and since jit.util does not say which slots a nested function captures.

local bit = require("bit")
local ffi = require("ffi")
local ctypes = require("perigee.ctypes")
local opcodes = require("perigee.bytecode.opcodes")

local reader = {}

jit.off(true, true)

--- `d` is the 16 bits that `b` and `c` share. In a jump, `target` is the number of the instruction that it goes to.
---@class perigee.Instruction
---@field name string
---@field a integer
---@field b integer
---@field c integer
---@field d integer
---@field target integer
---@field line integer? Nil in stripped code.

---@class perigee.Prototype
---@field code perigee.Instruction[]
---@field parameters integer
---@field slots integer
---@field is_vararg boolean
---@field upvalues { is_slot: boolean, index: integer }[] The enclosing function's slots or upvalues, from 0.
---@field objects table<integer, any> Strings, cdata, templates of tables, and prototypes, by their operand.
---@field numbers table<integer, number>
---@field chunk string What messages call its file.

local HEADER, STRIPPED, TWO_SLOT_FRAMES, VARARG, JUMP_BIAS = "\27LJ\2", 2, 8, 2, 0x8000
local Words = ctypes.typeof("union { uint32_t words[4]; double number; int64_t i; uint64_t u; complex double z; }")

---@class perigee.ByteStream
---@field text string
---@field at integer
local Stream = {}
Stream.__index = Stream

--- A little-endian integer.
---@param bytes integer
---@return integer
function Stream:fixed(bytes)
  local value = 0
  for i = bytes - 1, 0, -1 do value = value * 256 + self.text:byte(self.at + i) end
  self.at = self.at + bytes
  return value
end

--- An unsigned LEB128 integer.
---@return integer
function Stream:varying()
  local value, scale = 0, 1
  repeat
    local byte = self:fixed(1)
    value, scale = value + byte % 128 * scale, scale * 128
  until byte < 128
  return value
end

---@param length integer
---@return string
function Stream:string(length)
  self.at = self.at + length
  return self.text:sub(self.at - length, self.at - 1)
end

---@param count integer
---@param first integer? The first word, if it has been read.
---@return any
function Stream:words(count, first)
  ---@type any
  local cell = Words()
  for i = 0, count - 1 do cell.words[i] = i == 0 and first or self:varying() end
  return cell
end

---@return any
function Stream:table_entry()
  local tag = self:varying()
  if tag >= 5 then return self:string(tag - 5) end
  if tag == 4 then return self:words(2).number end
  if tag == 3 then return bit.tobit(self:varying()) end
  if tag > 0 then return tag == 2 end
end

---@param children perigee.Prototype[] Those that have been read and not yet claimed.
---@return any
function Stream:object(children)
  local tag = self:varying()
  if tag >= 5 then return self:string(tag - 5) end
  if tag == 0 then return table.remove(children) end
  if tag == 4 then return ffi.new("complex double", self:words(4).z) end
  if tag > 1 then return self:words(2)[tag == 2 and "i" or "u"] end
  local template, listed, keyed = {}, self:varying(), self:varying()
  for i = 0, listed - 1 do template[i] = self:table_entry() end
  for _ = 1, keyed do
    local key = self:table_entry()
    template[key] = self:table_entry()
  end
  return template
end

---@return number
function Stream:number()
  local tagged = self:varying()
  local low = math.floor(tagged / 2)
  return tagged % 2 == 0 and bit.tobit(low) or self:words(2, low).number
end

---@param pc integer
---@return perigee.Instruction
function Stream:instruction(pc)
  local op, a, c, b = self:fixed(1), self:fixed(1), self:fixed(1), self:fixed(1)
  local d = b * 256 + c
  return { name = opcodes.names[op] or tostring(op), a = a, b = b, c = c, d = d, target = pc + 1 + d - JUMP_BIAS }
end

---@param children perigee.Prototype[]
---@param stripped boolean
---@param chunk string
---@return perigee.Prototype
function Stream:prototype(children, stripped, chunk)
  local flags, parameters, slots, upvalues = self:fixed(1), self:fixed(1), self:fixed(1), self:fixed(1)
  local objects, numbers, instructions = self:varying(), self:varying(), self:varying()
  local has_lines = not stripped and self:varying() > 0
  local first_line, lines = has_lines and self:varying() or 0, has_lines and self:varying() or 0
  local is_vararg = bit.band(flags, VARARG) ~= 0
  ---@type perigee.Prototype
  local made = {
    code = {}, parameters = parameters, slots = slots, is_vararg = is_vararg, upvalues = {}, objects = {}, numbers = {},
    chunk = chunk,
  }
  for pc = 1, instructions do made.code[pc] = self:instruction(pc) end
  for i = 1, upvalues do
    local described = self:fixed(2)
    made.upvalues[i] = { is_slot = described >= 0x8000, index = described % 256 }
  end
  for i = objects - 1, 0, -1 do made.objects[i] = self:object(children) end
  for i = 0, numbers - 1 do made.numbers[i] = self:number() end
  local line_bytes = lines < 2 ^ 8 and 1 or lines < 2 ^ 16 and 2 or 4
  for pc = 1, has_lines and instructions or 0 do made.code[pc].line = first_line + self:fixed(line_bytes) end
  return made
end

--- The functions come innermost first, and each claims its children from a stack.
---@param fn function
---@return perigee.Prototype
local function parse(fn)
  local stream = setmetatable({ text = string.dump(fn), at = 1 }, Stream)
  assert(stream:string(#HEADER) == HEADER and ffi.abi("le"))
  local flags, children, chunk = stream:varying(), {}, debug.getinfo(fn, "S").short_src
  local stripped = bit.band(flags, STRIPPED) ~= 0
  reader.frame_slots = bit.band(flags, TWO_SLOT_FRAMES) ~= 0 and 2 or 1
  if not stripped then stream:string(stream:varying()) end
  while true do
    local length = stream:varying()
    if length == 0 then return children[1] end
    local finish = stream.at + length
    local made = stream:prototype(children, stripped, chunk)
    children[#children + 1], stream.at = made, finish
  end
end

--- How far a call's first argument lies after the slot of its function.
reader.frame_slots = 1

---@return boolean
local function passes_self_test()
  local probe, names = parse(assert(load(opcodes.PROBE))), {}
  for pc, instruction in ipairs(probe.code) do names[pc] = instruction.name end
  return table.concat(names, " ") == opcodes.PROBE_NAMES and probe.numbers[0] == 0.5 and probe.objects[0] == "x"
end

local tested, passed = pcall(passes_self_test)
--- Whether this LuaJIT's bytecode is the one that is described here. If not, `read` must not be called.
reader.is_understood = tested and passed

---@type table<function, perigee.Prototype>
local known = setmetatable({}, { __mode = "k" })

---@type table<string, perigee.Prototype>
local by_text = setmetatable({}, { __mode = "v" })

--- Closures of the same code give the same prototype.
---@param fn function One that is written in Lua.
---@return perigee.Prototype
function reader.read(fn)
  if known[fn] then return known[fn] end
  local text = string.dump(fn)
  local prototype = by_text[text] or parse(fn)
  known[fn], by_text[text] = prototype, prototype
  return prototype
end

return reader
