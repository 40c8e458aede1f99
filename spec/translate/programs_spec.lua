-- Random functions as kernels, against LuaJIT calling them. PERIGEE_FUNCTIONS=first:last picks other seeds.

local gpu = require("perigee")
local generator = require("spec.translate.generator")

local FIRST, LAST = (os.getenv("PERIGEE_FUNCTIONS") or "1:12"):match("(%d+):(%d+)")
local WHOLES, FLOATS = { 0, 1, -7, 12, 2 ^ 24 + 1, 2 ^ 31 - 1, -2 ^ 31, 99991 },
  { 0, 0.5, 0.75, -1, 0.125, 1, -0.25, 0.625 }
local SHAPES = { { size = 4, weight = 0.5 }, { size = 2 ^ 33, weight = -1 }, { size = -2, weight = 0.1 } }

local function compare(seed)
  local source = generator.write(seed)
  local up = { step = 3 }
  local fn = assert(load(source, "=random"))(require("bit"), gpu.thread.vec, up, { 5, -2 ^ 40, 6 }, SHAPES)
  jit.off(fn, true) -- The compiler orders the operands of min and max as it likes, which shows with NaN.
  local kernel = gpu.kernel(function(out, ...)
    local i = gpu.thread.index()
    out[i] = { fn(i, ...) }
  end, { float = seed % 3 == 0 and "float64" or "float32", check_bounds = seed % 4 > 0 })
  local wholes, floats = gpu.array(WHOLES, { dtype = seed % 2 == 0 and "int32" or "int64" }), gpu.array(FLOATS)
  local out = gpu.zeros({ #WHOLES, generator.RESULTS }, { dtype = "float64" })
  for turn = 1, 2 do
    local p = { big = 2 ^ 31 + turn, rate = 0.7 / turn, on = turn == 1 }
    up.step = up.step + 1
    local ok, problem = pcall(kernel.launch, kernel, { over = #WHOLES }, out, wholes, floats, p, turn + 1)
    assert(ok, ("seed %d: %s\n%s"):format(seed, problem, source))
    for i, row in ipairs(out:totable()) do
      for n, expected in ipairs({ fn(i, WHOLES, FLOATS, p, turn + 1) }) do
        local got = row[n]
        local agrees = got == expected or got ~= got and expected ~= expected
          or n > generator.WHOLE_RESULTS and math.abs(got - expected) < 1e-4
        assert(agrees, ("seed %d, thread %d, result %d: %.17g, not %.17g\n%s"):format(seed, i, n, got, expected,
          source))
      end
    end
  end
end

describe("a random function", function()
  for seed = tonumber(FIRST), tonumber(LAST) do
    it("gives in a kernel what LuaJIT gives, with seed " .. seed, function() compare(seed) end)
  end
end)
