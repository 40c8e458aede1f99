-- Makes a kernel's source of translated code. All that it takes from the host lies in one struct, whose layout is
-- decided here.

local C = require("perigee.clib")
local emit = require("perigee.translate.emit")

local kernel = {}

jit.off(true, true)

--- A member of the kernel's struct.
---@class perigee.KernelArgument
---@field offset integer
---@field type string In CUDA, or "view" or "draw". Only a texture is a "u64".
---@field name string? As the user knows it.
---@field register integer?
---@field value number? In place of a register.
---@field array perigee.ArraySource?

---@class perigee.KernelSource: perigee.Interface
---@field text string
---@field arguments perigee.KernelArgument[]
---@field size integer Of the struct.
---@field written table<perigee.ArraySource, true>
---@field reports boolean
---@field package members string[]
---@field package names table<any, string>
---@field package rank integer
---@field package is_flat boolean
---@field package index_type string
local Source = {}
Source.__index = Source

local SIZES = { bool = 1, i32 = 4, f32 = 4, i64 = 8, f64 = 8, u64 = 8 }
local SINK_BYTES, DRAW_BYTES = 24, 16

--- Adds a member, unless one has been added for this key.
---@package
---@param key any
---@param declaration string With a place for its name.
---@param size integer Of each part.
---@param parts table[] Each becomes an argument.
---@return string
function Source:member(key, declaration, size, parts)
  if self.names[key] then return self.names[key] end
  local alignment = math.min(size, 8)
  local name = ("a%d_%s"):format(#self.members + 1,
    ((parts[1].name or ""):gsub("[^%w]+", "_"):gsub("^_", ""):sub(1, 40)))
  self.size = math.ceil(self.size / alignment) * alignment
  for _, part in ipairs(parts) do
    part.offset, self.size, self.arguments[#self.arguments + 1] = self.size, self.size + size, part
  end
  self.members[#self.members + 1], self.names[key] = "  " .. declaration:format(name) .. ";\n", "p." .. name
  return self.names[key]
end

---@param nodes perigee.Node[]
---@param type string
---@return string
function Source:list(nodes, type)
  local parts, key = {}, type
  for n, node in ipairs(nodes) do
    parts[n] = { type = type, name = node.name, register = not node.value and node.register or nil, value = node.value }
    key = ("%s %s"):format(key, node.value and ("%.17g"):format(node.value) or "r" .. node.register)
  end
  return self:member(key, ("%s %%s[%d]"):format(type, #nodes), SIZES[type], parts)
end

--- A coordinate of the thread, or a size of the launch, counted from 0.
---@package
---@param name string
---@param axis integer
---@return string
function Source:coordinate(name, axis)
  local whole = (name == "in_block" or name == "block_size") and "block" or "grid"
  local is_size, letter = name:find("size"), ("zyx"):sub(axis + 3 - self.rank, axis + 3 - self.rank)
  local variable = is_size and whole .. "Dim" or whole == "block" and "threadIdx" or "blockIdx"
  if not self.is_flat then return variable .. "." .. letter end
  if is_size then return ("p.launch.%s[%d]"):format(whole, axis - 1) end
  return ("lua::unravel(%s.x, p.launch.%s, %d)"):format(variable, whole, axis - 1)
end

---@param node perigee.Node
---@param type string
---@return string
---@return string?
function Source:leaf(node, type)
  local array = node.array
  if node.op == "shared" then return ("reinterpret_cast<char *>(%s)"):format(self.names[array]) end
  if node.op == "view" then
    local declaration = ("lua::View<%d, %s> %%s"):format(#array.extents, array.is_wide and "i64" or "i32")
    local part = { type = "view", name = array.name, register = array.register, array = array }
    return self:member(array, declaration, 8 + 16 * #array.extents, { part }) .. "." .. node.member
  elseif node.op == "parameter" or node.op == "texture" then
    local part = { type = type, name = node.name, register = node.register }
    return self:member(type .. node.register, type .. " %s", SIZES[type], { part })
  end
  if node.name == "lane" then return "(lua::lane() + 1)" end
  if node.name == "index" then return "index" .. node.axis end
  return ("(%s(%s)%s)"):format(type, self:coordinate(node.name, node.axis), node.name:find("size") and "" or " + 1")
end

--- The statements before the translated ones. The threads that fill the last blocks help to clear, and then leave.
---@package
---@param translated perigee.Translated
---@param clears boolean
---@param draws boolean
---@return string
function Source:prologue(translated, clears, draws)
  local lines, outside, number = {}, {}, "0"
  local function line(format, ...) lines[#lines + 1] = "  " .. format:format(...) .. "\n" end
  for _, array in ipairs(translated.shared) do
    line("__shared__ __align__(16) u32 %s[%d];", self.names[array], math.ceil(array.bytes / 4))
    if clears then line("lua::clear(%s);", self.names[array]) end
  end
  if clears and translated.shared[1] then line("__syncthreads();") end
  local type = self.index_type
  for axis = 1, self.rank do
    line("const %s index%d = %s(%s) * %s(%s) + %s(%s) + 1;", type, axis, type, self:coordinate("block", axis), type,
      self:coordinate("block_size", axis), type, self:coordinate("in_block", axis))
    outside[axis] = ("index%d > %s(p.launch.extent[%d])"):format(axis, type, axis - 1)
    number = ("(%s) * p.launch.extent[%d] + index%d - 1"):format(number, axis - 1, axis)
  end
  line("if (%s) return;", table.concat(outside, " || "))
  if draws then
    line("lua::Random random(%s, %s);", self:member("draw", "random_draw %s", DRAW_BYTES, { { type = "draw" } }),
      number)
  end
  return table.concat(lines)
end

local TEMPLATE = [[
#include "perigee/detail/lua/threads.cuh"
%susing namespace perigee::detail;

struct Arguments {
  lua::Launch<%d> launch;
%s};
static_assert(sizeof(Arguments) == %d);

extern "C" __global__ void lua_kernel(const Arguments p) {
%s%s}
]]

---@param translated perigee.Translated
---@param variant integer Of the threads.
---@param clears boolean Whether shared arrays start as zeros.
---@return perigee.KernelSource
function kernel.write(translated, variant, clears)
  local rank, draws = variant % C.PERIX_WIDE, false
  local self = setmetatable({
    arguments = {}, members = {}, names = {}, written = {}, size = SINK_BYTES + 3 * 8 * rank, rank = rank,
    is_flat = variant >= C.PERIX_FLAT, index_type = variant % C.PERIX_FLAT >= C.PERIX_WIDE and "i64" or "i32",
    sink = "p.launch.sink", failed = "return;",
  }, Source)
  for n, array in ipairs(translated.shared) do self.names[array] = "shared" .. n end
  for _, node in ipairs(translated.nodes) do
    if node.op == "store" or node.op == "atomic" then self.written[node.at.array] = true end
    draws = draws or node.op == "random"
  end
  local prologue = self:prologue(translated, clears, draws)
  local body, reports = emit.body(translated.blocks, translated.float, self)
  self.size, self.reports = math.ceil(self.size / 8) * 8, reports
  local include = draws and '#include "perigee/detail/lua/random.cuh"\n' or ""
  self.text = TEMPLATE:format(include, rank, table.concat(self.members), self.size, prologue, body)
  return self
end

return kernel
