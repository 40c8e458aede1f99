-- Convolution, attention and their gradients in float64, from plain operators, for cuDNN's to be compared with.

local gpu = require("perigee")

local reference = {}

local WIDE = { dtype = "float64" }
local ROWS = { dims = 4, keepdims = true }

-- Gives y, a random gradient g of it in the operands' dtype, and then dx and dw.
function reference.convolution(x, w, how)
  local n, c, k, groups, pad = x.shape[1], x.shape[2], w.shape[1], how.groups, how.padding
  local padded = x:astype("float64"):pad({ { 0, 0 }, { 0, 0 }, { pad[1], pad[1] }, { pad[2], pad[2] } })
  local size = {}
  for i = 1, 2 do
    size[i] = math.floor((padded.shape[2 + i] - how.dilation[i] * (w.shape[2 + i] - 1) - 1) / how.stride[i]) + 1
  end
  local function range(i, tap)
    local first = (tap - 1) * how.dilation[i] + 1
    return { first, first + (size[i] - 1) * how.stride[i], how.stride[i] }
  end
  local g = gpu.randn({ n, k, size[1], size[2] }):astype(x.dtype)
  local grouped = g:astype("float64"):reshape({ n, groups, k / groups, -1 })
  local y, dx, dw = gpu.zeros(grouped.shape, WIDE), gpu.zeros(padded.shape, WIDE), gpu.zeros(w.shape, WIDE)
  for r = 1, w.shape[3] do
    for s = 1, w.shape[4] do
      local window, tap = { {}, {}, range(1, r), range(2, s) }, { {}, {}, r, s }
      local inputs = padded[window]:clone():reshape({ n, groups, c / groups, -1 })
      local weights = w[tap]:astype("float64"):reshape({ groups, k / groups, c / groups })
      y:add_(weights:matmul(inputs))
      dx[window]:add_(weights:transpose(2, 3):matmul(grouped):reshape({ n, c, size[1], size[2] }))
      dw[tap] = grouped:matmul(inputs:transpose(3, 4)):sum(1):reshape({ k, c / groups })
    end
  end
  local inside = { {}, {}, { pad[1] + 1, pad[1] + x.shape[3] }, { pad[2] + 1, pad[2] + x.shape[4] } }
  return y:reshape(g.shape), g, dx[inside], dw
end

-- Gives out, stats, dq, dk and dv.
function reference.attention(g, q, k, v, how)
  local b, h, lq, d = unpack(q.shape)
  local shared, lk = k.shape[2], k.shape[3]
  local function repeated(a)
    local wide = a:astype("float64"):reshape({ b, shared, 1, lk, d })
    return wide:expand({ b, shared, h / shared, lk, d }):clone():reshape({ b, h, lk, d })
  end
  local function summed(a) return a:reshape({ b, shared, h / shared, lk, d }):sum(3) end
  g, q, k, v = g:astype("float64"), q:astype("float64"), repeated(k), repeated(v)
  local scores = q:matmul(k:transpose(3, 4)) * how.scale
  if how.causal then scores = gpu.range(1, lq):reshape({ lq, 1 }):ge(gpu.range(1, lk)):where(scores, -math.huge) end
  local stats = scores:exp():sum(ROWS):log()
  local weights = (scores - stats):exp()
  local out = weights:matmul(v)
  local dscores = weights * (g:matmul(v:transpose(3, 4)) - (g * out):sum(ROWS)) * how.scale
  return out, stats, dscores:matmul(k), summed(dscores:transpose(3, 4):matmul(q)),
    summed(weights:transpose(3, 4):matmul(g))
end

return reference
