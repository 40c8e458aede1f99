-- Runs peers.py, once, for the times of CuPy and PyTorch. A peer that is not installed is left out.

local harness = require("bench.harness")

local peers = {}

---@type table<string, table<string, number>>?
local by_row

---@return table<string, table<string, number>>
local function measure()
  local found = {}
  if not harness.on_gpu then return found end
  local script = assert(package.searchpath("bench.peers", (package.path:gsub("%.lua", ".py"))))
  local pipe = assert(io.popen("python3 '" .. script:gsub("'", "'\\''") .. "'"))
  for row, peer, microseconds in pipe:read("*a"):gmatch("(%S+) (%S+) (%S+)\n") do
    found[row] = found[row] or {}
    found[row][peer] = tonumber(microseconds)
  end
  pipe:close()
  return found
end

--- Microseconds a call, by peer.
---@param row string
---@return table<string, number>
function peers.times(row)
  by_row = by_row or measure()
  return by_row[row] or {}
end

return peers
