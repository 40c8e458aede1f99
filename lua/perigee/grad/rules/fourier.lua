-- The gradients of the Fourier transforms. A complex transform's matrix is symmetric, so it is its own transpose.

local gpu = require("perigee")
local shapes = require("perigee.grad.shapes")

---@type table<string, perigee.GradRule>
local rules = {}

---@param name string
---@param rank integer
---@param how table
---@return integer[]
local function transformed_dims(name, rank, how)
  local given, dims = how.dims or how.dim or not name:find("n$") and rank, {}
  if given then
    for i, d in ipairs(type(given) == "table" and given or { given }) do dims[i] = shapes.axis(d, rank) end
    return dims
  end
  local count = how.s and #how.s or rank
  for i = 1, count do dims[i] = rank - count + i end
  return dims
end

--- Cuts an array, or pads it with zeros, to a shape.
---@param array perigee.Array
---@param shape integer[]
---@return perigee.Array
local function fitted(array, shape)
  local widths = {}
  for d, extent in ipairs(shape) do
    if array:size(d) > extent then array = shapes.narrow(array, d, 1, extent) end
    widths[d] = { 0, extent - array:size(d) }
  end
  return array:pad(widths)
end

for name in ("fft ifft rfft irfft fftn ifftn rfftn irfftn"):gmatch("%S+") do
  local function backward(_, g, _, a, how)
    how = how or {}
    local dims, shape = transformed_dims(name, #a.shape, how), g.shape
    local last = dims[#dims]
    if name:find("^r") then
      local length = how.n or how.s and how.s[#dims]
      shape[last] = length and length ~= -1 and tonumber(length) or a.shape[last]
    end
    g = (name:find("^i") and gpu.ifftn or gpu.fftn)(fitted(g, shape), { dims = dims, norm = how.norm })
    if name:find("^ir") then
      -- Each term stands for its mirror image too, except the first and the middle one.
      local length, line = shape[last], {}
      for d = 1, #shape do line[d] = d == last and math.floor(length / 2) + 1 or 1 end
      local frequency = shapes.positions({ shape = line, device = a.device, dtype = a.dtype }) - 1
      g = shapes.narrow(g, last, 1, line[last])
      g = gpu.where(frequency:eq(0):logical_or((frequency * 2):eq(length)), g, g * 2)
    end
    return { fitted(g, a.shape) }
  end
  rules[name] = { backward = backward }
end

return rules
