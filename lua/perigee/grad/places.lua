-- Knows which node each array stands for, through views and writes, and keeps the values that the rules will read.
--
-- A write is made functional. It gives the root of its target a new node, from which each view's node is made again
-- when it is next used.

local ffi = require("ffi")
local C = require("perigee.clib")
local errors = require("perigee.errors")
local gpu = require("perigee")
local handle = require("perigee.array.handle")
local shapes = require("perigee.grad.shapes")
local tapes = require("perigee.grad.tape")

local places = {}

jit.off(true, true)

---@class perigee.Place
---@field root perigee.Place Itself, unless it is a view.
---@field serial integer It is 0 for an array that the tape has not seen made.
---@field spec perigee.Spec?
---@field node perigee.GradNode?
---@field parent perigee.Place?
---@field parent_node perigee.GradNode? What `node` was made from.
---@field view (fun(whole: perigee.Array): perigee.Array)? Takes the same view of an array like the parent.
---@field adjoint (fun(g: perigee.Array): perigee.Array)?
---@field is_shared boolean? Of a root: arrays with other roots may have its elements.
---@field is_variable boolean?
---@field frozen string? Of a root that is only read: what has given it.
---@field is_number boolean? It stands for a Lua number.

--- A value that is saved for a rule. Before its elements are written, it gets a copy.
---@class perigee.Box
---@field array perigee.Array?
---@field place perigee.Place

---@class perigee.Places
---@field private tape perigee.Tape
---@field private by_array table<perigee.Array, perigee.Place>
---@field private by_address table<number, perigee.Array>
---@field private boxes table<number, table<perigee.Box, true>> By storage.
---@field private writers table<number, perigee.Place> For shared storage, the root that a tracked write went through.
---@field private variables table<number, integer> By storage, how many variables have functions that are running.
---@field private held perigee.Array[] These keep the keys of those two tables from being used again.
---@field writes table<number, integer> When each shared storage was last written.
local Places = {}
Places.__index = Places

local ADDRESS, POINTER = ffi.typeof("uintptr_t"), ffi.typeof("const void *")

---@param pointer any
---@return number
local function address_of(pointer) return tonumber(ffi.cast(ADDRESS, ffi.cast(POINTER, pointer))) or 0 end

---@param array perigee.Array
---@return number
function places.storage_of(array) return tonumber(ffi.cast(ADDRESS, array._storage)) or 0 end

local storage_of = places.storage_of

---@param tape perigee.Tape
---@return perigee.Places
function places.new(tape)
  return setmetatable({
    tape = tape, by_array = setmetatable({}, { __mode = "k" }), by_address = setmetatable({}, { __mode = "v" }),
    boxes = {}, writers = {}, variables = {}, held = {}, writes = {},
  }, Places)
end

---@param array perigee.Array
---@param place table A root unless it says otherwise.
---@return perigee.Place
function Places:set(array, place)
  place.root, place.serial = place.root or place, place.serial or self.tape:tick()
  self.by_array[array], self.by_address[address_of(array)] = place, array
  return place
end

--- Whether Lua or another library can reach the elements with no call that the tape sees.
---@param array perigee.Array
---@return boolean
local function is_exposed(array) return array.memory ~= "device" or C.perix_array_is_wrap(array) end

places.is_exposed = is_exposed

---@param where string
local function refuse_alias(where)
  errors.raise("%s: the gradient cannot follow a write between two arrays that share memory, as they were not made "
    .. "from each other inside the differentiated function; take views of one of them there, or clone it", where)
end

---@param where string
---@param array perigee.Array
---@return perigee.Place
function Places:of(where, array)
  local place = self.by_array[array] or self:set(array, { serial = 0, is_shared = true })
  local writer = next(self.writers) and self.writers[storage_of(array)]
  if writer and writer ~= place.root and not place.root.frozen then
    -- A variable that was made after the last write has the writer's values.
    if not (place.root.is_variable and place.root.serial > self.writes[storage_of(array)]) then refuse_alias(where) end
  end
  return place
end

--- The array at an address that a launch has, or one that views the same elements.
---@param pointer any
---@return perigee.Array
function Places:at(pointer) return self.by_address[address_of(pointer)] or ffi.cast("peri_array *", pointer)[0] end

---@param place perigee.Place
---@return perigee.GradNode?
function Places:node_of(place)
  local from = place.parent and self:node_of(place.parent)
  if place.parent and from ~= place.parent_node then
    local adjoint = place.adjoint --[[@as function]]
    place.parent_node = from
    place.node = from and self.tape:node({ from }, place.spec, function(_, g) return { adjoint(g) } end)
    if from then tapes.inherit(place.node, from) end
  end
  return place.node
end

--- An array's node, if it depends on a variable.
---@param where string
---@param value any
---@return perigee.GradNode?
function Places:tracked(where, value)
  return handle.is(value) and self.tape:if_tracked(self:node_of(self:of(where, value))) or nil
end

--- Another handle to the elements, with a root of its own.
---@param array perigee.Array
---@param place table
---@return perigee.Array
function Places:alias(array, place)
  local alias = self.tape:run(gpu.reshape, array, array.shape)
  self:set(alias, place)
  if place.is_variable then
    local key = storage_of(array)
    self.variables[key], self.held[#self.held + 1] = (self.variables[key] or 0) + 1, self.tape.world.hold(array)
    self:of("grad", array).root.is_shared = true
  end
  return alias
end

--- Told once a variable's function has returned, after which its argument may be written again.
---@param key number Its storage.
function Places:end_variable(key) self.variables[key] = self.variables[key] > 1 and self.variables[key] - 1 or nil end

-- ---- Saved values ----

---@param where string
---@param array perigee.Array
---@return perigee.Box
function Places:save(where, array)
  if is_exposed(array) then array = array:astype(array.dtype) end
  local box, key = { array = self.tape.world.hold(array), place = self:of(where, array) }, storage_of(array)
  self.boxes[key] = self.boxes[key] or setmetatable({}, { __mode = "k" })
  self.boxes[key][box] = true
  for _, region in ipairs(self.tape.regions) do table.insert(region.boxes, box) end
  return box
end

---@param box perigee.Box
---@return perigee.Array
function Places:load(box)
  if not box.array then
    errors.raise("checkpoint: the gradient needs an array that the function has made and not returned; return it")
  end
  local array = self.tape.world.fetch(box.array)
  self:set(array, box.place)
  return array
end

---@param boxes perigee.Box[]
function Places:release(boxes)
  for _, box in ipairs(boxes) do
    if box.array then self.tape.world.release(box.array) end
    box.array = nil
  end
end

--- Loads a box for the last time.
---@param box perigee.Box
---@return perigee.Array
function Places:take(box)
  local array = self:load(box)
  self:release({ box })
  return array
end

--- Gives each saved value in the array's storage a copy. That is pending, so a write to the whole array copies nothing.
---@param where string
---@param array perigee.Array
---@param is_launching boolean?
function Places:preserve(where, array, is_launching)
  local key, world, ordered = storage_of(array), self.tape.world, {}
  for box in pairs(self.boxes[key] or {}) do ordered[#ordered + 1] = box.array and box or nil end
  self.boxes[key] = nil
  if is_launching and ordered[1] then world.before_launch() end
  table.sort(ordered, function(a, b) return a.place.serial < b.place.serial end)
  local copies = {}
  for _, box in ipairs(ordered) do
    local old, place = self:load(box), box.place
    if not copies[place] then
      local node, spec = self:node_of(place), shapes.spec_of(old)
      copies[place] = self.tape:run(gpu.astype, old, old.dtype)
      self:set(copies[place], { spec = spec, node = node, is_number = place.is_number })
    end
    world.release(box.array)
    world.release(old)
    box.array, box.place = world.hold(copies[place]), self:of(where, copies[place])
  end
end

function Places:close()
  for _, boxes in pairs(self.boxes) do
    for box in pairs(boxes) do self:release({ box }) end
  end
  for _, array in ipairs(self.held) do self.tape.world.release(array) end
end

-- ---- Writes ----

--- Precedes any write to an array, and gives its place.
---@param where string
---@param array perigee.Array
---@param is_launching boolean?
---@return perigee.Place
function Places:before_write(where, array, is_launching)
  local place, key, region = self:of(where, array), storage_of(array), self.tape.regions[#self.tape.regions]
  local root = place.root
  if root.frozen or region and root.serial < region.start then
    errors.raise("%s: cannot write to an array %s; write to a clone%s", where,
      root.frozen or "from outside a checkpoint's function, which is called twice",
      is_launching and ", or declare the parameter const if the kernel only reads it" or "")
  end
  if self.variables[key] and not root.is_variable then refuse_alias(where) end
  if root.is_shared then self.tape.world.before_write(array) end
  self.writes[key] = self.tape:tick()
  self:preserve(where, array, is_launching)
  return place
end

--- The view of `whole` that is in the same place as this one is in its root.
---@param place perigee.Place
---@param whole perigee.Array
---@return perigee.Array
local function view_of(place, whole)
  return place.parent and place.view(shapes.dense(view_of(place.parent, whole))) or whole
end

--- Which elements of its root a view has.
---@param place perigee.Place
---@return perigee.Array
local function coverage(place)
  local mask = gpu.ones(place.spec.shape, { device = place.spec.device })
  while place.parent do
    mask = place.adjoint(mask)
    place = place.parent --[[@as perigee.Place]]
  end
  return mask
end

--- Follows a write, after which the array's values are those of this node, or depend on no variable.
---@param where string
---@param array perigee.Array
---@param node perigee.GradNode?
function Places:assign(where, array, node)
  local place, tape = self:of(where, array), self.tape
  local root = place.root
  if not node and not root.node then return end
  if node and is_exposed(array) then
    errors.raise("%s: the gradient cannot follow a value into host, unified or wrapped memory; write to device memory",
      where)
  end
  if root.is_shared and not self.writers[storage_of(array)] then
    self.writers[storage_of(array)], self.held[#self.held + 1] = root, tape.world.hold(array)
  end
  if place == root then
    root.node = node
    return
  end
  root.node = tape:node({ root.node, node }, root.spec, function(wanted, g)
    return { wanted[1] and gpu.where(coverage(place), 0, g), wanted[2] and view_of(place, g) }
  end)
end

return places
