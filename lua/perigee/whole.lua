-- Calls a function where it cannot yield, for state that belongs to the thread and not to a coroutine.

local whole = {}

---@param ... any
---@return table
function whole.pack(...) return { n = select("#", ...), ... } end

--- If `fn` yielded, other coroutines' work would be taken for its own.
---@param fn function
---@param ... any
---@return table outcome What pcall gave.
function whole.call(fn, ...)
  local arguments, outcome = whole.pack(...), nil
  local _ = string.gsub("x", "x", function() outcome = whole.pack(pcall(fn, unpack(arguments, 1, arguments.n))) end)
  return outcome --[[@as table]]
end

return whole
