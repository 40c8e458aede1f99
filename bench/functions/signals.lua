-- Convolution, windows and resizing. peers/functions.py has the same for the peers.

local gpu = require("perigee")
local size = require("bench.steps.arguments").pair

local SIDE, HALF, EDGE = size(200, 8192), size(100, 4096), size(30, 384)
local SIGNAL, PICTURE = { shape = { size(40000, 2 ^ 25) } }, { shape = { SIDE, SIDE } }

---@param a any
---@param filter any
---@return any
local function convolve(a, filter) return a:convolve(filter, { mode = "same" }) end

---@type bench.Function[]
return {
  { name = "convolve-short", arguments = { SIGNAL, { shape = { 31 } } }, run = convolve },
  { name = "convolve-long", arguments = { SIGNAL, { shape = { 4097 } } }, run = convolve },
  { name = "convolve-2d", arguments = { PICTURE, { shape = { 7, 7 } } }, run = convolve },
  { name = "convolve-3d", arguments = { { shape = { EDGE, EDGE, EDGE } }, { shape = { 3, 3, 3 } } }, run = convolve },
  { name = "moving-mean", arguments = { SIGNAL }, run = function(a) return a:sliding_windows(16):mean(2) end },
  { name = "hann", arguments = { SIGNAL }, run = function(a) return gpu.hann(#a) end },

  { name = "resize-down", arguments = { PICTURE },
    run = function(a) return a:resize({ #a * 3 / 8, #a * 3 / 8 }) end },

  { name = "resize-up", arguments = { { shape = { HALF, HALF } } },
    run = function(a) return a:resize({ 2 * #a, 2 * #a }) end },
}
