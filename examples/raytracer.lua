-- A ray tracer with shadows and mirrors, in which one Lua function finds the colour of each pixel.
-- Usage: raytracer.lua [OUTPUT.png [WIDTH]]

local gpu = require("perigee")

local thread, vec = gpu.thread, gpu.thread.vec

local SAMPLES, BOUNCES, CLEARANCE = 8, 4, 1e-3

local scene = {
  eye = vec(0, 1.2, -5),
  sun = vec(-1, 2, -1.2):normalize(),
  spheres = {
    { centre = vec(0, -200, 0), radius = 200, colour = vec(0.8, 0.8, 0.8), mirror = 0.15, is_chequered = true },
    { centre = vec(0, 1, 0), radius = 1, colour = vec(0.9, 0.9, 0.9), mirror = 0.85 },
    { centre = vec(-1.9, 0.6, -0.7), radius = 0.6, colour = vec(0.9, 0.1, 0.1), mirror = 0.1 },
    { centre = vec(1.6, 0.5, -1.2), radius = 0.5, colour = vec(0.1, 0.3, 0.9), mirror = 0.2 },
  },
}

--- The first sphere that a ray meets, if any, and how far along it.
---@param origin perigee.Vec
---@param direction perigee.Vec
---@return table? sphere
---@return number distance
local function trace(origin, direction)
  local nearest, distance = nil, math.huge
  for _, sphere in ipairs(scene.spheres) do
    local offset = sphere.centre - origin
    local along = offset:dot(direction)
    local entry = along - math.sqrt(along * along - offset:dot(offset) + sphere.radius ^ 2) -- NaN if it misses.
    if entry > 0 and entry < distance then nearest, distance = sphere, entry end
  end
  return nearest, distance
end

---@param origin perigee.Vec
---@param direction perigee.Vec
---@return perigee.Vec
local function light_along(origin, direction)
  local light, share = vec(0, 0, 0), 1
  for _ = 1, BOUNCES do
    local sphere, distance = trace(origin, direction)
    if not sphere then return light + (vec(0.7, 0.8, 1) - vec(0.6, 0.5, 0.2) * math.abs(direction.y)) * share end
    local point = origin + direction * distance
    local normal = (point - sphere.centre):normalize()
    origin, direction = point + normal * CLEARANCE, direction - normal * (2 * direction:dot(normal))
    local brightness = 0.15 + (trace(origin, scene.sun) and 0 or math.max(normal:dot(scene.sun), 0))
    if sphere.is_chequered and (math.floor(point.x) + math.floor(point.z)) % 2 == 0 then brightness = brightness / 4 end
    light, share = light + sphere.colour * (brightness * share * (1 - sphere.mirror)), share * sphere.mirror
  end
  return light
end

---@param light number
---@return integer
local function to_byte(light) return math.floor(255 * math.min(light, 1) ^ (1 / 2.2) + 0.5) end

local render = gpu.kernel(function(image)
  local row, column = thread.index()
  local height, width, light = image:size(1), image:size(2), vec(0, 0, 0)
  for _ = 1, SAMPLES do
    local right, up = column - thread.random() - width / 2, height / 2 - row + thread.random()
    light = light + light_along(scene.eye, vec(right, up - 0.08 * width, 0.8 * width):normalize()) / SAMPLES
  end
  image[row][column] = { to_byte(light.x), to_byte(light.y), to_byte(light.z) }
end)

local path, width = arg[1] or "spheres.png", tonumber(arg[2] or 960)
local image = gpu.empty({ math.floor(width * 9 / 16), width, 3 }, { dtype = "uint8" })
gpu.seed(1)
render:launch({ over = { #image, width } }, image)
gpu.save(path, image)
print(("Saved %s, of %d x %d pixels"):format(path, width, #image))
