local ffi = require("ffi")
local files = require("spec.io.support")
local gpu = require("perigee")
local support = require("spec.support")

local SEED, TYPES, COUNT = tonumber(os.getenv("SEED")) or 1, 24, 5

-- C's name, NumPy's code, and the size.
local SCALARS = {
  { "bool", "b1", 1 }, { "char", "i1", 1 }, { "unsigned char", "u1", 1 }, { "short", "i2", 2 },
  { "unsigned short", "u2", 2 }, { "int", "i4", 4 }, { "unsigned", "u4", 4 }, { "long long", "i8", 8 },
  { "unsigned long long", "u8", 8 }, { "float", "f4", 4 }, { "double", "f8", 8 }, { "enum RandomColour", "i4", 4 },
  { "random_c8", "c8", 8 }, { "random_c16", "c16", 16 },
}
local ENUM = "enum RandomColour { RANDOM_RED = -1, RANDOM_GREEN, RANDOM_BLUE };"
local ON_HOST = "typedef complex float random_c8; typedef complex double random_c16;"
local ON_DEVICE = "struct random_c8 { float re, im; }; struct random_c16 { double re, im; };"

-- The Park-Miller generator, which gives the same types under every LuaJIT.
local state = SEED
local function random(count)
  state = state * 48271 % 2147483647
  return state % count + 1
end

local declarations = {}

local function random_struct(depth)
  local members, parts = {}, {}
  for i = 1, random(5) do
    local member = { name = "m" .. i, count = 1, shape = {} }
    if depth < 3 and random(4) == 1 then member.struct = random_struct(depth + 1) end
    member.scalar = not member.struct and SCALARS[random(#SCALARS)]
    for d = 1, math.max(0, random(member.struct and 4 or 6) - (member.struct and 2 or 3)) do
      member.shape[d] = random(3)
      member.count = member.count * member.shape[d]
    end
    members[i], parts[i] = member, ("%s %s%s%s;"):format(member.struct and member.struct.name or member.scalar[1],
      member.name, #member.shape > 0 and "[" .. table.concat(member.shape, "][") .. "]" or "",
      random(10) == 1 and " __attribute__((aligned(16)))" or "")
  end
  local name = "struct Random" .. #declarations
  local attribute = ({ "__attribute__((packed))", "__attribute__((aligned(64)))" })[random(5)] or ""
  declarations[#declarations + 1] = ("%s { %s } %s;"):format(name, table.concat(parts, " "), attribute)
  return { name = name, members = members }
end

-- Calls `visit` with each scalar's path, its member and its offset, in the order of memory.
local function each_scalar(struct, offset, path, visit)
  for _, member in ipairs(struct.members) do
    local size = member.struct and ffi.sizeof(member.struct.name) or member.scalar[3]
    for i = 0, member.count - 1 do
      local at = offset + ffi.offsetof(struct.name, member.name) + i * size
      if member.struct then
        each_scalar(member.struct, at, path .. member.name .. ".", visit)
      else
        visit(path .. member.name, member, at)
      end
    end
  end
end

-- Statements that copy each scalar by its name, so that the compiler's offsets are used.
local function copying(struct, path, level)
  local lines = {}
  for _, member in ipairs(struct.members) do
    local loops, here = "", path .. "." .. member.name
    for d, extent in ipairs(member.shape) do
      loops = loops .. ("for (int @ = 0; @ < %d; @++) "):format(extent):gsub("@", "i" .. level .. d)
      here = ("%s[i%d%d]"):format(here, level, d)
    end
    local body = member.struct and copying(member.struct, here, level + 1) or ("to%s = from%s;"):format(here, here)
    lines[#lines + 1] = ("%s{ %s }"):format(loops, body)
  end
  return table.concat(lines, "\n")
end

-- The bytes of random structs with zeros as padding and with junk, and the lines that rewrite.py must print.
local function random_values(key, struct, lines)
  local size, hex, codes = ffi.sizeof(struct.name), {}, {}
  local clean, dirty = ffi.new("uint8_t[?]", COUNT * size), ffi.new("uint8_t[?]", COUNT * size)
  ffi.fill(dirty, COUNT * size, 0xcd)
  for i = 0, COUNT - 1 do
    each_scalar(struct, i * size, "", function(path, member, at)
      local code, rank = member.scalar[2], #member.shape
      codes[path], hex[path] = code == "i1" and rank > 0 and "S" .. member.shape[rank] or code, hex[path] or {}
      for byte = at, at + member.scalar[3] - 1 do
        clean[byte] = random(code == "b1" and 2 or 256) - 1
        dirty[byte] = clean[byte]
        table.insert(hex[path], ("%02x"):format(clean[byte]))
      end
    end)
  end
  for path, code in pairs(codes) do lines[table.concat({ key, path, code, table.concat(hex[path]) }, " ")] = true end
  return ffi.string(clean, COUNT * size), ffi.string(dirty, COUNT * size)
end

describe("random struct types", function()
  local at = files.scratch()

  it("come back unchanged through .npy, .npz, NumPy and a kernel", function()
    local structs, kernels = {}, {}
    for i = 1, TYPES do
      structs["t" .. i] = random_struct(1)
      kernels[i] = ("__global__ void t%d(@* to, const @* from) { int i = threadIdx.x; %s }")
        :format(i, copying(structs["t" .. i], "[i]", 1)):gsub("@", structs["t" .. i].name)
    end
    local source = ENUM .. table.concat(declarations, "\n")
    ffi.cdef(ON_HOST .. source)
    local module = gpu.module(ON_DEVICE .. source .. table.concat(kernels, "\n"))

    local dtypes, arrays, clean, expected, printed = {}, {}, {}, {}, {}
    for i = 1, TYPES do
      local key = "t" .. i
      local bytes, dirty = random_values(key, structs[key], expected)
      clean[key], dtypes[key] = bytes, ffi.typeof(structs[key].name)
      arrays[key] = files.from_bytes(dirty, dtypes[key], { COUNT })
      gpu.save(at(key .. ".npy"), arrays[key])
      assert.is_true(clean[key] == support.read(at(key .. ".npy")):sub(-#dirty), key)
    end
    gpu.save(at("ours.npz"), arrays)
    for line in files.python("rewrite.py", at("")):gmatch("[^\n]+") do printed[line] = true end
    assert.same(expected, printed)

    local function check_saved_again(key, array)
      gpu.save(at("again.npy"), array)
      assert.is_true(support.read(at(key .. ".npy")) == support.read(at("again.npy")), key)
    end
    local same, changed = gpu.load(at("same.npz")), gpu.load(at("changed.npz"), { dtype = dtypes })
    for key, ctype in pairs(dtypes) do
      local single = gpu.load(at(key .. "-numpy.npy"))
      assert.is_true(single.dtype == same[key].dtype, key)
      check_saved_again(key, same[key])
      check_saved_again(key, gpu.load(at(key .. "-numpy.npy"), { dtype = ctype }))
      local copy = files.from_bytes(("\0"):rep(#clean[key]), ctype, { COUNT })
      module:kernel(key):launch({ grid = 1, block = COUNT }, copy, changed[key])
      assert.is_true(clean[key] == files.bytes_of(copy), key)
      check_saved_again(key, copy)
    end
  end)
end)
