-- gpu.help: shows rows of the API reference.

local arity = require("perigee.arity")
local errors = require("perigee.errors")
local help_index = require("perigee.help_index")
local name_hints = require("perigee.name_hints")

local help = {}

local WIDTH = 79
local INDENT = "  "
local MAX_SUGGESTIONS = 12

---@param text string
---@return string
local function paragraph(text)
  local lines = {}
  for word in text:gmatch("%S+") do
    local last = lines[#lines]
    if last and #last + 1 + #word <= WIDTH then
      lines[#lines] = last .. " " .. word
    else
      lines[#lines + 1] = INDENT .. word
    end
  end
  return #lines > 0 and table.concat(lines, "\n") .. "\n" or ""
end

---@param name string
---@return string
local function last_part(name) return name:match("[^.:]*$") end

---@param name string
---@return string
local function unprefixed(name) return (name:gsub("^gpu%.", ""):gsub("^perigee%.", "")) end

---@param rows perigee.HelpRow[]
---@param test fun(row: perigee.HelpRow): any
---@return perigee.HelpRow[]? found Nil if there are none.
local function filter(rows, test)
  local found = {}
  for _, row in ipairs(rows) do
    if test(row) then found[#found + 1] = row end
  end
  return found[1] and found
end

---@param rows perigee.HelpRow[]
---@return string[]
local function names_of(rows)
  local names = {}
  for i, row in ipairs(rows) do names[i] = row.name end
  return names
end

---@param title string
---@param rows perigee.HelpRow[]
---@return string
local function listing(title, rows) return title .. "\n" .. paragraph(table.concat(names_of(rows), " ")) end

---@return string
local function contents()
  local parts = {}
  for i, group in ipairs(help_index.groups) do parts[i] = listing(group.title, group.rows) end
  return table.concat(parts) .. '\ngpu.help("sum") describes one name. `a` is an array, and a:sum() is gpu.sum(a).\n'
end

---@param rows perigee.HelpRow[]
---@return string
local function entries(rows)
  local parts = {}
  for i, row in ipairs(rows) do
    local method, parameters = row.signature:match("^a:([%w_]+)%((.*)%)$")
    local heading = row.signature
    if method then
      local rest = parameters:find("^%[") and " [, " .. parameters:sub(2) or parameters:gsub("^.", ", %0")
      heading = ("%s\ngpu.%s(a%s)"):format(heading, method, rest)
    end
    parts[i] = heading .. "\n" .. paragraph(row.summary .. ".") .. paragraph(row.group.note)
      .. paragraph(("More: docs/%s"):format(row.page))
  end
  return table.concat(parts, "\n")
end

--- The rows that fit best. A bare name may have several, as "sync" does.
---@param name string
---@return perigee.HelpRow[]?
local function rows_named(name)
  local short, last = unprefixed(name), last_part(name)
  local namesakes = filter(help_index.rows, function(row) return last_part(row.name) == last end)
  if not namesakes or name == last then return namesakes end
  return filter(namesakes, function(row) return unprefixed(row.name) == short end)
    or filter(namesakes, function(row) return short == last and row.name == "a:" .. last end)
    or not name_hints.counterpart(last) and namesakes or nil
end

---@param name string
---@return string
local function suggestions(name)
  local wanted, known = last_part(name):lower(), {}
  for _, row in ipairs(help_index.rows) do known[last_part(row.name)] = true end
  local related = #wanted > 2 and filter(help_index.rows, function(row)
    return row.name:lower():find(wanted, 1, true) or row.summary:lower():find("%f[%w]" .. wanted:gsub("%p", "%%%0"))
  end)
  local spelling = errors.suggest(wanted, known)
  if not related then return spelling ~= "" and spelling or "; gpu.help() lists them all" end
  local listed = table.concat(names_of(related), ", ", 1, math.min(#related, MAX_SUGGESTIONS))
  return (spelling ~= "" and spelling .. " See also " or "; see ") .. listed
end

---@param name string
---@return string
local function about_name(name)
  name = name:gsub("%(.*", "")
  local rows, prefix = rows_named(name), unprefixed(name) .. "."
  local members = filter(help_index.rows, function(row) return unprefixed(row.name):sub(1, #prefix) == prefix end)
  if not rows and not members then
    errors.raise("help: there is no name '%s'%s", name, name_hints.counterpart(last_part(name)) or suggestions(name))
  end
  local listed = members and listing(name, members)
  return rows and entries(rows) .. (listed and "\n" .. listed or "") or listed or ""
end

--- What a row's name stands for, if that has been loaded.
---@param name string
---@return any
local function value_of(name)
  local value = debug.getregistry()["perigee.instance"]
  local path = unprefixed(name):gsub("^a:", "")
  for part in path:gmatch("[^.]+") do
    value = type(value) == "table" and (rawget(value, part) or package.loaded["perigee." .. part]) or nil
  end
  return value
end

--- No table lists the methods of streams, kernels and the like, so one is known by the line that defines it.
---@param fn function
---@return perigee.HelpRow[]?
local function rows_of_method(fn)
  local info = debug.getinfo(arity.guarded[fn] or fn, "S")
  local file = errors.is_own(info.source) and io.open(info.source:sub(2))
  if not file then return nil end
  local line = ""
  for _ = 1, info.linedefined do line = file:read("*l") or "" end
  local class, method = line:match("^function (%w+)[:.]([%w_]+)")
  file:close()
  return filter(help_index.rows, function(row)
    local receiver, name = row.name:match("^(%a+):(.*)")
    return class and name == method and class:lower():sub(1, #receiver) == receiver
  end)
end

---@param subject any
---@return string
local function about(subject)
  if type(subject) == "nil" then return contents() end
  if type(subject) == "string" then return about_name(subject) end
  local gpu = debug.getregistry()["perigee.instance"]
  if rawequal(subject, gpu) then return contents() end
  local rows = filter(help_index.rows, function(row) return rawequal(value_of(row.name), subject) end)
    or type(subject) == "function" and rows_of_method(subject)
  if rows then return entries(rows) end
  for _, row in ipairs(help_index.rows) do
    local module = row.name:match("^(%a+)%.")
    if module and rawequal(value_of(module), subject) then return about_name(module) end
  end
  errors.raise('help: expected a name, such as "sum", or one of Perigee\'s functions, got %s', errors.describe(subject))
  return ""
end

--- Prints what the API reference says of a name or a function. With neither, it lists the names.
---@param subject (string|function)?
function help.show(subject) io.stdout:write(about(subject)) end

return help
