-- The script of host.c. It is given the host's image and stream, and returns what to do in each frame.

local gpu = require("perigee")

local image_token, stream_token = ...
local image, stream = gpu.import(image_token), gpu.import(stream_token)

local function brighten(gain)
  image:multiply_(gain)
  return image:sum(2)
end

return function(gain) return gpu.export(gpu.with_stream(stream, brighten, gain)) end
