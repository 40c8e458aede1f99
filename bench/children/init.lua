-- Runs the scripts of this folder, each in a new process.

local C = require("perigee.clib")

local children = {}

-- Without the second variable, NVRTC would answer from the driver's own cache.
local COLD = 'cache=$(mktemp -d); trap \'rm -r "$cache"\' EXIT; PERIGEE_CACHE_DIR=$cache CUDA_CACHE_DISABLE=1 '

---@param word string
---@return string
function children.quoted(word) return "'" .. word:gsub("'", "'\\''") .. "'" end

---@param name string Of a script in children/.
---@param cold boolean? Whether its kernel cache is to be empty.
---@return string
function children.command(name, cold)
  local quoted = children.quoted
  local script = assert(package.searchpath("bench.children." .. name, package.path))
  local words = { quoted(package.path), quoted(package.cpath), quoted(os.getenv("LUAJIT") or "luajit"), quoted(script) }
  return (cold and COLD or "") .. ("LUA_PATH=%s LUA_CPATH=%s %s %s"):format(unpack(words))
end

--- Runs a command. The time is to its first line, since tearing a context down is no part of starting.
---@param line string
---@return number seconds
---@return string first
---@return string second
function children.run(line)
  local start = C.perix_now()
  local pipe = assert(io.popen(line))
  local output = pipe:read("*l")
  local seconds = C.perix_now() - start
  pipe:close()
  return seconds, assert(output, "the child process printed nothing"):match("(%S+)%s*(%S*)")
end

return children
