-- What the specs of kernels in Lua share.

local assert = require("luassert")
local gpu = require("perigee")
local support = require("spec.support")

local translated = {}

-- Launches a kernel as it is and then under LuaJIT, each time with a new `out` of zeros before the other arguments.
-- It asserts that the two agree, and gives the former's `out` as a table. Each option goes where it belongs.
function translated.both(fn, config, shape, options, ...)
  options = options or {}
  local kernel, outs = gpu.kernel(fn, { check_bounds = options.check_bounds, float = options.float }), {}
  for side, interpret in ipairs({ false, true }) do
    local own = type(config) == "number" and { over = config } or config
    own.interpret, outs[side] = interpret, gpu.zeros(shape, { dtype = options.dtype })
    gpu.seed(5)
    kernel:launch(own, outs[side], ...)
  end
  local agree = outs[1]:allclose(outs[2], { rtol = options.rtol or 0, atol = options.rtol or 0, equal_nan = true })
  assert.is_true(agree, ("the kernel gives\n%s\nand LuaJIT\n%s"):format(outs[1], outs[2]))
  return outs[1]:totable()
end

local function line_of(fn, offset)
  local info = debug.getinfo(fn, "S")
  return ("%s:%d"):format(info.short_src, info.linedefined + (offset or 0))
end

-- Asserts that the launch is refused, at the line so far below the function's first, with `a` as its arguments.
function translated.refuses(fn, part, offset, ...)
  local given = { gpu.zeros(4), ... }
  local kernel, count = gpu.kernel(fn), debug.getinfo(fn, "u").nparams
  support.raises(function() kernel:launch({ over = 4 }, unpack(given, 1, count)) end, line_of(fn, offset) .. ": ", part)
end

-- The same for an error that a thread meets, which the next wait raises. The device must stay usable.
function translated.fails(fn, part, offset, ...)
  gpu.kernel(fn):launch({ over = 4 }, ...)
  support.raises(function() gpu.sync() end, line_of(fn, offset) .. ", ", part)
  gpu.sync()
end

function translated.count_builds(fn, ...)
  local translate = require("perigee.translate")
  local count, run = 0, translate.run
  translate.run = function(...)
    count = count + 1
    return run(...)
  end
  local ok, problem = pcall(fn, ...)
  translate.run = run
  assert(ok, problem)
  return count
end

return translated
