-- Runs the differential test's programs, which come on stdin, and writes what they return to stdout.
-- A request is a line of sizes, then the program and the bytes of each input. session.py reads the replies.

local ffi = require("ffi")
local gpu = require("perigee")

local Array = ffi.typeof(gpu.zeros(0))
local Bytes, Complex64, Complex128 = ffi.typeof("uint8_t[?]"), ffi.typeof("complex float"), ffi.typeof("complex double")

---@type string[]
local inputs = {}

--- Input number `i` as a row-major array.
---@param i integer
---@param dtype string
---@param shape integer[]
---@param memory string A memory kind, or "wrapped".
---@return perigee.Array
local function input(i, dtype, shape, memory)
  if memory ~= "wrapped" then return gpu.empty(shape, { dtype = dtype, memory = memory }):copy_from(inputs[i]) end
  local buffer = Bytes(#inputs[i])
  ffi.copy(buffer, inputs[i], #inputs[i])
  return gpu.wrap(buffer, { dtype = dtype, shape = shape })
end

--- A Lua number always has an exponent, and a boxed integer never does.
---@param value any
---@return string
local function json(value)
  if type(value) == "number" then
    return value ~= value and "NaN" or (("%.17e"):format(value):gsub("inf", "Infinity"))
  elseif type(value) == "table" then
    local parts = {}
    for i, part in ipairs(value) do parts[i] = json(part) end
    return "[" .. table.concat(parts, ",") .. "]"
  elseif type(value) == "string" then
    return '"' .. value .. '"'
  elseif ffi.istype(Complex64, value) or ffi.istype(Complex128, value) then
    return ('{"real":%s,"imag":%s}'):format(json(value.re), json(value.im))
  end
  return type(value) == "nil" and "null" or (tostring(value):gsub("U?LL$", ""))
end

---@param array any
---@return string
local function encode_array(array)
  local bits = tonumber(array.dtype:match("%d+")) or 8
  local size = array:numel() * bits / 8
  local bytes = ffi.string(array:copy_to(Bytes(size)), size)
  return ("array %s %s\n%s"):format(array.dtype, table.concat(array.shape, " "), bytes)
end

---@param ... any
---@return string
local function encode(...)
  local parts = {}
  for i = 1, select("#", ...) do
    local value = select(i, ...)
    parts[i] = ffi.istype(Array, value) and encode_array(value) or "value " .. json(value) .. "\n"
  end
  return table.concat(parts)
end

local environment = setmetatable({ gpu = gpu, ffi = ffi, input = input }, { __index = _G })

--- Gives the program's results, and then the arrays that its inputs are views of.
---@param source string
---@return string
local function run(source)
  local bases = {}
  function environment.input(i, ...)
    bases[i] = input(i, ...)
    return bases[i]
  end
  local results = encode(assert(load(source, "=case", "t", environment))())
  gpu.sync()
  return results .. encode(unpack(bases))
end

for line in io.lines() do
  local parts = {}
  for size in line:gmatch("%d+") do parts[#parts + 1] = size == "0" and "" or io.read(tonumber(size)) end
  inputs = { unpack(parts, 2) }
  local ok, reply = pcall(gpu.scope, run, parts[1])
  io.write(ok and reply .. "done\n" or "error " .. tostring(reply):gsub("\n", " ") .. "\n")
  io.flush()
end
