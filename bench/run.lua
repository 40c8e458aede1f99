-- Runs the benchmarks, or only the rows whose names hold one of the words. It needs a built tree and nothing else.
-- Usage: luajit bench/run.lua [WORD...]

local GROUPS = { "launch", "fused", "transfer", "visible", "host", "handles", "collector" }

local root = (arg[0]:match("^(.*)/") or ".") .. "/.."
package.path = ("@/?.lua;@/lua/?.lua;@/lua/?/init.lua;"):gsub("@", { ["@"] = root }) .. package.path
package.cpath = package.cpath .. ";" .. root .. "/build/release/?.so"

local harness = require("bench.harness")

---@param name string
---@return boolean
local function wanted(name)
  for _, word in ipairs(arg) do
    if name:find(word, 1, true) then return true end
  end
  return #arg == 0
end

local rows, names = {}, {}
for _, group in ipairs(GROUPS) do
  for _, row in ipairs(require("bench.groups." .. group)) do
    row.name = group .. "/" .. row.name
    names[#names + 1] = row.name
    if wanted(row.name) then rows[#rows + 1] = row end
  end
end

if #rows == 0 then
  io.stderr:write("bench: no row matches; the rows are ", table.concat(names, ", "), "\n")
  os.exit(2)
end
os.exit(harness.report(rows) and 0 or 1)
