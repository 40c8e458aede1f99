-- Makes each of busted's blocks answer for its own kernels, by waiting for them at its end.

local C = require("perigee.clib")
local device = require("perigee.device")
local runtime = require("perigee.runtime")

local settle = {}

--- A wait raises one error, and each device may have one.
local MAX_WAITS = 64

--- Waits for all work, and resets each device that has faulted. It gives the first error.
---@return string?
local function wait()
  local first
  for _ = 1, MAX_WAITS do
    local ok, problem = pcall(runtime.sync)
    local faulted = C.perix_faulted_device()
    if ok and faulted < 0 then break end
    first = first or not ok and tostring(problem):gsub("^.-sync: ", "") or nil
    if faulted >= 0 and not pcall(runtime.reset_device, device.name(faulted))
      and C.perix_faulted_device() == faulted then
      break
    end
  end
  return first
end

--- busted forgets the module after each file, and files that do not ask for it are left alone.
---@return boolean
local function is_wanted() return package.loaded["perigee.busted"] ~= nil end

---@param block function
---@param problem string
local function blame(block, problem)
  local info = debug.getinfo(block, "S")
  error(("%s:%d: the work that this block queued has failed: %s"):format(info.short_src, info.linedefined, problem), 0)
end

--- The block's own function, for each that has taken its place.
---@type table<function, function>
local originals = setmetatable({}, { __mode = "k" })

---@param run function
---@return function
local function waiting(run)
  if type(run) ~= "function" or originals[run] then return run end
  local wrapper = setfenv(function()
    run()
    local problem = wait()
    if problem then blame(run, problem) end
  end, getfenv(run))
  originals[wrapper] = run
  return wrapper
end

---@param element table One of busted's blocks.
local function wrap(element) element.run = waiting(element.run) end

local is_subscribed = false

---@param busted table
function settle.subscribe(busted)
  if is_subscribed then return end
  is_subscribed = true
  busted.subscribe({ "test", "start" }, function(element, parent)
    if not is_wanted() or element.descriptor == "pending" then return nil, true end
    wrap(element)
    local finally = element.env.finally
    function element.env.finally(run) finally(waiting(run)) end
    while parent do
      for _, kind in ipairs({ "after_each", "strict_teardown", "lazy_teardown" }) do
        for _, hook in ipairs(parent[kind] or {}) do wrap(hook) end
      end
      parent = busted.parent(parent)
    end
    return nil, true
  end)
  -- A spec that has failed already has not waited.
  busted.subscribe({ "test", "end" }, function(element, _, status)
    local problem = is_wanted() and wait()
    if problem and status == "success" then blame(originals[element.run] or element.run, problem) end
    return nil, true
  end)
end

return settle
