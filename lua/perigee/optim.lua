-- perigee.optim: optimisers that update a table of arrays in place, with PyTorch's formulas.

local arity = require("perigee.arity")
local errors = require("perigee.errors")
local gpu = require("perigee")
local handle = require("perigee.array.handle")
local options = require("perigee.options")
local store = require("perigee.nn.native").store
local tree = require("perigee.tree")

---@class perigee.optim
local optim = {}

--- Its options are fields too, and may be changed between steps.
---@class perigee.Optimiser
---@field rate number
---@field state table Arrays, which gpu.save can store.
---@field package _method perigee.OptimiserMethod
---@field package _table any
---@field package _own_state table What `state` must stay.
---@field package _weights any[] Its leaves.
---@field package _outline perigee.Outline
---@field package _places integer[] Those of the arrays, each of which is listed once.
---@field package _repeats table<integer, integer[]> By those, the further places of a tied weight.
---@field package _moments string[]
---@field package _state table<string, perigee.Array[]> By place, and with the same arrays as `state`.
---@field package _decays table<integer, boolean> Whether the weight decay applies.
---@field [string] any
local Optimiser = {}
Optimiser.__index = Optimiser

---@class perigee.OptimiserMethod
---@field name string
---@field options table<string, string|true>
---@field defaults table<string, any>
---@field counts_steps boolean?
---@field moments fun(chosen: table): string[] The names of the arrays that it keeps for each weight.
---@field prepare fun(self: perigee.Optimiser): fun(w: any, g: any, place: integer): perigee.Array

--- The leaves of a table, and the place at which each of its arrays first comes.
---@param where string
---@param value any
---@param what string
---@return any[] leaves
---@return perigee.Outline
---@return integer[] places
local function read_arrays(where, value, what)
  if type(value) ~= "table" and not handle.is(value) then
    errors.raise("%s: expected an array or a table of them, got %s", where, errors.describe(value))
  end
  local leaves, outline = tree.flatten(where, value)
  local places = tree.distinct_arrays(leaves)
  for _, place in ipairs(places) do
    if not handle.is_float(leaves[place]) then
      local path = tree.paths(outline, what)[place]
      handle.check(where .. ": " .. path, leaves[place])
      errors.raise("%s: %s must hold floats, got %s", where, path, handle.dtype(leaves[place]).name)
    end
  end
  if not places[1] then errors.raise("%s: there is no array in the %s", where, what) end
  return leaves, outline, places
end

--- For the first place of each array, its further ones. Arrays that only share elements cannot be updated as one.
---@param where string
---@param leaves any[]
---@param outline perigee.Outline
---@param places integer[]
---@return table<integer, integer[]>
local function find_ties(where, leaves, outline, places)
  local one, other = tree.find_overlap(leaves, places)
  if one then
    local paths = tree.paths(outline, "weights")
    errors.raise("%s: %s and %s share memory; keep one in the table, and take its view inside the network", where,
      paths[one], paths[other])
  end
  local repeats = {}
  for _, place in ipairs(places) do repeats[place] = {} end
  for place, leaf in ipairs(leaves) do
    for _, first in ipairs(handle.is(leaf) and not repeats[place] and places or {}) do
      if rawequal(leaves[first], leaf) then table.insert(repeats[first], place) end
    end
  end
  return repeats
end

--- Raises unless a table's entry is an array of the model's shape, and holds floats or, in a state, the model's dtype.
---@param where string
---@param outline perigee.Outline
---@param place integer
---@param model perigee.Array
---@param own any
---@param what string
local function check_entry(where, outline, place, model, own, what)
  if not (handle.is(own) and handle.has_shape(own, model.shape)) then
    local path = tree.paths(outline, what)[place]
    if handle.is(own) then handle.check(where .. ": " .. path, own) end
    errors.raise("%s: %s must be an array of shape %s, got %s", where, path, handle.show_shape(model),
      handle.is(own) and handle.show_shape(own) or errors.describe(own))
  end
  if own._dtype ~= model._dtype and (what == "state" or not handle.is_float(own)) then
    errors.raise("%s: %s must hold %s, got %s", where, tree.paths(outline, what)[place],
      what == "state" and model.dtype or "floats", handle.dtype(own).name)
  end
end

--- Two arrays for a tied weight could each be its whole gradient, or a term of it.
---@param self perigee.Optimiser
---@param found table<integer, any>
---@param first integer
local function check_gradient(self, found, first)
  check_entry("step", self._outline, first, self._weights[first], found[first], "gradients")
  for _, place in ipairs(self._repeats[first]) do
    if not rawequal(found[place], found[first]) then
      local paths = tree.paths(self._outline, "gradients")
      errors.raise("step: %s and %s must be one array, as the weights in those places are", paths[first], paths[place])
    end
  end
end

---@param self perigee.Optimiser
local function check_options(self)
  local function check(name, value, limit)
    if type(value) ~= "number" or not (value >= 0 and value < limit) then
      errors.raise("%s: '%s' must be at least 0 and %s, got %s", self._method.name, name,
        limit == 1 and "below 1" or "finite", errors.describe(value))
    end
  end
  for name, kind in pairs(self._method.options) do
    if kind == "number" then check(name, self[name], math.huge) end
  end
  if self._method.options.betas then
    if type(self.betas) ~= "table" or #self.betas ~= 2 then errors.raise("adamw: 'betas' must be a list of two") end
    for i = 1, 2 do check("betas", self.betas[i], 1) end
  end
  if self.nesterov and self.momentum == 0 then errors.raise("sgd: 'nesterov' needs a momentum above 0") end
  for name in pairs(self) do
    if not (self._method.options[name] or name == "state" or tostring(name):sub(1, 1) == "_") then
      errors.raise("%s: the optimiser has no option '%s'%s", self._method.name, tostring(name),
        errors.suggest(name, self._method.options))
    end
  end
  if not rawequal(self.state, self._own_state) then
    errors.raise("%s: 'state' has been replaced; call optimiser:set_state(state) instead", self._method.name)
  end
end

--- Updates each weight by its gradient. An array that is in the table twice is updated once.
---@param gradients any Nested as the weights are.
function Optimiser:step(gradients)
  if getmetatable(self) ~= Optimiser then errors.raise("step: call it with a colon, as optimiser:step(gradients)") end
  local found = tree.match("step", self._outline, gradients, "gradients")
  for _, place in ipairs(self._places) do check_gradient(self, found, place) end
  local current = tree.match("step", self._outline, self._table, "weights")
  for place, weight in ipairs(self._weights) do
    if handle.is(weight) and not rawequal(current[place], weight) then
      errors.raise("step: %s is not the array that the optimiser was given; change it in place, with copy_from",
        tree.paths(self._outline, "weights")[place])
    end
  end
  check_options(self)
  gpu.scope(function()
    local update = self._method.prepare(self)
    for _, place in ipairs(self._places) do
      local weight, master, g = self._weights[place], self._state.master[place], found[place]
      if master then
        -- A weight that the program has changed replaces its master copy.
        local precise = gpu.where(master:astype(weight.dtype):eq(weight), master, weight:astype("float32"))
        weight:copy_from(master:copy_from(update(precise, g:astype("float32"), place)):astype(weight.dtype))
      else
        weight:copy_from(update(weight, g.dtype == weight.dtype and g or g:astype(weight.dtype), place))
      end
      -- A graph then makes one kernel of a weight's writes, which keeps each array where it is.
      local written = { weight, master }
      for _, name in ipairs(self._moments) do written[#written + 1] = self._state[name][place] end
      store(unpack(written))
    end
  end)
end

--- Copies in another optimiser's state, such as one from gpu.load.
---@param state table
function Optimiser:set_state(state)
  if getmetatable(self) ~= Optimiser then errors.raise("set_state: call it with a colon") end
  local own, outline = tree.flatten("set_state", self.state)
  local found = tree.match("set_state", outline, state, "state")
  for place, array in ipairs(own) do check_entry("set_state", outline, place, array, found[place], "state") end
  for place, array in ipairs(own) do array:copy_from(found[place]) end
end

arity.guard_compositions(Optimiser)

---@param method perigee.OptimiserMethod
---@param weights any
---@param given table?
---@return perigee.Optimiser
local function new(method, weights, given)
  local chosen, self = options.check(method.name, given, method.options), { _method = method, _state = {}, state = {} }
  for name in pairs(method.options) do self[name] = chosen[name] == nil and method.defaults[name] or chosen[name] end
  if method.options.betas and not self.betas then self.betas = { 0.9, 0.999 } end
  self._weights, self._outline, self._places = read_arrays(method.name, weights, "weights")
  self._repeats = find_ties(method.name, self._weights, self._outline, self._places)
  self._table, self._decays, self._own_state = weights, {}, self.state
  check_options(setmetatable(self, Optimiser))
  self._moments = method.moments(self)
  for _, name in ipairs({ "master", unpack(self._moments) }) do
    local arrays = {}
    for _, place in ipairs(self._places) do
      local weight = self._weights[place]
      local is_half = handle.dtype(weight).half
      if name ~= "master" then
        arrays[place] = weight:zeros_like({ dtype = is_half and "float32" or nil, memory = "device" })
      elseif is_half then
        arrays[place] = weight:astype("float32")
      end
      if arrays[place] then arrays[place]:eval():keep() end
    end
    self._state[name], self.state[name] = arrays, next(arrays) and tree.build(self._outline, arrays) or nil
  end
  local paths = tree.paths(self._outline)
  for _, place in ipairs(self._places) do
    self._decays[place] = not chosen.decays or chosen.decays(paths[place], self._weights[place]) and true or false
  end
  local counter = { dtype = "int64", device = self._weights[self._places[1]].device }
  self.state.steps = method.counts_steps and gpu.zeros({}, counter):eval():keep() or nil
  return self
end

---@type perigee.OptimiserMethod
local SGD = {
  name = "sgd",
  options = { rate = "number", momentum = "number", weight_decay = "number", nesterov = "boolean",
    decays = "function" },
  defaults = { rate = 1e-3, momentum = 0, weight_decay = 0 },
  moments = function(chosen) return { chosen.momentum > 0 and "velocity" or nil } end,
  prepare = function(self)
    local velocities = self._state.velocity
    if not velocities and self.momentum > 0 then errors.raise("sgd: give 'momentum' when the optimiser is made") end
    return function(w, g, place)
      if self.weight_decay > 0 and self._decays[place] then g = g + w * self.weight_decay end
      if velocities then
        local velocity = velocities[place]:copy_from(velocities[place] * self.momentum + g)
        g = self.nesterov and g + velocity * self.momentum or velocity
      end
      return w - g * self.rate
    end
  end,
}

---@type perigee.OptimiserMethod
local ADAMW = {
  name = "adamw",
  counts_steps = true,
  options = { rate = "number", betas = "table", eps = "number", weight_decay = "number", decays = "function" },
  defaults = { rate = 1e-3, eps = 1e-8, weight_decay = 1e-2 },
  moments = function() return { "mean", "square" } end,
  prepare = function(self)
    local first, second, kept = self.betas[1], self.betas[2], 1 - self.rate * self.weight_decay
    local count = self.state.steps:add_(1):astype("float64")
    local corrections = {}
    return function(w, g, place)
      -- They are stored, so that no thread of the updates computes a power.
      corrections[w.dtype] = corrections[w.dtype]
        or { store((self.rate / (1 - first ^ count)):astype(w.dtype), (1 - second ^ count):rsqrt():astype(w.dtype)) }
      local mean, square, own = self._state.mean[place], self._state.square[place], corrections[w.dtype]
      mean:copy_from(mean * first + g * (1 - first))
      square:copy_from(square * second + g * g * (1 - second))
      return (self._decays[place] and w * kept or w) - mean * own[1] / (square:sqrt() * own[2] + self.eps)
    end
  end,
}

---@class perigee.OptimiserOptions
---@field rate number? 1e-3 if left out.
---@field weight_decay number?
---@field decays (fun(path: string, weight: perigee.Array): any)? Says whether the decay applies to a weight.

---@class perigee.SgdOptions: perigee.OptimiserOptions
---@field momentum number?
---@field nesterov boolean?

---@class perigee.AdamOptions: perigee.OptimiserOptions
---@field betas number[]?
---@field eps number?

--- Stochastic gradient descent.
---@param weights any An array, or nested tables of them.
---@param how perigee.SgdOptions?
---@return perigee.Optimiser
function optim.sgd(weights, how) return new(SGD, weights, how) end

--- Adam with decoupled weight decay.
---@param weights any An array, or nested tables of them.
---@param how perigee.AdamOptions?
---@return perigee.Optimiser
function optim.adamw(weights, how) return new(ADAMW, weights, how) end

--- Scales the gradients in place so that their joint Euclidean norm is at most `limit`. It gives the norm that they
--- had, as an array with no dimensions, and does not wait.
---@param gradients any
---@param limit number
---@return perigee.Array
function optim.clip_grad_norm_(gradients, limit)
  local leaves, _, places = read_arrays("clip_grad_norm_", gradients, "gradients")
  if type(limit) ~= "number" or limit <= 0 or limit ~= limit then
    errors.raise("clip_grad_norm_: the limit must be a number above 0, got %s", errors.describe(limit))
  end
  return gpu.scope(function()
    local squares = {}
    for i, place in ipairs(places) do
      local g = leaves[place]
      squares[i] = (handle.dtype(g).half and g:astype("float32") or g):square():sum({})
    end
    local norm = gpu.stack(squares):sum({}):sqrt()
    local factor = store((limit / (norm + 1e-6)):minimum(1), norm)
    for _, place in ipairs(places) do leaves[place]:multiply_(factor) end
    return norm
  end)
end

return arity.guard_compositions(optim)
