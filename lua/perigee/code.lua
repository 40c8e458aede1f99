-- Straight-line Lua that is generated, such as the guards of a trace or of a Lua kernel. It works on a table of
-- registers, `r`, and takes what it cannot spell from a table of constants, `k`.

local errors = require("perigee.errors")

local code = {}

jit.off(true)

--- What generating a line costs, in the tracer's instructions.
code.COST_OF_LINE = 100

--- The JIT gives up on a trace of many more lines, so longer code is cut into functions that it compiles one by one.
local LINES_IN_FUNCTION = 48
--- The JIT keeps the functions that it has compiled alive, with their upvalues. So the constants are a parameter.
local HEAD = "local rawget, rawset, rawequal, type, next, getmetatable, setmetatable = ... return function(r, k) "

---@class perigee.Code
---@field constants any[]
---@field private places table<any, integer>
---@field private lines string[]
---@field private required table<string, true>
local Code = {}
Code.__index = Code

---@param shared perigee.Code? Another whose expressions are to be valid in this one.
---@return perigee.Code
function code.new(shared)
  ---@diagnostic disable-next-line: invisible
  local constants, places = shared and shared.constants or {}, shared and shared.places or {}
  return setmetatable({ constants = constants, places = places, lines = {}, required = {} }, Code)
end

--- An expression for this very value.
---@param value any
---@return string
function Code:literal(value)
  local kind = type(value)
  if kind == "nil" or kind == "boolean" then return tostring(value) end
  if kind == "string" and value:find("^[%w_]*$") then return '"' .. value .. '"' end
  if kind == "number" and value >= 1 and value < 2 ^ 31 and value % 1 == 0 then return ("%d"):format(value) end
  local place = kind ~= "number" and self.places[value] or #self.constants + 1
  self.constants[place] = value
  if kind ~= "number" then self.places[value] = place end
  return ("k[%d]"):format(place)
end

---@param format string
---@param ... any
function Code:add(format, ...) self.lines[#self.lines + 1] = format:format(...) .. ";" end

--- The code stops and gives false unless the condition holds. No line may change it, so it is tested only once.
---@param format string
---@param ... any
function Code:require(format, ...)
  local condition = format:format(...)
  if not self.required[condition] then self:add("if not (%s) then return false end", condition) end
  self.required[condition] = true
end

---@param parts function[]
---@param registers table
---@param constants any[]
---@return boolean
local function run_parts(parts, registers, constants)
  for i = 1, #parts do
    if not parts[i](registers, constants) then return false end
  end
  return true
end
jit.off(run_parts)

---@return fun(registers: table, constants: any[]): boolean
function Code:compile()
  local parts = {}
  for first = 1, math.max(#self.lines, 1), LINES_IN_FUNCTION do
    local body = table.concat(self.lines, "\n", first, math.min(first + LINES_IN_FUNCTION - 1, #self.lines))
    local make = assert(load(HEAD .. body .. " return true end", errors.GENERATED .. "code"))
    parts[#parts + 1] = make(rawget, rawset, rawequal, type, next, debug.getmetatable, setmetatable)
  end
  if #parts == 1 then return parts[1] end
  return function(registers, constants) return run_parts(parts, registers, constants) end
end

return code
