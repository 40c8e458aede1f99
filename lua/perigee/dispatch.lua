-- Lets a transformation see each call of a public function, as PyTorch's dispatch modes do. Each wrapper of one asks
-- here first, which in compiled code costs one load.

local errors = require("perigee.errors")

local dispatch = {}

--- While it is set, it is called in place of each public function, with that function and its arguments.
---@type (fun(fn: function, ...: any): ...)?
dispatch.current = nil

--- What that sees of the work inside a call.
---@class perigee.Watcher
---@field launch fun(where: string, array: ffi.cdata*, writes: boolean) Told of each array that a user's kernel gets.
---@field draw fun(generator: perigee.Generator) Told before each draw.

---@type perigee.Watcher?
dispatch.watcher = nil

--- The public functions that reach arrays' values only through others, and so are not intercepted themselves.
---@type table<function, true>
dispatch.transparent = setmetatable({}, { __mode = "k" })

--- Whether a transformation sees the calls. In a trace it is always true.
---@return boolean
function dispatch.is_diverted() return dispatch.current ~= nil end

--- Calls a function that is not wrapped as a public one would be.
---@param fn function
---@param ... any
---@return any ...
function dispatch.call(fn, ...)
  if dispatch.current then return dispatch.current(fn, ...) end
  return fn(...)
end

--- Calls a function, and intercepts nothing meanwhile.
---@param fn function
---@param ... any
---@return any ...
function dispatch.bypass(fn, ...)
  local current = dispatch.current
  dispatch.current = nil
  return errors.finally(function() dispatch.current = current end, pcall(fn, ...))
end

--- Shows the watcher a launch that has been marshalled.
---@param frame perigee.Frame
function dispatch.show_launch(frame)
  local watcher = dispatch.watcher --[[@as perigee.Watcher]]
  for i = 0, frame.count - 1 do
    local argument = frame.pointer_args[i]
    if argument.array ~= nil then watcher.launch(frame.where, argument.array, argument.write) end
  end
end

return dispatch
