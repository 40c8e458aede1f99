-- The loop that `perigee` runs when it has no script: read an entry, run it, show its values.

local ffi = require("ffi")
local gpu = require("perigee")
local C = require("perigee.clib")
local errors = require("perigee.errors")
local interrupt = require("perigee.cli.interrupt")
local open_editor = require("perigee.cli.editor")
local session = require("perigee.cli.session")
local show = require("perigee.cli.show")

ffi.cdef('int perigee_isatty(int) __asm__("isatty");')

local EINTR = 4
local STATUS_INTERRUPTED = 130
local MAX_FRAMES = 12

local stdin, stdout, stderr = io.stdin, io.stdout, io.stderr

---@param descriptor integer
---@return boolean
local function is_terminal(descriptor) return (ffi.C --[[@as any]]).perigee_isatty(descriptor) == 1 end

---@class perigee.Input
---@field read fun(self: perigee.Input, prompt: string, earlier: string): string?, boolean? The line; Ctrl-C.
---@field remember fun(self: perigee.Input, entry: string)
---@field close fun(self: perigee.Input)

---@param prompts file*? Where they go.
---@return perigee.Input
local function plain_input(prompts)
  ---@param prompt string
  local function read(_, prompt)
    if prompts then
      prompts:write(prompt)
      prompts:flush()
    end
    local line, _, code = stdin:read("*l")
    if prompts and not line then prompts:write("\n") end
    return line, code == EINTR
  end
  return { read = read, remember = function() end, close = function() end }
end

---@param interactive boolean
---@return perigee.Input
local function open_input(interactive)
  if not interactive then return plain_input() end
  if not is_terminal(1) then return plain_input(stderr) end
  stdout:write(("Perigee %s, loaded as gpu. help() lists it, and Ctrl-D quits.\n"):format(gpu._VERSION))
  local editor, problem = open_editor()
  if not editor then stderr:write("perigee: no line editing: ", problem, "\n") end
  return editor or plain_input(stdout)
end

--- The error, and the calls in the user's code that led to it, unless it came straight from the entry.
---@param problem any
---@return string
local function format_error(problem)
  local shown, message = true, problem
  if type(problem) ~= "string" then shown, message = pcall(show, problem) end -- There is no room after an overflow.
  local lines, level = { shown and message or "an error that cannot be shown" }, 2
  local frame = debug.getinfo(level, "Sln")
  while frame and #lines <= MAX_FRAMES do
    if errors.is_users(frame) then
      local caller = debug.getinfo(level + 1, "S") -- A name is what the caller calls it, so ours mean nothing.
      local name = frame.name and caller and errors.is_users(caller) and (" in %s"):format(frame.name) or ""
      lines[#lines + 1] = ("  at %s:%d%s"):format(frame.short_src, frame.currentline, name)
    end
    level = level + 1
    frame = debug.getinfo(level, "Sln")
  end
  if frame then lines[#lines + 1] = "  ..." end
  return #lines > 2 and table.concat(lines, "\n") or lines[1]
end

---@param ... any
local function print_values(...)
  if select("#", ...) == 0 then return end
  if type((...)) ~= "nil" then session.defaults._ = (...) end
  stdout:write((show(...):gsub("\n$", "")), "\n")
end

---@param text string
local function print_error(text)
  stdout:flush()
  stderr:write(text, "\n")
end

---@param fn function
---@return boolean ok
local function attempt(fn)
  local ok, problem = interrupt.call(fn, format_error)
  if not ok then print_error((interrupt.occurred() and "\n" or "") .. tostring(problem)) end
  stdout:flush()
  return ok
end

--- How many kernels had been launched when Ctrl-C last came. Their work may never end.
local abandoned = nil

--- Runs an entry and waits for its work, so that a kernel's error is shown under it. A fault is shown once.
---@param entry function
---@return boolean ok
local function run(entry)
  local ok = attempt(function() print_values(entry()) end)
  if not interrupt.occurred() and gpu.stats().launches ~= abandoned and C.perix_faulted_device() < 0 then
    ok = attempt(gpu.sync) and ok
  end
  if interrupt.occurred() then abandoned = gpu.stats().launches end
  return ok
end

--- Reads lines until they compile, or cannot.
---@param input perigee.Input
---@return function? entry
---@return string? problem
---@return ("cancel"|"end")? event
local function read_entry(input)
  local earlier = ""
  local entry, problem, unfinished
  repeat
    local line, cancelled = input:read(earlier == "" and "> " or ">> ", earlier)
    if cancelled then return nil, nil, "cancel" end
    if not line then return nil, problem, "end" end
    entry, problem, unfinished = session.compile(earlier .. line)
    if not unfinished then input:remember(earlier .. line) end
    earlier = earlier .. line .. "\n"
  until not unfinished
  return entry, problem
end

--- Without a terminal nobody is watching, so an error shows in the status and Ctrl-C ends the run.
---@return integer status
local function loop()
  local interactive, status = is_terminal(0), 0
  local input = open_input(interactive)
  repeat
    local entry, problem, event = read_entry(input)
    if problem then print_error(problem) end
    local ok = not problem and (not entry or run(entry))
    if not interactive and interrupt.occurred() then return STATUS_INTERRUPTED end
    if not interactive and not ok then status = 1 end
  until event == "end" and not (interactive and problem)
  input:close()
  return status
end

--- Shown by itself, it says how to call it.
local help = setmetatable({}, {
  __call = function(_, ...) gpu.help(...) end,
  __tostring = function() return 'help() lists every name, and help("sum") or help(gpu.sum) describes one.' end,
})

return function()
  session.defaults.help = help
  rawset(_G, "gpu", gpu)
  local status = loop()
  if status ~= 0 then os.exit(status, true) end
end
