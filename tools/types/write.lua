-- Writes the definitions that lua-language-server reads, since it cannot follow the names that loops add. The names
-- come from the loaded modules, and the types from the annotations where each function is written.
-- Usage: luajit tools/types/write.lua FOLDER

local gpu = require("perigee")
local array_methods = require("perigee.array.metatable")
local sources = require("tools.types.sources")

local declarations = sources.declarations("lua")

--- The manual's one line on each name, such as "gpu.zeros" or "a:sum".
local summaries = {}
for _, row in ipairs(require("perigee.help_index").rows) do summaries[row.name] = row.summary end

---@param map table<string, any>
---@return string[]
local function sorted_keys(map)
  local keys = {}
  for key in pairs(map) do keys[#keys + 1] = key end
  table.sort(keys)
  return keys
end

---@param out string[]
---@param name string
---@param signature types.Signature
---@param summary string?
local function add_function(out, name, signature, summary)
  if summary and not (signature.comments[1] or ""):find("^%-%-%- ") then out[#out + 1] = "--- " .. summary .. "." end
  for _, line in ipairs(signature.comments) do out[#out + 1] = line end
  out[#out + 1] = ("function %s(%s) end\n"):format(name, table.concat(signature.parameters, ", "))
end

--- The signature with its first parameter as `self`.
---@param signature types.Signature
---@return types.Signature
local function as_method(signature)
  if signature.parameters[1] == "..." then return signature end
  local comments, first = {}, "^%-%-%-@param " .. signature.parameters[1] .. " "
  for _, line in ipairs(signature.comments) do
    if not line:find(first) then comments[#comments + 1] = line:gsub("^(%-%-%-@overload fun%()[%w_]+", "%1self") end
  end
  return { comments = comments, parameters = { unpack(signature.parameters, 2) } }
end

---@param out string[]
local function add_gpu(out)
  for _, key in ipairs(sorted_keys(gpu)) do
    local value, name = gpu[key], "gpu." .. key
    local summary = summaries[name] or summaries["a:" .. key]
    if type(value) == "function" then
      add_function(out, name, sources.signature(value), summary)
    elseif key == "thread" then
      out[#out + 1] = ("--- %s.\n%s = {}\n"):format(summary, name)
      for _, inner in ipairs(sorted_keys(value)) do
        add_function(out, name .. "." .. inner, sources.signature(value[inner]))
      end
    else
      out[#out + 1] = ("--- %s.\n---@type %s\n%s = nil\n"):format(summary or key, type(value), name)
    end
  end
end

--- As fields, an array's properties would be demanded of each table that is passed where an array would do too.
---@param out string[]
---@param declaration types.Declaration
local function add_array(out, declaration)
  local properties = {}
  for _, line in ipairs(declaration.comments) do
    local key, kind = line:match("^%-%-%-@field (%w+) (.*)")
    if key then
      properties[#properties + 1] = ("--- %s.\n---@type %s\nArray.%s = nil\n"):format(summaries["a." .. key], kind, key)
    else
      out[#out + 1] = line
    end
  end
  out[#out + 1] = "local Array = {}\n\n" .. table.concat(properties, "\n")
  for _, key in ipairs(sorted_keys(array_methods)) do
    add_function(out, "Array:" .. key, as_method(sources.signature(array_methods[key])), summaries["a:" .. key])
  end
end

---@param out string[]
---@param declaration types.Declaration
---@param variable string
local function add_type(out, declaration, variable)
  local methods = declaration.methods
  for _, line in ipairs(declaration.comments) do out[#out + 1] = line end
  if methods.__call then
    out[#out + 1] = ("---@overload fun(%s): ..."):format(table.concat(methods.__call.parameters, ", "))
  end
  out[#out + 1] = next(methods) and ("local %s = {}\n"):format(variable) or ""
  for _, key in ipairs(sorted_keys(methods)) do
    if not key:find("^_") then add_function(out, variable .. ":" .. key, methods[key]) end
  end
end

local declared = {}

--- Adds the types that the text mentions, and those that they mention in turn.
---@param out string[]
local function add_declarations(out)
  for _, text in ipairs(out) do
    for name, variable in text:gmatch("(perigee%.(%u[%w_]*))") do
      if declarations[name] and not declared[name] then
        declared[name] = true
        local add = variable == "Array" and add_array or add_type
        add(out, declarations[name], variable)
      end
    end
  end
end

---@param module string
---@param text string
local function write(module, text)
  local file = assert(io.open(("%s/%s.lua"):format(arg[1], module), "w"))
  assert(file:write(("---@meta %s\n-- Written by tools/types from Perigee's sources.\n\n%s\n"):format(module, text)))
  assert(file:close())
end

---@param module string
---@param variable string What the manual calls it.
---@param add_members fun(out: string[])
local function write_module(module, variable, add_members)
  local out = { ("---@class %s\nlocal %s = {}\n"):format(module, variable) }
  add_members(out)
  add_declarations(out)
  write(module, table.concat(out, "\n") .. "\nreturn " .. variable)
end

write_module("perigee", "gpu", add_gpu)
write("perigee.busted", 'return require("perigee")')

-- Another public module is a class of its own name. One that defines its functions is only read, as loading
-- perigee.dist would join a job. One that gathers them from other files is loaded.
for _, module in ipairs(sorted_keys(declarations)) do
  local variable, functions = module:match("^perigee%.(%l+)$"), declarations[module].functions
  if variable then
    for key, fn in pairs(next(functions) and {} or require(module)) do functions[key] = sources.signature(fn) end
    write_module(module, variable, function(out)
      for _, key in ipairs(sorted_keys(functions)) do
        add_function(out, variable .. "." .. key, functions[key], summaries[variable .. "." .. key])
      end
    end)
  end
end
