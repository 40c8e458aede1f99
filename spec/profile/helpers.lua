-- What the profiler's specs share.

local gpu = require("perigee")

local helpers = {}

helpers.twice = gpu.kernel("__global__ void twice(float* to, const float* from) { *to = 2 * *from; }")
helpers.ONE = { grid = 1, block = 1 }

-- The rows of a profile of `fn`.
function helpers.rows(fn, options)
  local rows
  options = options or {}
  options.report = function(given) rows = given end
  gpu.profile(fn, options)
  return rows
end

-- The caller's line, or one near it, as a row names it.
function helpers.line(offset)
  local frame = debug.getinfo(2, "Sl")
  return frame.source:sub(2) .. ":" .. frame.currentline + (offset or 0)
end

-- From each value of a field to the sum of the calls that have it.
function helpers.calls_by(field, rows)
  local calls = {}
  for _, row in ipairs(rows) do calls[row[field]] = (calls[row[field]] or 0) + row.calls end
  return calls
end

return helpers
