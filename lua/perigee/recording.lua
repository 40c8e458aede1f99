-- The graph that is being recorded, for the modules whose state must move on at each replay.

local recording = {}

---@class perigee.Recording
---@field prologues fun()[] Run, in order, before each replay.

--- Nil unless gpu.graph is calling its function.
---@type perigee.Recording?
recording.current = nil

return recording
