-- Where paths part and meet. A meeting gives each number that differs a phi, joins tables field by field, and makes a
-- union of values of different classes.
--
-- A loop's header cannot know what will come back to it. So it assumes what the last pass found, which is kept as a
-- template: a state whose phis mark what varies. If more comes back, the template grows, and another pass follows.

local numbers = require("perigee.translate.numbers")
local ranges = require("perigee.translate.ranges")
local translation = require("perigee.translate.translation")
local values = require("perigee.translate.values")

local paths = {}

jit.off(true, true)

--- Its inputs are lists with an entry for each state, which is nil where that state lacks a union's option.
---@class perigee.Meeting
---@field t perigee.Translation
---@field states perigee.State[]
---@field join_nodes fun(self: perigee.Meeting, nodes: table<integer, perigee.Node>): perigee.Node
---@field loop table? The place of the loop's header.
---@field is_closing boolean? The first state is that header's, and the others come back to it.
---@field made table<perigee.Value, perigee.Value[]> For each object, those that it has become a part of.
---@field parts table<perigee.Value, table<integer, perigee.Value>> The converse.
---@field postponed function[]

--- How often a loop's variable may grow exactly, before it is widened.
local EXACT_STEPS = 2

local join

---@param self perigee.Meeting
---@param lists table<integer, table<any, perigee.Value>>
---@return table<any, perigee.Value>
local function join_lists(self, lists)
  local keys, joined = {}, {}
  for _, list in pairs(lists) do
    for key in pairs(list) do keys[key] = true end
  end
  for _, key in ipairs(values.sorted_keys(keys)) do
    local inputs = {}
    for n, list in pairs(lists) do inputs[n] = list[key] or values.NIL end
    join(self, inputs, joined, key)
  end
  return joined
end

--- An object that is joined in two ways is copied. Nothing can tell as long as neither copy is written or compared.
---@param self perigee.Meeting
---@param objects table<integer, perigee.Value>
---@return perigee.Value
local function join_objects(self, objects)
  local first = objects[next(objects)]
  for _, earlier in ipairs(self.made[first] or {}) do
    local matches = true
    for n, object in pairs(objects) do matches = matches and self.parts[earlier][n] == object end
    if matches then return earlier end
  end
  local made, lists, header = {}, {}, self.is_closing and objects[1]
  for name, part in pairs(first) do made[name] = part end
  self.parts[made] = objects
  for n, object in pairs(objects) do
    if values.class_of(object) ~= values.class_of(first) then self.t:refuse("a table's metatable changes") end
    lists[n], self.made[object] = object.fields, self.made[object] or {}
    made.is_copy = made.is_copy or object.is_copy or self.made[object][1] ~= nil
    for _, earlier in ipairs(self.made[object]) do earlier.is_copy = true end
    table.insert(self.made[object], made)
  end
  if header and #self.made[header] > 1 then self.t.is_stable = false end
  made.fields = join_lists(self, lists)
  return made
end

--- Joins values of one class into `into[key]`. An object that some state lacks waits until the others are done, since
--- it may be one of those.
---@param self perigee.Meeting
---@param inputs table<integer, perigee.Value>
---@param into table
---@param key any
local function join_alike(self, inputs, into, key)
  local first, is_complete = nil, true
  for n = #self.states, 1, -1 do first, is_complete = inputs[n] or first, is_complete and inputs[n] ~= nil end
  if self.is_closing and not inputs[1] then self.t.is_stable = false end
  into[key] = first
  for _, input in pairs(inputs) do into[key] = input.reason and not first.reason and input or into[key] end
  if first.op then into[key] = self:join_nodes(inputs) end
  if not first.fields then return end
  local function finish() into[key] = join_objects(self, inputs) end
  if is_complete then finish() else table.insert(self.postponed, finish) end
end

---@param self perigee.Meeting
---@param inputs table<integer, perigee.Value>
---@param into table
---@param key any
function join(self, inputs, into, key)
  local groups, selectors, options = {}, {}, {}
  for n = 1, #self.states do
    local own = {}
    if inputs[n] then own, selectors[n] = values.options_of(self.t, inputs[n]) end
    for id, option in pairs(own) do
      groups[id] = groups[id] or {}
      groups[id][n] = option
    end
  end
  local ids = values.sorted_keys(groups)
  if #ids == 1 then return join_alike(self, groups[ids[1]], into, key) end
  local selector = self:join_nodes(selectors)
  if selector.value then return join_alike(self, groups[selector.value], into, key) end
  for _, id in ipairs(ids) do join_alike(self, groups[id], options, id) end
  into[key] = { kind = "union", selector = selector, options = options }
end

--- The node that all the states have, if there is one.
---@param self perigee.Meeting
---@param nodes table<integer, perigee.Node>
---@return perigee.Node?
local function shared_node(self, nodes)
  local first = nodes[next(nodes)]
  for n = 1, #self.states do
    if nodes[n] ~= first and (nodes[n] or first.value == nil) then return nil end
  end
  return first
end

---@param self perigee.Meeting
---@param nodes table<integer, perigee.Node>
---@return perigee.Node
local function new_phi(self, nodes)
  local list, bounds = {}, {}
  for n, state in ipairs(self.states) do
    if nodes[n] then list[#list + 1], bounds[#list + 1] = nodes[n], state.facts[nodes[n]] or nodes[n] end
  end
  local phi = numbers.common_type(list, bounds)
  phi.op, phi.args, phi.loop, phi.changes = "phi", {}, self.loop, 0
  return phi
end

---@param phi perigee.Node
---@param state perigee.State
---@param from perigee.Node?
local function feed(phi, state, from)
  if not from then return end
  table.insert(phi.args, from)
  table.insert(state.block.moves, { phi = phi, from = from })
end

---@param self perigee.Meeting
---@param nodes table<integer, perigee.Node>
---@return perigee.Node
local function join_forward(self, nodes)
  local shared = shared_node(self, nodes)
  if shared then return shared end
  local phi = new_phi(self, nodes)
  for n, state in ipairs(self.states) do feed(phi, state, nodes[n]) end
  return phi
end

--- The second state is the template.
---@param self perigee.Meeting
---@param nodes table<integer, perigee.Node>
---@return perigee.Node
local function join_entering(self, nodes)
  local entering, earlier = nodes[1], nodes[2]
  if not earlier or earlier.loop ~= self.loop and (entering or earlier.value ~= nil) then return entering or earlier end
  local phi = new_phi(self, nodes)
  phi.changes = earlier.changes or 0
  self.loop.phis[phi] = true
  feed(phi, self.states[1], entering)
  return phi
end

--- Gives the template's node.
---@param self perigee.Meeting
---@param nodes table<integer, perigee.Node>
---@return perigee.Node
local function join_closing(self, nodes)
  local own, is_same = nodes[1], true
  for _, node in pairs(nodes) do is_same = is_same and node == own end
  if is_same then return own end
  local wanted = new_phi(self, nodes)
  if not self.loop.phis[own] then
    self.t.is_stable, wanted.changes = false, 1
    return wanted
  end
  for n = 2, #self.states do feed(own, self.states[n], nodes[n]) end
  wanted.changes = own.changes
  if own.kind ~= "number" or wanted.sort == own.sort and wanted.boxed == own.boxed and ranges.within(wanted, own) then
    return own
  end
  self.t.is_stable, wanted.changes = false, own.changes + 1
  local range = own.changes >= EXACT_STEPS and ranges.widen(own, wanted) or wanted
  wanted.lo, wanted.hi = range.lo, range.hi
  return wanted
end

---@param self table A perigee.Meeting that has yet to start.
---@return perigee.State
local function meet(self)
  self.made, self.parts, self.postponed = {}, {}, {}
  local function join_part(get)
    local lists = {}
    for n, state in ipairs(self.states) do lists[n] = get(state) end
    return join_lists(self, lists)
  end
  local met = { frames = {}, facts = {}, block = translation.new_block() }
  for depth = 1, #self.states[1].frames do
    met.frames[depth] = join_part(function(state) return state.frames[depth] end)
  end
  met.results = join_part(function(state) return state.results end)
  for _, finish in ipairs(self.postponed) do finish() end
  for made, parts in pairs(self.is_closing and self.parts or {}) do
    if made.is_copy and parts[1] and not parts[1].is_copy then self.t.is_stable = false end
  end
  return met
end

--- Goes on from where these paths meet.
---@param t perigee.Translation
---@param states perigee.State[]
function paths.merge(t, states)
  t.state = states[1] or t.abandon_path()
  if #states == 1 then return end
  local count = 0
  for _, state in ipairs(states) do count = math.max(count, #state.results) end
  for _, state in ipairs(states) do
    for n = #state.results + 1, count do state.results[n] = values.MISSING end
  end
  t.state = meet({ t = t, states = states, join_nodes = join_forward })
  for node, range in pairs(states[1].facts) do
    for n = 2, #states do range = range and states[n].facts[node] and ranges.hull(range, states[n].facts[node]) end
    t.state.facts[node] = range
  end
  for _, state in ipairs(states) do state.block.next = t.state.block end
end

--- Enters a loop, and gives the state at its header.
---@param t perigee.Translation
---@param loop table Its place.
---@return perigee.State
function paths.enter_loop(t, loop)
  local entering, from = t.state, t.state.block
  loop.phis = {}
  if loop.template then
    t.state = meet({ t = t, states = { entering, loop.template }, join_nodes = join_entering, loop = loop })
  end
  t.state.facts, t.state.block = loop.forgets and {} or entering.facts, translation.new_block()
  from.next = t.state.block
  return translation.copy_state(t.state)
end

--- Leads paths back to a loop's header. Its facts hold on them too, unless a `goto` enters the loop elsewhere.
---@param t perigee.Translation
---@param loop table
---@param header perigee.State
---@param states perigee.State[]
function paths.close_loop(t, loop, header, states)
  for _, state in ipairs(states) do
    state.block.next = header.block
    for node, range in pairs(header.facts) do
      if not ranges.within(state.facts[node] or node, range) then t.is_stable, loop.forgets = false, true end
    end
  end
  loop.template =
    meet({ t = t, states = { header, unpack(states) }, join_nodes = join_closing, loop = loop, is_closing = true })
end

--- The states in which a condition holds and in which it does not. One that cannot occur is nil.
---@param t perigee.Translation
---@param condition perigee.Node
---@return perigee.State?
---@return perigee.State?
function paths.branch(t, condition)
  local state, from = t.state, t.state.block
  if condition.value ~= nil then return condition.value and state or nil, not condition.value and state or nil end
  if condition.op == "not" then
    local fails, holds = paths.branch(t, condition.args[1])
    return holds, fails
  end
  local other = translation.copy_state(state)
  state.block, other.block = translation.new_block(), translation.new_block()
  from.condition, from.next, from.otherwise = condition, state.block, other.block
  numbers.assume(state, condition, true)
  numbers.assume(other, condition, false)
  return state, other
end

--- Calls `fn` on a path of its own for each option of the union at one position in its arguments, and merges the
--- results. Any object that the caller holds is out of date afterwards.
---@param t perigee.Translation
---@param arguments perigee.Value[]
---@param position integer
---@param fn fun(t: perigee.Translation, ...: perigee.Value): ...
---@return perigee.Value ...
function paths.split(t, arguments, position, fn)
  local selector, ids, ends = arguments[position].selector, values.sorted_keys(arguments[position].options), {}
  local rest, context = t.state --[[@as perigee.State?]], t.context
  t.state.results = arguments
  for n, id in ipairs(ids) do
    if not rest then break end
    t.state = rest
    local own
    own, rest = paths.branch(t, n == #ids and t:constant(true) or numbers.compare(t, "equal", selector, t:constant(id)))
    if own then
      local given = own.results
      t.state, t.context, own.results, given[position] = own, t:place(-id), {}, given[position].options[id]
      t:follow(function()
        local results = { fn(t, unpack(given)) }
        ends[#ends + 1], t.state.results = t.state, results
      end)
      t.context = context
    end
  end
  paths.merge(t, ends)
  return paths.take_results(t)
end

---@param t perigee.Translation
---@return perigee.Value ...
function paths.take_results(t)
  local results = t.state.results
  t.state.results = {}
  return unpack(results)
end

return paths
