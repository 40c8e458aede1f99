-- The calls of a checkpoint's function. The second has to compute what the first did, so it gets the same random
-- draws, and is refused if it reads other arrays or numbers from outside.

local ffi = require("ffi")
local dispatch = require("perigee.dispatch")
local errors = require("perigee.errors")
local generators = require("perigee.generator")
local handle = require("perigee.array.handle")
local storage_of = require("perigee.grad.places").storage_of

local regions = {}

jit.off(true, true)

---@class perigee.Region
---@field start integer The tape's serial.
---@field boxes perigee.Box[]
---@field reads any[] The numbers that it has used, and each outside array's place and time of writing, in order.
---@field draws table<perigee.Generator, ffi.cdata*> Where each generator was.

---@param generator perigee.Generator
---@return ffi.cdata*
local function position_of(generator)
  local watcher = dispatch.watcher
  dispatch.watcher = nil
  local position = generators.draw_state("checkpoint", generator).draw.number
  dispatch.watcher = watcher
  return position
end

---@param tape perigee.Tape
---@param generator perigee.Generator
function regions.note_draw(tape, generator)
  for _, region in ipairs(tape.regions) do
    region.draws[generator], tape.has_repeated_draws = region.draws[generator] or position_of(generator), true
  end
end

--- Told of each value that a public function is given.
---@param tape perigee.Tape
---@param where string
---@param value any
function regions.note(tape, where, value)
  for _, region in ipairs(tape.regions) do
    local reads, place = region.reads, handle.is(value) and tape.places:of(where, value)
    if place and place.root.serial < region.start then
      reads[#reads + 1] = place.serial > 0 and place.serial < region.start and place or storage_of(value)
      reads[#reads + 1] = tape.places.writes[storage_of(value)] or 0
    elseif type(value) == "number" and value == value then
      reads[#reads + 1] = value
    end
  end
end

--- Calls a function as a region. `begin` gives its argument.
---@param tape perigee.Tape
---@param fn function
---@param begin fun(): any[]
---@return any[] outputs
---@return perigee.Region
function regions.run(tape, fn, begin)
  local region = { start = tape:tick(), boxes = {}, reads = {}, draws = {} }
  local inputs = begin()
  table.insert(tape.regions, region)
  return errors.finally(function() table.remove(tape.regions) end, pcall(tape.world.run, fn, inputs)), region
end

---@param tape perigee.Tape
---@param positions table<perigee.Generator, ffi.cdata*>
---@return table<perigee.Generator, ffi.cdata*> before
local function move_generators(tape, positions)
  local before = {}
  for generator, position in pairs(positions) do
    before[generator] = position_of(generator)
    tape:run(generators.skip, generator, tonumber(ffi.cast("int64_t", position - before[generator])))
  end
  return before
end

--- Calls it again.
---@param tape perigee.Tape
---@param first perigee.Region
---@param fn function
---@param begin fun(): any[]
---@return any[] outputs
function regions.rerun(tape, first, fn, begin)
  local now = move_generators(tape, first.draws)
  local outputs, second = errors.finally(function() move_generators(tape, now) end, pcall(regions.run, tape, fn, begin))
  for i = 1, math.max(#first.reads, #second.reads) do
    if first.reads[i] ~= second.reads[i] then
      errors.raise("checkpoint: an array or a number that the function reads has changed since its first call; "
        .. "pass that as an argument")
    end
  end
  return outputs
end

return regions
