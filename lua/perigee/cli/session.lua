-- Compiles what is typed at the prompt. An entry is rewritten, line for line, in three ways: an expression gives its
-- values, outermost locals last for the session, and compiled loops and calls can be interrupted.

local C = require("perigee.clib")
local tokenize = require("perigee.cli.tokens")

local session = {}

local CHUNK = "=stdin"

--- The session's locals. They hide the globals from entries, and from nothing else.
---@type table<string, true?>
session.locals = {}

--- What the prompt itself offers, such as `help`. A local or a global of the same name hides each.
---@type table<string, any>
session.defaults = {}

---@type table<string, any>
session.environment = setmetatable({}, {
  __index = function(_, name)
    if session.locals[name] then return nil end
    local default = session.defaults[name]
    if type(default) ~= "nil" and type(rawget(_G, name)) == "nil" then return default end
    return _G[name]
  end,
  __newindex = function(self, name, value)
    if session.locals[name] then rawset(self, name, value) else _G[name] = value end
  end,
})

--- It starts with the value that the name had, which `local print = print` reads.
---@param name string
local function declare(name)
  rawset(session.environment, name, session.environment[name])
  session.locals[name] = true
end

--- A compiled trace calls no hooks, but a branch that it has not seen taken is a side exit to the interpreter, which
--- does. The upvalue is nil in a function that has been through string.dump.
local POLL = " if _perigee_stop and _perigee_stop() ~= 0 then end "
local OPENING = "local _perigee_stop, _perigee_pass, _perigee_defaults = ...; return function(...) "
local NESTING = { ["function"] = 1, ["do"] = 1, ["if"] = 1, ["repeat"] = 1, ["end"] = -1, ["until"] = -1 }

--- Turns the declaration that starts at token `i` into an assignment.
---@param tokens perigee.Token[]
---@param i integer
local function hoist(tokens, i)
  tokens[i].text = ""
  if tokens[i + 1].text == "function" then return declare(tokens[i + 2].text) end
  local following
  repeat
    local name = tokens[i + 1]
    local has_company = following or tokens[i + 2] and tokens[i + 2].text == ","
    -- In `local _, s = a:svd()` it only discards a value, and must not hide the prompt's own `_` from then on.
    if name.text == "_" and has_company and not session.locals._ then
      name.text = "_perigee_defaults._"
    else
      declare(name.text)
    end
    i = i + 2
    following = tokens[i] and tokens[i].text
  until following ~= ","
  if following ~= "=" then tokens[i - 1].text = tokens[i - 1].text .. " = nil " end
end

---@param source string Known to compile.
---@return string
local function rewrite(source)
  local tokens, parts, depth, in_heading = tokenize(source), {}, 0, false
  for i, token in ipairs(tokens) do
    local text = token.text
    if text == "local" and depth == 0 then hoist(tokens, i) end
    depth = depth + (NESTING[text] or 0)
    local jumps = text == "goto" and tokens[i + 1] and tokens[i + 1].kind == "name"
    local starts_body = text == "do" or text == "repeat" or text == ")" and in_heading
    in_heading = text == "function" or in_heading and text ~= ")"
    local gap = source:sub(i > 1 and tokens[i - 1].last + 1 or 1, token.first - 1)
    parts[i] = gap .. (jumps and POLL or "") .. token.text .. (starts_body and POLL or "")
  end
  return table.concat(parts)
end

---@param problem string
---@return boolean
local function is_unfinished(problem) return problem:find("near '<eof>'$") ~= nil end

--- A call around an expression keeps the entry's frame, and so its line in an error, where a tail call would not.
---@param ... any
---@return any ...
local function pass(...) return ... end

---@param source string
---@return string? body
---@return string? problem
---@return boolean? unfinished
local function body_of(source)
  local expression = source:gsub("^%s*=", ""):gsub("^%s*return%f[^%w_]", "")
  local _, as_expression = load("return " .. expression, CHUNK)
  if not as_expression then
    local values, quiet = rewrite(expression):gsub(";$", "")
    return (quiet == 0 and "return _perigee_pass(_perigee_pass(%s))" or "_perigee_pass(%s)"):format(values)
  end
  local _, as_statement = load(" " .. source, CHUNK) -- Or a first line that starts with # is skipped.
  if not as_statement then return rewrite(source) end
  if is_unfinished(as_statement) then return nil, as_statement, true end
  -- The better message is from the reading that got further.
  local first = tokenize(source)[1]
  local no_expression = as_expression:find("'<eof>' expected") or not load("return " .. first.text .. " ")
    and first.kind == "name" and first.text ~= "not"
  if no_expression and not is_unfinished(as_expression) then return nil, as_statement, false end
  return nil, as_expression, is_unfinished(as_expression)
end

---@param source string
---@return function? entry
---@return string? problem
---@return boolean? unfinished Whether more lines could complete it.
function session.compile(source)
  local body, problem, unfinished = body_of(source .. "\n")
  if not body then return nil, problem, unfinished end
  local make, too_large = load(OPENING .. body .. "\nend", CHUNK, "t", session.environment)
  return make and make(C.perix_interrupt_pending, pass, session.defaults), too_large, false
end

return session
