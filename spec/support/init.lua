-- What the specs share: the device under test, error checks, scratch folders and child processes.

local assert = require("luassert")
local gpu = require("perigee")

local support = {}

support.device = gpu.zeros({ 0 }).device
support.on_gpu = support.device:find("^cuda") ~= nil

support.MEMORY_KINDS = { "device", "host", "unified" }

-- 1, 2, 3 and so on in the given shape, made with no kernel.
function support.counting(shape, dtype, memory)
  local count, values = 1, {}
  for _, extent in ipairs(shape) do count = count * extent end
  for i = 1, count do values[i] = i end
  return gpu.array(values, { dtype = dtype, memory = memory }):reshape(shape)
end

-- Asserts that `fn` raises an error that holds each of the plain `parts` and points at a line of `fn` itself.
-- A tail call drops its frame, so `fn` must not `return` the failing call.
function support.raises(fn, ...)
  local ok, message = pcall(fn)
  assert.is_false(ok, "expected an error")
  local info = debug.getinfo(fn, "S")
  local file, line = message:match("^(.-):(%d+): ")
  assert.equal(info.short_src, file, message)
  assert.is_true(tonumber(line) >= info.linedefined and tonumber(line) <= info.lastlinedefined, message)
  for _, part in ipairs({ ... }) do
    assert.truthy(message:find(part, 1, true), ("expected '%s' in: %s"):format(part, message))
  end
  return message
end

-- Lets go of everything that is unreachable, and of the owners that it kept.
function support.settle()
  jit.flush() -- A trace keeps the closures that it has inlined alive, and their upvalues.
  collectgarbage()
  collectgarbage()
  gpu.sync()
  collectgarbage()
  collectgarbage()
end

-- How much a counter of gpu.stats() grows while `fn` runs.
function support.growth(counter, fn)
  local before = gpu.stats()[counter]
  fn()
  return gpu.stats()[counter] - before
end

-- Calls `define(mode)` twice, to define the same specs for the compiler and for the interpreter.
function support.with_and_without_jit(define)
  local busted = require("busted")
  for _, mode in ipairs({ "on", "off" }) do
    busted.describe("", function()
      busted.lazy_setup(function()
        jit.flush()
        jit[mode]()
      end)
      busted.lazy_teardown(function() jit.on() end)
      define("with the JIT " .. mode)
    end)
  end
end

function support.quote(word)
  return "'" .. word:gsub("'", "'\\''") .. "'"
end

-- Runs a shell command; gives its stdout and stderr together, and its exit status.
function support.shell(command)
  local pipe = assert(io.popen("(" .. command .. ') 2>&1; echo " $?"'))
  local output, code = pipe:read("*a"):match("^(.*) (%d+)\n$")
  pipe:close()
  return output, tonumber(code)
end

function support.read(path)
  local file = assert(io.open(path, "rb"))
  local text = file:read("*a")
  file:close()
  return text
end

function support.write(path, text)
  local file = assert(io.open(path, "wb"))
  assert(file:write(text))
  assert(file:close())
  return path
end

-- Calls `fn` with a new empty folder, and removes the folder afterwards.
function support.with_folder(fn)
  local folder = support.shell("mktemp -d"):gsub("\n", "")
  local ok, problem = xpcall(fn, debug.traceback, folder)
  support.shell("chmod -R u+w " .. support.quote(folder) .. "; rm -rf " .. support.quote(folder))
  if not ok then error(problem, 0) end
end

-- The shell command that runs a script file in a new LuaJIT with this one's paths and device.
-- `env` adds variables; the value false removes one.
function support.command(path, env)
  local variables = { LUA_PATH = package.path, LUA_CPATH = package.cpath, PERIGEE_DEVICE = support.device }
  for name, value in pairs(env or {}) do variables[name] = value end
  local words = { "timeout 300 env" }
  for name, value in pairs(variables) do
    table.insert(words, value and #words + 1 or 2, value and name .. "=" .. support.quote(value) or "-u " .. name)
  end
  return table.concat(words, " ") .. " " .. (os.getenv("LUAJIT") or "luajit") .. " " .. support.quote(path)
end

-- Runs Lua code, with `gpu` and `ffi` in scope, in a new process; gives its output and exit status.
function support.run(code, env)
  local path = support.write(os.tmpname(), 'local gpu, ffi = require("perigee"), require("ffi"); ' .. code)
  local output, status = support.shell(support.command(path, env))
  os.remove(path)
  return output, status
end

return support
