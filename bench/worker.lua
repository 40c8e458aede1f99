-- Perigee's side of the benchmarks. It answers each line of JSON on its input with one on its output; run.py asks.
-- Usage: luajit bench/worker.lua [GROUP]    with a group, it loads no other

local GROUPS = {
  "arrays", "programs", "linalg", "fourier", "scatter", "transfer", "launch", "graphs", "lua_kernels", "views",
  "structs", "visible", "host", "files", "csv", "collector", "startup", "networks", "functions",
}
-- The fields of a row that run.py needs.
local DESCRIBED = { "name", "group", "bytes", "steps", "peer", "one_core", "alone", "unwarmed", "first_call" }
-- The share of the device that the memory pool may keep between rows. The peers need the rest.
local MAX_KEPT = 0.25

local root = (arg[0]:match("^(.*)/") or ".") .. "/.."
-- A LuaJIT from elsewhere does not look where Debian keeps dkjson.
package.path = ("@/?.lua;@/?/init.lua;@/lua/?.lua;@/lua/?/init.lua;"):gsub("@", { ["@"] = root }) .. package.path
  .. ";/usr/share/lua/5.1/?.lua"
package.cpath = package.cpath .. ";" .. root .. "/build/release/?.so"

local gpu = require("perigee")
local harness = require("bench.harness")
local json = require("dkjson")

---@return bench.Row[]
local function all_rows()
  local rows = {}
  for _, group in ipairs(arg[1] and { arg[1] } or GROUPS) do
    for _, row in ipairs(require("bench.groups." .. group)) do rows[#rows + 1], row.group = row, group end
  end
  return rows
end

---@return table
local function describe()
  local rows = {}
  for i, row in ipairs(all_rows()) do
    local goals = {}
    for _, goal in ipairs(row.goals or {}) do
      if harness.on_gpu or goal.anywhere then goals[#goals + 1] = goal end
    end
    rows[i] = { goals = goals }
    for _, key in ipairs(DESCRIBED) do rows[i][key] = row[key] end
  end
  local versions = { Perigee = gpu._VERSION, LuaJIT = jit.version:match("%d.*") }
  return { rows = rows, device = harness.device.model, on_gpu = harness.on_gpu, versions = versions }
end

---@param request { action: "describe"|"warm"|"time"|"stage"|"evidence", name: string, folder: string }
---@return table
local function answer(request)
  if request.action == "describe" then return describe() end
  for _, row in ipairs(all_rows()) do
    if row.name == request.name then
      if harness[request.action] then return harness[request.action](row) end
      return row[request.action](request)
    end
  end
  error("there is no row " .. request.name)
end

math.randomseed(os.time())
for line in io.lines() do
  local ok, reply = pcall(answer, (json.decode(line)))
  -- Traces would keep this row's arrays alive, and specialise the next row's code for this one.
  jit.flush()
  collectgarbage()
  if gpu.stats().reserved_bytes > MAX_KEPT * harness.device.memory then pcall(gpu.reclaim) end
  print(json.encode(ok and reply or { error = tostring(reply) }))
  io.stdout:flush()
end
