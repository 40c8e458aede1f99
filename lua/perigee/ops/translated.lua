-- Lua functions of single elements: those of gpu.elementwise, which fuse, and the operators of reductions and scans.

local ffi = require("ffi")
local C = require("perigee.clib")
local builds = require("perigee.translate.builds")
local create = require("perigee.ops.create")
local dispatch = require("perigee.dispatch")
local dtype = require("perigee.dtype")
local elementwise = require("perigee.ops.elementwise")
local emit = require("perigee.translate.emit")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local lazy = require("perigee.lazy")
local memory = require("perigee.translate.memory")
local prelude = require("perigee.translate.prelude")
local ranges = require("perigee.translate.ranges")
local scope = require("perigee.scope")
local scratch = require("perigee.scratch")
local status = require("perigee.status")
local values = require("perigee.translate.values")
local worlds = require("perigee.translate.world")

local translated = {}

---@class perigee.FunctionBuild: perigee.Build
---@field name string
---@field dtype perigee.DType Of the result.
---@field op integer? Nil if the function needs a kernel of its own.
---@field source { blocks: perigee.Block[], float: string } What that has been written from.
---@field types table<integer, string> Of its operands, by register.
---@field is_costly boolean?
---@field partials table<integer, perigee.FunctionBuild>
---@field code string? That of an operator.
---@field wider perigee.DType? What an operator's elements have to be converted to first.

---@class perigee.ElementFunction
---@field name string
---@field fn function
---@field parameters number
---@field dtype perigee.DType?
---@field builds perigee.BuildList

local INT64 = dtype.by_name.int64
--- What makes a result worth storing, rather than computing again.
local COSTLY = { library = true, power = true, modulo = true, floor_divide = true }

---@param t perigee.Translation
---@param kind perigee.DType
---@return perigee.Scalar
local function scalar_of(t, kind)
  return memory.scalar(kind.kind, kind.size, kind.name)
    or t:refuse("a Lua function takes and gives real numbers and booleans, not %s", kind.name)
end

--- Translates the function, with an element in place of each array among its arguments.
---@param registers table
---@param where string
---@param choose fun(result: perigee.Value, common: perigee.DType): perigee.DType? The result's dtype.
---@return perigee.Translated
---@return perigee.DType?
local function translate(registers, where, choose)
  local common, chosen = nil, nil
  for register = 2, registers.n do
    local id = handle.is(registers[register]) and registers[register]._dtype
    if id then handle.check(where, registers[register]) end
    if id and dtype.by_id[id].kind == "struct" then
      errors.raise("%s: cannot compute with an array of structs", where)
    end
    common = id and dtype.by_id[common and C.perix_common_dtype(common.id, id) or id] or common
  end
  if not common then errors.raise("%s: at least one operand must be an array", where) end
  local found = builds.translate(registers, {
    where = where, checks = true,
    argument = function(t, register)
      if not handle.is(registers[register]) then return nil end
      return memory.receive(t, scalar_of(t, handle.dtype(registers[register])),
        { op = "element", args = {}, register = register })
    end,
    finish = function(t, result, surplus)
      local function is_node(option) return option.op ~= nil end
      if surplus then t:refuse("the function gives several results, and may give only one") end
      result = values.require(t, result or values.NIL, is_node, "the function must give a number or a boolean, not %s")
      if result.kind == "union" then t:refuse("the function gives a number on some paths and a boolean on others") end
      chosen = choose(result, common --[[@as perigee.DType]])
      if not chosen then return end
      local scalar = scalar_of(t, chosen)
      t:add({ op = "result", args = { memory.fit(t, scalar, result) }, scalar = scalar, is_effect = true })
    end,
  })
  for register = 2, registers.n do
    local array = handle.is(registers[register]) and registers[register]
    if array then
      found.guard:require('r.w.kind(r[%d]) == "array" and r[%d]._dtype == %d', register, register, array._dtype)
    end
  end
  return found, chosen
end

--- Writes the function's body, and gives the registers that it reads, in the order of their first use.
---@param found { blocks: perigee.Block[], float: string }
---@param result perigee.DType
---@param leaves integer[] Those that it is given in any case.
---@param spell fun(place: integer, node: perigee.Node): string, string A leaf's text and type.
---@return string body
---@return boolean reports
local function write_body(found, result, leaves, spell)
  local places = {}
  for place, register in ipairs(leaves) do places[register] = place end
  local function leaf(_, node)
    if not places[node.register] then
      leaves[#leaves + 1] = node.register
      places[node.register] = #leaves
    end
    return spell(places[node.register], node)
  end
  local type = result.half and "f32" or (memory.scalar(result.kind, result.size) --[[@as perigee.Scalar]]).spelt
  return emit.body(found.blocks, found.float, { leaf = leaf, sink = "lua::sink_at(sink)",
    failed = ("return %s();"):format(type) })
end

--- Whether it does more than compute a value from its operands.
---@param found perigee.Translated
---@return perigee.Node?
local function find_outside_use(found)
  for _, node in ipairs(found.nodes) do
    if node.op == "view" or node.op == "texture" or node.op == "print" then return node end
  end
end

---@param kind perigee.DType
---@return string
local function widened(kind) return kind.half and "f32" or (memory.scalar(kind.kind, kind.size) --[[@as any]]).spelt end

-- ---- gpu.elementwise ----

local Build = { __tostring = function(self) return self.name end }

--- Gives a build its operation, unless that would have too many operands.
---@param build perigee.FunctionBuild
---@param source { blocks: perigee.Block[], float: string }
local function define_op(build, source)
  local function spell(place, node) return "x" .. place, build.types[node.register] end
  local body, reports = write_body(source, build.dtype, build.leaves, spell)
  if #build.leaves > C.PERIX_MAX_OPERANDS then return end
  local parameters, op = {}, ffi.new("int32_t[1]")
  for place, register in ipairs(build.leaves) do parameters[place] = ("%s x%d"):format(build.types[register], place) end
  status.call(build.name, C.perix_op_define_translated, body, table.concat(parameters, ", "), #parameters,
    build.dtype.id, build.is_costly == true, reports, op)
  build.op, build.source = op[0], source
end

---@param registers table
---@param self perigee.ElementFunction
---@return perigee.FunctionBuild
local function make_elementwise(registers, self)
  local found, result = translate(registers, self.name, function(value, common)
    if self.dtype or value.kind == "boolean" then return self.dtype or dtype.by_name.bool end
    return value.sort == "whole" and common.kind ~= "bool" and common or dtype.float_of(common)
  end)
  result = result or self.dtype or dtype.by_name.float32
  local build = setmetatable({ name = self.name, dtype = result, leaves = {}, types = {}, partials = {} }, Build)
  if find_outside_use(found) then return builds.seal(build, found) end
  for register = 2, registers.n do
    build.leaves[#build.leaves + 1] = handle.is(registers[register]) and register or nil
  end
  local function type_in(register)
    local kind = registers.w.kind(registers[register])
    return kind == "array" and widened(handle.dtype(registers[register])) or kind == "boolean" and "bool" or "f64"
  end
  for register = 2, table.maxn(registers) do build.types[register] = type_in(register) end
  for _, node in ipairs(found.nodes) do build.is_costly = build.is_costly or COSTLY[node.op] or node.loop ~= nil end
  define_op(build, { blocks = found.blocks, float = found.float })
  return builds.seal(build, found)
end

--- The build that gives the derivative of another's result by one of its leaves.
---@param build perigee.FunctionBuild
---@param place integer
---@return perigee.FunctionBuild
function translated.partial(build, place)
  if not build.partials[place] then
    local made = setmetatable({
      name = build.name, dtype = build.dtype, leaves = build.leaves, types = build.types, is_costly = true,
      partials = {},
    }, Build)
    local blocks = lazy.require("perigee.translate.derivative").of(build.source.blocks, build.leaves[place])
    define_op(made, { blocks = blocks, float = build.source.float })
    build.partials[place] = made
  end
  return build.partials[place]
end

--- Only a function that has an `op` can be applied.
---@param build perigee.FunctionBuild
---@param registers table
---@return perigee.Array
local function apply(build, registers)
  local result, temp = handle.new(), scratch.take()
  for place, register in ipairs(build.leaves) do
    temp.operands[place - 1] = elementwise.operand(build.name, temp.scalars, place - 1, registers[register])
  end
  local code = C.perix_apply_list(result, build.op, temp.operands, temp.scalars)
  if code ~= 0 then
    status.recover(build.name, code, function(_) return C.perix_apply_list(result, build.op, temp.operands,
      temp.scalars) end, registers)
  end
  scratch.give(temp)
  return result
end

--- The same with the leaves as arguments, which is how a graph or a gradient sees the call.
---@param build perigee.FunctionBuild
---@param ... any
---@return perigee.Array
function translated.apply(build, ...) return apply(build, builds.fill(build, ...)) end

--- Computes the result at once, with a thread for each element.
---@param self perigee.ElementFunction
---@param result perigee.DType
---@param ... any
---@return perigee.Array
local function launch(self, result, ...)
  local given, model = { ... }, nil
  for _, operand in ipairs(given) do
    if handle.is(operand) then model = model and model:logical_and(operand) or operand end
  end
  local out = create.empty(model.shape, { dtype = result.name, device = model.device })
  local shape = #model.shape > 0 and model.shape or { 1 }
  for n, operand in ipairs(given) do given[n] = handle.is(operand) and operand:expand(shape) or operand end
  local kernel = lazy.require("perigee.kernel.lua_kernel").new(prelude.map, { name = self.name })
  kernel:launch({ over = shape }, out:reshape(shape), self.fn, unpack(given))
  return out
end

---@param self perigee.ElementFunction
---@param world perigee.World
---@param ... any
---@return perigee.FunctionBuild
---@return table registers
function translated.prepare(self, world, ...)
  local count = select("#", ...)
  if count > self.parameters then
    errors.raise("%s: takes %d operand%s, got %d; there is no output argument", self.name, self.parameters,
      self.parameters == 1 and "" or "s", count)
  end
  local registers = builds.gather(world, self.fn, ...)
  return builds.find(self.builds, registers, make_elementwise, self), registers
end

--- What is behind each function that `define` has given.
---@type table<function, perigee.ElementFunction>
translated.defined = setmetatable({}, { __mode = "kv" })

---@param fn function
---@param name string
---@param result perigee.DType?
---@return fun(...: perigee.Operand): perigee.Array
function translated.define(fn, name, result)
  local info, world = debug.getinfo(fn, "Su"), worlds.new()
  local self = {
    name = name, fn = fn, dtype = result, parameters = (info.isvararg or info.what == "C") and math.huge
      or info.nparams,
    builds = builds.of("elementwise", fn, world, ("elementwise %s %s"):format(result and result.id, name)),
  }
  local function made(...)
    local build, registers = translated.prepare(self, world, ...)
    if not build.op then return (scope.run_as(name, launch, self, build.dtype, ...)) end
    if dispatch.current then return dispatch.current(translated.apply, build, builds.leaves_of(build, registers)) end
    return apply(build, registers)
  end
  translated.defined[made], dispatch.transparent[made] = self, true
  return made
end

-- ---- Operators ----

--- Partial results have the elements' dtype, so that must hold whatever the function gives.
---@param result perigee.Value
---@param own perigee.DType
---@return perigee.DType
local function dtype_for_operator(result, own)
  if own.kind == "float" or result.kind == "boolean" or own.kind == "bool" then return own end
  if result.sort ~= "whole" then return dtype.by_name.float64 end
  local past = 2 ^ (8 * own.size - (own.kind == "signed" and 1 or 0))
  local fits = ranges.within(result --[[@as any]], { lo = own.kind == "signed" and -past or 0, hi = past - 1 })
  return (fits or own.size == 8) and own or INT64
end

---@param registers table
---@param where string
---@return perigee.FunctionBuild
local function make_operator(registers, where)
  local own = handle.dtype(registers[2])
  local build = { name = where, dtype = own, leaves = { 2, 3 } }
  local found = translate(registers, where, function(result)
    local needed = dtype_for_operator(result, own)
    build.wider = needed ~= own and needed or nil
    return not build.wider and own or nil
  end)
  if build.wider then return builds.seal(build, found) end
  local outside = find_outside_use(found)
  if outside then
    errors.raise("%s: an operator cannot %s; do that before, with gpu.elementwise", where,
      outside.array and ("use the array '%s'"):format(outside.array.name)
        or outside.op == "texture" and "sample a texture" or "print")
  end
  build.code = write_body(found, own, build.leaves, function(place)
    return place <= 2 and "x" .. place or ("numbers[%d]"):format(place - 3), place <= 2 and widened(own) or "f64"
  end)
  if #build.leaves - 2 > C.PERIX_OPERATOR_NUMBERS then
    errors.raise("%s: an operator can read at most %d numbers of the host's, and this one reads %d", where,
      C.PERIX_OPERATOR_NUMBERS, #build.leaves - 2)
  end
  return builds.seal(build, found)
end

--- The operator for an array's elements, and the dtype that those must be converted to, if any.
---@param where string
---@param world perigee.World
---@param fn function
---@param array perigee.Array
---@return perigee.Operator
function translated.operator(where, world, fn, array)
  local list, wider = builds.of(where, fn, world, where), nil
  while true do
    local sample = wider and create.empty(0, { dtype = wider.name, device = array.device }) or array
    local registers = builds.gather(world, fn, sample, sample)
    local build = builds.find(list, registers, make_operator, where)
    if wider then sample:free() end
    if build.code then
      local info = debug.getinfo(fn, "S")
      local name = ("the function at %s:%d"):format(info.short_src, info.linedefined)
      local c = ffi.new("perix_operator", build.code, name) --[[@as any]]
      for place = 3, #build.leaves do c.numbers[place - 3] = world.pin(registers[build.leaves[place]]) end
      return { c = c, texts = { build.code, name }, dtype = wider and wider.name }
    end
    wider = build.wider
  end
end

return translated
