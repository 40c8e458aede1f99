-- Vectors of two to four floats. A kernel's translator inlines this very code, so it uses only what a kernel may.

local errors = require("perigee.errors")

local vec = {}

--- Arithmetic works on each component, with another vec of the same size or with a number.
---@class perigee.Vec
---@field x number
---@field y number
---@field z number?
---@field w number?
---@field dot fun(a: perigee.Vec, b: perigee.Vec): number
---@field cross fun(a: perigee.Vec, b: perigee.Vec): perigee.Vec
---@field length fun(v: perigee.Vec): number
---@field normalize fun(v: perigee.Vec): perigee.Vec
---@operator add(perigee.Vec|number): perigee.Vec
---@operator sub(perigee.Vec|number): perigee.Vec
---@operator mul(perigee.Vec|number): perigee.Vec
---@operator div(perigee.Vec|number): perigee.Vec
---@operator unm: perigee.Vec
local methods = {}
---@type table<string, any>
local Vec = { __index = methods }
vec.Vec, vec.methods, vec.COMPONENTS = Vec, methods, { "x", "y", "z", "w" }

--- Whether an FFI struct counts as a vec.
---@param layout perigee.CType
---@return boolean
function vec.suits(layout)
  local fields = layout.kind == "struct" and layout.fields or {}
  for n, field in ipairs(fields) do
    local kind = not field.bit_size and field.type.kind
    if field.name ~= vec.COMPONENTS[n] or kind ~= "float" and kind ~= "signed" and kind ~= "unsigned" then
      return false
    end
  end
  return #fields >= 2
end

-- The translator has a rule of its own for each of the next four functions.

---@param message string
local function refuse(message) errors.raise("%s", message) end

--- In a kernel this gives the number the float type.
---@param x number
---@return number
local function as_float(x) return x end

--- A component that a struct may lack.
---@param v any
---@param name string
---@return number?
local function optional(v, name)
  local has, value = pcall(function() return v[name] end)
  return has and value or nil
end

--- The numbers in a list or in a row of an array, or the components of what has them. A kernel cannot know the length
--- of a row, so `count` gives it.
---@param from any
---@param count integer?
---@return number ...
local function components(from, count)
  local is_row = type(from) == "cdata" and optional(from, "shape") ~= nil
  if not is_row and from.x then return from.x, from.y, optional(from, "z"), optional(from, "w") end
  if is_row and #from ~= count then refuse(("vec: give a row's length too, as in vec(row, %d)"):format(#from)) end
  return from[1], from[2], #from > 2 and from[3] or nil, #from > 3 and from[4] or nil
end

vec.primitives = { refuse = refuse, as_float = as_float, optional = optional, components = components }

---@param x number
---@param y number
---@param z number?
---@param w number?
---@return perigee.Vec
local function make(x, y, z, w)
  return setmetatable({ x = as_float(x), y = as_float(y), z = z and as_float(z), w = w and as_float(w) }, Vec)
end

--- A vec of two to four numbers, or a copy of a vec, a list or a struct. `vec(row, 3)` reads a row of an array.
---@param x number|table|ffi.cdata*
---@param y number?
---@param z number?
---@param w number?
---@return perigee.Vec
function vec.new(x, y, z, w)
  if type(x) == "table" or type(x) == "cdata" then x, y, z, w = components(x, y) end
  if not (x and y) or w and not z then refuse("vec: expected two to four numbers") end
  return make(x --[[@as number]], y --[[@as number]], z, w)
end

--- The components of two vecs. A number stands for each of one's.
---@param a any
---@param b any
---@return number, number, number?, number?, number, number, number?, number?
local function pair(a, b)
  if type(a) == "number" then
    local z, w = optional(b, "z"), optional(b, "w")
    return a, a, z and a, w and a, b.x, b.y, z, w
  end
  local z, w = optional(a, "z"), optional(a, "w")
  if type(b) == "number" then return a.x, a.y, z, w, b, b, b, b end
  local other_z, other_w = optional(b, "z"), optional(b, "w")
  if not z ~= not other_z or not w ~= not other_w then refuse("the vecs have different sizes") end
  return a.x, a.y, z, w, b.x, b.y, other_z, other_w
end

for event, op in pairs({
  __add = function(a, b) return a + b end,
  __sub = function(a, b) return a - b end,
  __mul = function(a, b) return a * b end,
  __div = function(a, b) return a / b end,
}) do
  Vec[event] = function(a, b)
    local ax, ay, az, aw, bx, by, bz, bw = pair(a, b)
    return make(op(ax, bx), op(ay, by), az and op(az, bz), aw and op(aw, bw))
  end
end

---@param v perigee.Vec
---@return perigee.Vec
function Vec.__unm(v)
  local z, w = optional(v, "z"), optional(v, "w")
  return make(-v.x, -v.y, z and -z, w and -w)
end

---@param a perigee.Vec
---@param b perigee.Vec
---@return boolean
function Vec.__eq(a, b)
  return a.x == b.x and a.y == b.y and optional(a, "z") == optional(b, "z") and optional(a, "w") == optional(b, "w")
end

---@param v perigee.Vec
---@return string
function Vec.__tostring(v) return "vec(" .. table.concat({ v.x, v.y, v.z, v.w }, ", ") .. ")" end

--- The dot product.
---@param a perigee.Vec
---@param b perigee.Vec
---@return number
function methods.dot(a, b)
  local ax, ay, az, aw, bx, by, bz, bw = pair(a, b)
  local sum = ax * bx + ay * by
  if az then sum = sum + az * bz end
  return as_float(aw and sum + aw * bw or sum)
end

--- The cross product of two vecs of three components.
---@param a perigee.Vec
---@param b perigee.Vec
---@return perigee.Vec
function methods.cross(a, b)
  local ax, ay, az, aw, bx, by, bz = pair(a, b)
  if aw or not az then refuse("cross: expected vecs of three components") end
  return make(ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx)
end

--- The Euclidean length.
---@param v perigee.Vec
---@return number
function methods.length(v) return math.sqrt(methods.dot(v, v)) end

--- The vec of length 1 in the same direction.
---@param v perigee.Vec
---@return perigee.Vec
function methods.normalize(v) return Vec.__mul(v, 1 / methods.length(v)) end

return vec
