-- Says what a picture shows, with a ResNet-18 that was trained on ImageNet. Get timm's weights (47 MB) with
--   curl -fL -o resnet18.safetensors https://huggingface.co/timm/resnet18.a1_in1k/resolve/main/model.safetensors
-- Usage: perigee examples/resnet.lua WEIGHTS PICTURE [NAMES]
-- NAMES is a text file with ImageNet's 1,000 classes, one on each line. Classes count from 1, as its lines do.

package.path = arg[0]:gsub("[^/]*$", "") .. "?.lua;" .. package.path
local gpu, model = require("perigee"), require("resnet.model")

local SIDE, CROP, SHOWN = 224, 0.95, 5
local MEAN, DEVIATION = { 0.485, 0.456, 0.406 }, { 0.229, 0.224, 0.225 }

---@param format string
---@param ... any
local function fail(format, ...)
  io.stderr:write(format:format(...), "\n")
  os.exit(1)
end

---@param path string
---@param options table?
---@return any
local function load(path, options)
  local ok, value = pcall(gpu.load, path, options)
  return ok and value or fail("%s", (value:gsub("^.-load: ", "")))
end

--- The matrix that resizes a line of pixels and keeps the middle SIDE of them. The filter is Keys's cubic, widened to
--- average over what it shrinks, as in Pillow.
---@param from integer
---@param to integer
---@return perigee.Array
local function resampler(from, to)
  local scale, margin = from / to, math.floor((to - SIDE) / 2)
  if (to - SIDE) % 4 == 3 then margin = margin + 1 end -- torchvision rounds a half to even.
  local centres = gpu.linspace(margin + 0.5, margin + SIDE - 0.5, SIDE):unsqueeze(2) * scale
  local d = ((gpu.linspace(0.5, from - 0.5, from) - centres) / math.max(scale, 1)):abs():minimum(2)
  local taps = gpu.where(d:lt(1), (1.5 * d - 2.5) * d * d + 1, ((2.5 - 0.5 * d) * d - 4) * d + 2)
  return taps / taps:sum({ dims = 2, keepdims = true })
end

--- timm's preprocessing: scale the shorter side, crop the middle, and normalise each colour.
---@param picture perigee.Array As gpu.load gives it.
---@return perigee.Array Of shape {1, 3, SIDE, SIDE}.
local function prepare(picture)
  if #picture.shape == 2 then picture = picture:unsqueeze(3) end
  local height, width, channels = unpack(picture.shape)
  local colours = picture[{ {}, {}, { 1, channels < 3 and 1 or 3 } }]:permute({ 3, 1, 2 }):astype("float32")
  if picture.dtype == "uint16" then colours = colours / 257 end
  local function along(extent)
    return resampler(extent, math.floor(math.floor(SIDE / CROP) * extent / math.min(height, width)))
  end
  local function as_bytes(x) return (x + 0.5):floor():maximum(0):minimum(255) end -- Pillow rounds after each pass.
  local small = as_bytes(along(height):matmul(as_bytes(colours:matmul(along(width):t())))) / 255
  return ((small - gpu.array(MEAN):reshape({ 3, 1, 1 })) / gpu.array(DEVIATION):reshape({ 3, 1, 1 })):unsqueeze(1)
end

if #arg < 2 or #arg > 3 then
  fail("Usage: perigee %s WEIGHTS PICTURE [NAMES]\nThe top of that file says how to get the weights.", arg[0])
end

local weights, picture, names = load(arg[1], { float = "float32" }), load(arg[2]), {}
for name, shape in pairs(model.shapes()) do
  local array, wanted = type(weights) == "table" and weights[name], table.concat(shape, ", ")
  if not array or table.concat(array.shape, ", ") ~= wanted then
    fail("%s is not ResNet-18: it has no '%s' of shape {%s}", arg[1], name, wanted)
  end
end
if weights["layer1.2.conv1.weight"] then fail("%s is not ResNet-18: it has more layers", arg[1]) end
if picture.dtype ~= "uint8" and picture.dtype ~= "uint16" then fail("%s is not a JPEG or PNG picture", arg[2]) end
if arg[3] then
  local file, problem = io.open(arg[3])
  local text = file and file:read("*a") or fail("%s", problem or arg[3] .. " is not a file")
  for line in text:gmatch("[^\r\n]+") do names[#names + 1] = line end
  if #names ~= #weights["fc.bias"] then fail("%s has %d names, and not %d", arg[3], #names, #weights["fc.bias"]) end
end

local chances, classes = model.forward(weights, prepare(picture))[1]:softmax(1):topk(SHOWN)
for i, class in ipairs(classes:totable()) do
  print(("%5.1f%%  %s"):format(100 * chances[i], names[class] or ("class %d"):format(class)))
end
