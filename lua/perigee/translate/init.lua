-- Translates a Lua function, for the kinds of values that it is given. docs/translator.md describes the stages.

local errors = require("perigee.errors")
local evaluate = require("perigee.translate.evaluate")
local inputs = require("perigee.translate.inputs")
local library = require("perigee.translate.library")
local paths = require("perigee.translate.paths")
local precision = require("perigee.translate.precision")
local tables = require("perigee.translate.tables")
local textures = require("perigee.translate.textures")
local threads = require("perigee.translate.threads")
local translation = require("perigee.translate.translation")

local translate = {}

jit.off(true, true)

---@class perigee.TranslationOptions
---@field where string What messages start with.
---@field checks boolean Whether indices are checked.
---@field float ("float32"|"float64")?
---@field rank integer? Of the threads. Nil for a function of single elements.
---@field is_wide boolean? There may be 2^30 threads along a dimension, or more.
---@field argument (fun(t: perigee.Translation, register: integer): perigee.Value?)? Gives an argument in
--- place of the value in its register.
---@field finish (fun(t: perigee.Translation, ...: perigee.Value))? Is given the results.
---@field site string? Where the function is defined.

---@class perigee.Translated
---@field blocks perigee.Block[]
---@field nodes perigee.Node[] Those that are live.
---@field shared perigee.ArraySource[]
---@field float "f32"|"f64"
---@field guard perigee.Code

--- Each pass but the last widens the type of some variable of a loop. Only a table that keeps growing needs this many.
local MAX_PASSES = 100

local BUILTINS = {}
for _, rules in ipairs({ library, textures, threads }) do
  for fn, value in pairs(rules) do BUILTINS[fn] = value end
end

---@param context table
local function forget_loops(context)
  context.template, context.forgets, context.phis = nil, nil, nil
  for key, inner in pairs(context) do
    if key ~= "fn" then forget_loops(inner) end
  end
end

---@param t perigee.Translation
---@param known table<integer, perigee.Value> What earlier passes have imported.
---@param registers table
---@return perigee.Value ... The function and its arguments.
local function import(t, known, registers)
  local given = {}
  for register = 1, registers.n do
    local name = register == 1 and "the function" or debug.getlocal(registers[1], register - 1)
    given[register] = register > 1 and t.options.argument and t.options.argument(t, register) or known[register]
    if not given[register] then
      known[register] = t.inputs:import(register, name or ("argument %d"):format(register - 1))
      given[register] = known[register]
    end
  end
  return unpack(given)
end

--- It is repeated until what it has assumed is what it finds.
---@param t perigee.Translation
---@param given perigee.Value[]
---@param registers table
---@return perigee.Block entry
local function run_pass(t, given, registers)
  local entry, float = translation.new_block(), t:float_type()
  t.state = { frames = {}, results = {}, facts = {}, block = entry }
  t.steps, t.failure, t.is_stable, t.exact_uses, t.integer_uses, t.shared = 0, nil, true, {}, {}, {}
  t:follow(function()
    local results = { t:call(import(t, given, registers)) }
    if t.options.finish then t.options.finish(t, unpack(results)) end
  end)
  -- What is refused may lie behind a flag that is not set.
  if precision.find_integers(t) or t.has_new_constants or t.shared[1] and t:float_type() ~= float
    or t.failure and t.is_stable and t.inputs:pin_flags() then
    t.is_stable, t.has_new_constants = false, false
    forget_loops(t.context)
  end
  return entry
end

--- It raises if the function does what a kernel cannot.
---@param registers table The function and its arguments, their count `n`, and the world `w`.
---@param options perigee.TranslationOptions
---@return perigee.Translated
function translate.run(registers, options)
  local t, given, entry = translation.new(options), {}, nil
  local info = debug.getinfo(registers[1], "S")
  options.site = ("%s:%d"):format(info.short_src, info.linedefined)
  t.inputs, t.leaves = inputs.new(t, registers, BUILTINS), {}
  t.call, t.index, t.length, t.split = evaluate.call, tables.index, tables.length, paths.split
  for _ = 1, MAX_PASSES do
    entry = run_pass(t, given, registers)
    if t.is_stable or t.steps > evaluate.MAX_STEPS then break end
  end
  if t.failure then errors.raise("%s: %s: %s", options.where, t.failure.site, t.failure.message) end
  if not t.is_stable then
    errors.raise("%s: %s: this loop keeps changing the shape of a table; keep numbers in a list of a fixed length",
      options.where, t.unsettled or options.site)
  end
  local blocks, nodes = precision.settle(t, entry --[[@as perigee.Block]])
  return {
    blocks = blocks, nodes = nodes, shared = t.shared, float = t:float_type() == "float64" and "f64" or "f32",
    guard = t.inputs.guard,
  }
end

return translate
