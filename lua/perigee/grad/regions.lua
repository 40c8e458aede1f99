-- The calls of a checkpoint's function. The second has to compute what the first did, so it gets the same random
-- draws, and is refused unless it makes the same calls on the same values.

local ffi = require("ffi")
local dispatch = require("perigee.dispatch")
local dtype = require("perigee.dtype")
local errors = require("perigee.errors")
local generators = require("perigee.generator")
local gpu = require("perigee")
local handle = require("perigee.array.handle")
local places = require("perigee.grad.places")
local plain_world = require("perigee.grad.world")

local regions = {}

jit.off(true, true)

---@class perigee.Region
---@field start integer The tape's serial.
---@field float string The default dtype.
---@field boxes perigee.Box[]
---@field levels perigee.Level[] Those of the tape, which decide what is tracked.
---@field reads any[] For each argument of its calls, the function's name and what identifies the value.
---@field ordinals table<any, integer> Where each array first comes in `reads`.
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

local IS_PLAIN = { number = true, string = true, boolean = true }

--- What identifies an array. One that the tape has not seen made may have several handles.
---@param array perigee.Array
---@param place perigee.Place
---@return perigee.Place|string
local function identify(array, place)
  if place.serial > 0 then return place end
  return ("%.0f+%.0f{%s}{%s}"):format(places.storage_of(array), tonumber(array._offset), table.concat(array.shape, ","),
    table.concat(array.strides, ","))
end

--- When an array was last written, or its bytes if they can change with no call that the tape sees.
---@param tape perigee.Tape
---@param array perigee.Array
---@return integer|string
local function version_of(tape, array)
  if tape.world == plain_world and places.is_exposed(array) then return tape:run(gpu.tostring, array) end
  return tape.places.writes[places.storage_of(array)] or 0
end

--- Told of each value that a public function is given.
---@param tape perigee.Tape
---@param where string
---@param value any
function regions.note(tape, where, value)
  if not tape.regions[1] then return end
  local place = handle.is(value) and value._storage ~= nil and tape.places:of(where, value)
  local identity = place and identify(value, place)
  for _, region in ipairs(tape.regions) do
    local reads = region.reads
    reads[#reads + 1] = where
    if region.ordinals[identity] then
      reads[#reads + 1] = region.ordinals[identity]
    elseif place and identity then
      region.ordinals[identity] = #reads
      if place.serial < region.start then
        reads[#reads + 1], reads[#reads + 2] = identity, version_of(tape, value)
        -- The sweep frees what each of its steps has made, but the second call will read this.
        if tape.sweep and place.serial > 0 then tape:run(gpu.keep, value) end
      end
    elseif IS_PLAIN[type(value)] and value == value then
      reads[#reads + 1] = value
    end
  end
end

--- Calls a function as a region. `begin` gives its argument.
---@param tape perigee.Tape
---@param fn function
---@param begin fun(): any[]
---@param float string? The default dtype, for a second call.
---@return any[] outputs
---@return perigee.Region
function regions.run(tape, fn, begin, float)
  local region = {
    start = tape:tick(), levels = { unpack(tape.levels) }, boxes = {}, reads = {}, ordinals = {}, draws = {},
    float = float or dtype.default.name,
  }
  local inputs = begin()
  for i, input in ipairs(inputs) do
    if handle.is(input) then region.ordinals[tape.places:of("checkpoint", input)] = -i end
  end
  table.insert(tape.regions, region)
  return errors.finally(function() table.remove(tape.regions) end,
    pcall(tape.world.run, dtype.with_default, region.float, fn, inputs)), region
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
  local now, levels = move_generators(tape, first.draws), tape.levels
  tape.levels = { unpack(first.levels) }
  local outputs, second = errors.finally(function()
    tape.levels = levels
    move_generators(tape, now)
  end, pcall(regions.run, tape, fn, begin, first.float))
  for i = 1, math.max(#first.reads, #second.reads) do
    if first.reads[i] ~= second.reads[i] then
      errors.raise("checkpoint: a value that the function reads from outside has changed since its first call; "
        .. "pass that as an argument")
    end
  end
  return outputs
end

return regions
