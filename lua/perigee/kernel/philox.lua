-- Philox4x32-10 on the host, for kernels that LuaJIT runs. It gives the numbers of detail/lua/random.cuh.

local bit = require("bit")

local philox = {}

local band, bxor, lshift, rshift = bit.band, bit.bxor, bit.lshift, bit.rshift
local LOW = 0xffffffffULL

--- Each argument and result is a uint64_t.
---@param key any
---@param low any
---@param high any
---@return any
---@return any
local function block(key, low, high)
  local a, b, c, d = band(low, LOW), rshift(low, 32), band(high, LOW), rshift(high, 32)
  for round = 0, 9 do
    local first, second = a * 0xD2511F53ULL, c * 0xCD9E8D57ULL
    a = bxor(rshift(second, 32), b, band(key + round * 0x9E3779B9ULL, LOW))
    c = bxor(rshift(first, 32), d, band(rshift(key, 32) + round * 0xBB67AE85ULL, LOW))
    b, d = band(second, LOW), band(first, LOW)
  end
  return a + lshift(b, 32), c + lshift(d, 32)
end

--- A function that gives the uniform numbers of one stream of a draw.
---@param draw any A perix_draw.
---@param stream number
---@return fun(): number
function philox.stream(draw, stream)
  local key, drawn = block(draw.seed, bit.bnot(0ULL), draw.number), 0
  return function()
    local bits = select(drawn % 2 + 1, block(key, 0ULL + math.floor(drawn / 2), 0ULL + stream))
    drawn = drawn + 1
    return tonumber(rshift(bits, 11)) * 2 ^ -53
  end
end

return philox
