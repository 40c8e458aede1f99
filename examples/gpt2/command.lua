-- The command line of the scripts in this folder.

local command = {}

--- Ends the program with a message, and no traceback.
---@param format string
---@param ... any
function command.fail(format, ...)
  io.stderr:write(format:format(...), "\n")
  os.exit(1)
end

--- Calls a function that reads the user's files, and ends the program with the message of any error.
---@param fn function
---@param ... any
---@return any
function command.try(fn, ...)
  local ok, result = pcall(fn, ...)
  if not ok then command.fail("%s", (tostring(result):gsub("^[^\n]-%.lua:%d+: ", ""))) end
  return result
end

--- What each kind of option takes: its words in a message, and a test of a number.
---@type table<string, { [1]: string, [2]: fun(n: number): boolean }>
local KINDS = {
  count = { "a whole number from 1", function(n) return n >= 1 and n % 1 == 0 end },
  whole = { "a whole number from 0", function(n) return n >= 0 and n % 1 == 0 end },
  number = { "a number from 0", function(n) return n >= 0 and n < math.huge end },
}

--- Reads the arguments, of which those like `--name=value` are options.
---@param operands string[] The names of the others, all of which are needed.
---@param options any[][] Each is a name, a kind from KINDS or "text", a default and a line of help.
---@return table<string, any> chosen The operands and the options, by name.
function command.parse(operands, options)
  local usage = ("Usage: perigee %s %s [OPTION...]"):format(arg[0], table.concat(operands, " "):upper())
  local chosen, kinds, count = {}, {}, 0
  for _, option in ipairs(options) do
    local name, kind, default, help = unpack(option)
    chosen[name], kinds[name] = default, kind
    usage = ("%s\n  %-20s %s"):format(usage, ("--%s=%s"):format(name, default or "..."), help)
  end
  for _, word in ipairs(arg) do
    local name, value = word:match("^%-%-([%w-]+)=(.*)$")
    if word == "--help" then
      print(usage)
      os.exit(0)
    elseif not word:find("^%-%-%a") then
      count = count + 1
      chosen[operands[count] or count] = word
    elseif not kinds[name] then
      command.fail("Expected one of the options below, got %s\n%s", word, usage)
    elseif kinds[name] == "text" then
      chosen[name] = value
    else
      local wanted, accepts = unpack(KINDS[kinds[name]])
      chosen[name] = tonumber(value)
      if not accepts(chosen[name] or -1) then command.fail("--%s takes %s, got '%s'", name, wanted, value) end
    end
  end
  if count ~= #operands then command.fail("%s", usage) end
  return chosen
end

return command
