-- The recording that a graph has open, for the modules that behave differently meanwhile.

local ffi = require("ffi")
local C = require("perigee.clib")
local errors = require("perigee.errors")

local recording = {}

--- A generator's draws in one recording. Its seed and its first draw's number are two of each replay's values.
---@class perigee.RecordedDraws: perigee.DrawState
---@field source any The generator's own perix_draw.
---@field first integer The place of those two among the values.
---@field start any The placeholder that `draw.number` counts from.

--- A part of a kernel's arguments that is marshalled anew, into each replay's values.
---@class perigee.TracedArgument
---@field first integer Its place among them.
---@field write perigee.Writer
---@field place integer? That of the operand to write.
---@field object any Or else the FFI object.

---@class perigee.Recording
---@field box any
---@field values integer How many values a replay takes so far.
---@field draws perigee.RecordedDraws[]
---@field arguments perigee.TracedArgument[]
---@field copied table<any, true> What those are marshalled from.
---@field is_plain boolean? A launch has been given an array for a number, which each replay has to read.
---@field has_bit_field boolean? One has been marshalled, which a replay cannot patch.

---@type perigee.Recording?
recording.current = nil

--- While gpu.explain runs, the reasons why graphs have run plainly.
---@type string[]?
recording.notes = nil

---@param reason string
---@param site string? The line that made the graph.
function recording.note_plain(reason, site)
  if recording.notes then table.insert(recording.notes, reason .. (site and ". It was made at " .. site or "")) end
end

---@return any
function recording.new_box() return ffi.gc(ffi.new("perix_graph *[1]"), C.perix_graph_release) end

--- Like pcall, with a recording open in the box. The caller ends or releases it. The collector is stopped meanwhile,
--- as a finalizer's work is no part of the graph.
---@param box any
---@param is_dry boolean
---@param fn function
---@param ... any
---@return boolean ok
---@return any result
function recording.run(box, is_dry, fn, ...)
  if C.perix_graph_begin(box, is_dry) ~= 0 then return false, ffi.string(C.peri_last_error()) end
  ---@diagnostic disable-next-line: param-type-mismatch
  local was_running = collectgarbage("isrunning")
  collectgarbage("stop")
  recording.current = { box = box, values = 0, draws = {}, arguments = {}, copied = {} }
  local ok, result = pcall(fn, ...)
  recording.current = nil
  if not ok or is_dry then C.perix_graph_release(box) end
  if was_running then collectgarbage("restart") end
  return ok, result
end

--- Calls a function with the open recording paused, so that its work is done now and is no part of the graph.
---@param fn function
---@param ... any
---@return any ...
function recording.outside(fn, ...)
  local current = recording.current --[[@as perigee.Recording]]
  recording.current = nil
  C.perix_graph_pause(current.box, true)
  return errors.finally(function()
    C.perix_graph_pause(current.box, false)
    recording.current = current
  end, pcall(fn, ...))
end

--- Raises for the status of a call that changes the recording. Unlike status.call it never tries again, as the first
--- try may have done a part.
---@param code integer
function recording.check(code)
  if code ~= 0 then error(ffi.string(C.peri_last_error()), 0) end
end

--- An operand that each replay takes from its values.
local Operand = {}

---@param number number Its value now.
---@param place integer
---@return table
function recording.operand(number, place) return setmetatable({ number = number, place = place }, Operand) end

---@param value any
---@return boolean
function recording.is_operand(value) return type(value) == "table" and getmetatable(value) == Operand end

--- Has each replay marshal a part of the next launch's arguments.
---@param target any Its address in the frame.
---@param bytes integer
---@param write perigee.Writer It reads no more of its frame than `bytes`, unless it raises.
---@param value any An operand, or an FFI object.
function recording.trace_argument(target, bytes, write, value)
  local current = recording.current --[[@as perigee.Recording]]
  recording.check(C.perix_graph_add_argument(target, bytes, current.values))
  local argument = { first = current.values, write = write }
  if recording.is_operand(value) then argument.place = value.place else argument.object = value end
  current.values, current.copied[value] = current.values + math.ceil(bytes / 8), true
  table.insert(current.arguments, argument)
end

return recording
