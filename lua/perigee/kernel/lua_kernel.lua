-- Kernels that are written in Lua. Each is translated and built for the kinds of values that it is launched with.

local ffi = require("ffi")
local C = require("perigee.clib")
local builds = require("perigee.translate.builds")
local code = require("perigee.code")
local dispatch = require("perigee.dispatch")
local errors = require("perigee.errors")
local frames = require("perigee.kernel.frame")
local generators = require("perigee.generator")
local geometry = require("perigee.kernel.geometry")
local lazy = require("perigee.lazy")
local marshal = require("perigee.kernel.marshal")
local options = require("perigee.options")
local rng = require("perigee.kernel.marshal.rng")
local status = require("perigee.status")
local streams = require("perigee.stream")
local worlds = require("perigee.translate.world")

local lua_kernel = {}

---@class perigee.LuaKernelOptions
---@field name string? For messages and the profiler.
---@field check_bounds boolean? Whether indices are checked. They are if it is left out.
---@field float ("float32"|"float64")? If left out, float64 if any array is, and else float32.

---@class perigee.LuaKernel
---@field name string
---@field launch fun(self: perigee.LuaKernel, config: perigee.LuaLaunchConfig, ...: any)
---@field source fun(self: perigee.LuaKernel, ...: any): string
---@field package _fn function
---@field package _parameters number
---@field package _options perigee.LuaKernelOptions
---@field package _world perigee.World
---@field package _spare table|false
---@field package _builds perigee.BuildList
local Kernel = {}
local metatable = {
  __index = Kernel,
  __call = function(self) errors.raise("%s: to run a kernel, write kernel:launch({ over = n }, ...)", self.name) end,
  __tostring = function(self) return "kernel " .. self.name end,
}

---@class perigee.KernelBuild: perigee.Build
---@field name string
---@field text string
---@field frame perigee.Frame
---@field write fun(registers: table, constants: any[]): boolean Marshals the leaves.
---@field writers any[] Its constants.
---@field module any The perix_module, once it has been launched.
---@field kernel any

local OPTIONS = { name = "string", check_bounds = "boolean", float = "string" }
--- What every CUDA device takes.
local MAX_ARGUMENT_BYTES = 4096

local SCALARS = {
  bool = { "bool", 1 }, i32 = { "integer", 4 }, i64 = { "integer", 8 }, f32 = { "float", 4, "float32" },
  f64 = { "float", 8, "float64" }, u64 = { "integer", 8, texture = true },
}

--- The type of an argument, with its writer.
---@param argument perigee.KernelArgument
---@param is_written boolean
---@return table
local function type_of(argument, is_written)
  local scalar, array = SCALARS[argument.type], argument.array
  if not array then
    local made = scalar and { kind = scalar[1], size = scalar[2], name = scalar[3], signed = scalar[1] == "integer" }
      or { kind = "struct", size = 16, rng = true }
    made.texture = scalar and scalar.texture
    marshal.writer_for(made)
    return made
  end
  local rank, alignment = #array.extents, ffi.alignof(array.dtype.ctype) --[[@as integer]]
  return { kind = "struct", size = 8 + 16 * rank, rank = rank, writer = function(frame, offset, value)
    local arg = frames.add_pointer_arg(frame, offset, C.PERIX_VIEW, alignment, is_written)
    arg.array, arg.count, arg.group = value, rank, 1
  end }
end

---@param registers table
---@param self perigee.LuaKernel
---@return perigee.KernelBuild
local function make_build(registers, self)
  local variant, checks = registers.variant, self._options.check_bounds ~= false
  local translated = builds.translate(registers, {
    where = self.name, checks = checks, float = self._options.float, rank = variant % C.PERIX_WIDE,
    is_wide = variant % C.PERIX_FLAT >= C.PERIX_WIDE,
  })
  translated.guard:require("r.variant == %d", variant)
  local source = lazy.require("perigee.translate.kernel").write(translated, variant, checks)
  if source.size > MAX_ARGUMENT_BYTES then
    errors.raise("%s: the numbers and arrays that it reads take %d bytes, of at most %d; put the numbers in an array",
      self.name, source.size, MAX_ARGUMENT_BYTES)
  end
  local frame = frames.new(self.name, { { offset = 0, type = { kind = "struct", size = source.size } --[[@as any]] } },
    false)
  local write, leaves = code.new(), {}
  frame.roots, frame.c.geometry, frame.c.reports = {}, geometry.current, source.reports
  frames.reserve(frame, #source.arguments)
  for n, argument in ipairs(source.arguments) do
    local type = type_of(argument, source.written[argument.array] == true)
    frame.roots[n] = { name = argument.name or "generator", offset = argument.offset, type = type }
    if type.rng then frame.draw_states = {} end
    leaves[#leaves + 1] = argument.register
    local value = argument.register and ("r[%d]"):format(argument.register)
      or argument.value and write:literal(argument.value)
    write:add("%s(%s, %d, %s)", write:literal(type.writer), write:literal(frame), argument.offset, value
      or "r.generator")
  end
  return builds.seal({
    name = self.name, text = source.text, frame = frame, write = write:compile(), writers = write.constants,
    leaves = leaves,
  }, translated)
end

--- By their source.
---@type table<string, any>
local modules = setmetatable({}, { __mode = "v" })

---@param build perigee.KernelBuild
local function compile(build)
  local where, module = build.name, modules[build.text]
  if not module then
    status.call(where, C.perix_release_deferred) -- Unloads the modules that have been collected.
    module = ffi.gc(ffi.new("perix_module"), C.perix_module_release)
    status.call(where, C.perix_module_open, module, build.text, "<lua>", "", 0, "", 0)
    C.perix_module_set_translated(module)
    status.call(where, C.perix_module_require, module, C.PERIX_KERNEL, nil)
  end
  local out = ffi.new("perix_kernel *[1]")
  status.call(where, C.perix_module_kernel, module, where, out)
  modules[build.text], build.module, build.kernel = module, module, out[0]
end
jit.off(compile)

--- If a finalizer launches a Lua kernel during marshalling, this starts over.
---@param build perigee.KernelBuild
---@param given perigee.LuaLaunchConfig
---@param registers table
---@param generation integer? That of the geometry, if it has been read.
---@return integer status
local function attempt(build, given, registers, generation)
  if geometry.generation ~= generation then geometry.read(build.name, given) end
  local frame, stream = build.frame, rawget(given, "stream")
  generation, frame.count, frame.draw_count = geometry.generation, 0, 0
  if frame.draw_states then registers.generator = rawget(given, "generator") or generators.default end
  build.write(registers, build.writers)
  frame.c.stream = stream and streams.pointer(build.name, stream)
  if dispatch.watcher then dispatch.show_launch(frame) end
  if geometry.generation ~= generation then return attempt(build, given, registers) end
  frame.c.pointer_arg_count = frame.count
  local outcome = C.perix_launch(build.module, build.kernel, frame.c)
  if outcome == 0 and frame.draw_states then rng.advance(frame) end
  return outcome
end

--- The frame holds bare addresses of the arrays. The registers keep those alive, since a retry needs them.
---@param build perigee.KernelBuild
---@param given perigee.LuaLaunchConfig
---@param registers table
---@param generation integer?
function lua_kernel.submit(build, given, registers, generation)
  if not build.kernel then compile(build) end
  local outcome = attempt(build, given, registers, generation)
  if outcome ~= 0 then frames.recover(build.frame, outcome, attempt, build, given, registers) end
end

---@param self perigee.LuaKernel
local function refuse_count(self)
  local count = self._parameters
  errors.raise("%s: expected %d argument%s after the configuration, got more", self.name, count, count == 1 and ""
    or "s")
end

--- The build for a launch whose geometry has this variant. Its guard fills the registers.
---@param self perigee.LuaKernel
---@param variant integer
---@param registers table
---@return perigee.KernelBuild
local function find_build(self, variant, registers)
  if registers.n - 1 > self._parameters then refuse_count(self) end
  registers.variant = variant
  return (builds.find(self._builds, registers, make_build, self))
end

---@param where string
---@param self any
local function check_self(where, self)
  if getmetatable(self) ~= metatable then errors.raise("%s: call it with a colon, as k:%s(...)", where, where) end
end

---@param self perigee.LuaKernel
---@param config perigee.LuaLaunchConfig
---@param registers table
local function interpret(self, config, registers)
  if registers.n - 1 > self._parameters then refuse_count(self) end
  lazy.require("perigee.kernel.interpret").run(self.name, self._fn, config, unpack(registers, 2, registers.n))
end

-- A launch takes the spare table of registers away while it uses it, because a finalizer may launch too.
local LAUNCH = [[
local geometry, check_self, refuse_count, interpret, find_build, submit, clear = ...
local read, select, type = geometry.read, select, type
return function(self, config, $parameters)
  check_self("launch", self)
  local variant, generation, world, fn = read(self.name, config), geometry.generation, self._world, self._fn
  local r = self._spare or {}
  self._spare = false
  $gather
  if type(extra) ~= "nil" then refuse_count(self) end
  if config.interpret then return interpret(self, config, r) end
  submit(find_build(self, variant, r), config, r, generation)
  clear(r)
  self._spare = r
end]]

--- By the number of parameters.
---@type table<number, function>
local launchers = {}

---@param count number
---@return function
local function launcher_for(count)
  local parameters, gather = builds.gathering(count)
  launchers[count] = launchers[count] or marshal.instantiate("lua launch", LAUNCH,
    { parameters = parameters, gather = gather },
    geometry, check_self, refuse_count, interpret, find_build, lua_kernel.submit, require("table.clear"))
  return launchers[count]
end

--- What a launch does before it submits, in any world.
---@param self perigee.LuaKernel
---@param world perigee.World
---@param variant integer
---@param ... any
---@return perigee.KernelBuild
---@return table registers
function lua_kernel.prepare(self, world, variant, ...)
  check_self("launch", self)
  local registers = builds.gather(world, self._fn, ...)
  while registers.n - 1 > self._parameters and type(registers[registers.n]) == "nil" do
    registers.n = registers.n - 1
  end
  if self._parameters < math.huge then registers.n = math.max(registers.n, self._parameters + 1) end
  return find_build(self, variant, registers), registers
end

--- The CUDA that a launch with these arguments would run. With no configuration before them, the threads have the
--- fewest dimensions that will do.
---@param ... any
---@return string
function Kernel:source(...)
  check_self("source", self)
  local first, problem = ..., nil
  if type(first) == "table" and select("#", ...) > 0
    and (rawget(first, "over") or rawget(first, "threads") or rawget(first, "grid"))
    and (select("#", ...) > self._parameters or self._parameters == math.huge) then
    return (lua_kernel.prepare(self, self._world, geometry.read(self.name, first), select(2, ...))).text
  end
  for rank = 1, C.PERI_MAX_RANK do
    local ok, found = pcall(lua_kernel.prepare, self, self._world, rank, ...)
    if ok then return found.text end
    problem = problem or found
  end
  error(problem, 0)
end

---@param fn function
---@param given perigee.LuaKernelOptions?
---@return perigee.LuaKernel
function lua_kernel.new(fn, given)
  given = options.check("kernel", given, OPTIONS)
  if given.float and given.float ~= "float32" and given.float ~= "float64" then
    errors.raise("kernel: option 'float' takes \"float32\" or \"float64\", got %s", errors.describe(given.float))
  end
  local info, name = debug.getinfo(fn, "Su"), (given.name or "kernel"):gsub("%z", "?")
  if info.what == "C" then errors.raise("kernel: expected a function that is written in Lua, got one in C") end
  local own, world = { check_bounds = given.check_bounds, float = given.float }, worlds.new()
  local count = info.isvararg and math.huge or info.nparams
  return setmetatable({
    name = name, launch = launcher_for(count), _fn = fn, _parameters = count, _options = own, _world = world,
    _spare = false,
    _builds = builds.of("kernel", fn, world, ("kernel %s %s %s"):format(own.check_bounds ~= false, own.float, name)),
  }, metatable)
end

return lua_kernel
