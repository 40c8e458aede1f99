-- A figure: the gnuplot script that every kind of plot shares, and where its picture goes.
--
-- A user's text reaches the script only through `quote`, and a path never does: gnuplot writes to its standard output.

local ffi = require("ffi")
local C = require("perigee.clib")
local errors = require("perigee.errors")
local is_utf8 = require("perigee.io.is_utf8")
local status = require("perigee.status")

local figure = {}

---@class perigee.FigureOptions
---@field path string? A file whose name ends in .png or .svg. Without it, the picture goes to the standard output.
---@field size integer[]? The width and height, in pixels or in the terminal's characters.
---@field title string?
---@field xlabel string?
---@field ylabel string?

--- The options of every figure, with those of one kind.
---@param own table<string, string|true>
---@return table<string, string|true>
function figure.options(own)
  own.path, own.size, own.title, own.xlabel, own.ylabel = "string", "table", "string", "string", "string"
  return own
end

local MAX_TEXT_BYTES = 1000
local PIXELS = { unit = "pixels", least = { 200, 150 }, most = 8192, usual = { 900, 560 } }
local CHARACTERS = { unit = "characters", least = { 30, 10 }, most = 1000, usual = { 80, 24 }, largest = { 120, 32 } }

local TERMINALS = {
  png = "pngcairo size %d,%d noenhanced font 'sans,11' background 'white' rounded",
  svg = "svg size %d,%d dynamic noenhanced font 'sans-serif,14' background 'white' rounded",
  text = "dumb size %d,%d noenhanced nofeed",
}

---@class perigee.Figure
---@field where string
---@field path string?
---@field format "png"|"svg"|"text"
---@field is_text boolean
---@field has_colors boolean
---@field width integer
---@field height integer
---@field lines string[] The script so far.
local Figure = {}
Figure.__index = Figure

--- A number as gnuplot reads it back. With an exponent it is never taken for an integer.
---@param value number
---@return string
function figure.number(value) return ("%.17e"):format(value) end

--- The text as a gnuplot string. Every byte is an octal escape, so none can end the string, or start a command or a
--- macro. Control characters, which would act on a terminal and are not allowed in SVG, become spaces.
---@param name string The option, for messages.
---@param text string
---@return string
function Figure:quote(name, text)
  if #text > MAX_TEXT_BYTES then
    errors.raise("%s: %s has %d bytes, and the limit is %d", self.where, name, #text, MAX_TEXT_BYTES)
  end
  text = text:gsub("[%z\1-\9\11-\31\127]", " "):gsub("\194[\128-\159]", " "):gsub("\239\191[\190\191]", " ")
  if not is_utf8(text) then errors.raise("%s: %s is not UTF-8 text", self.where, name) end
  return '"' .. text:gsub(".", function(byte) return ("\\%03o"):format(byte:byte()) end) .. '"'
end

--- Adds a line to the script.
---@param format string
---@param ... any
function Figure:add(format, ...) self.lines[#self.lines + 1] = format:format(...) .. "\n" end

--- Adds the bytes that a `plot` command reads.
---@param bytes string
function Figure:add_data(bytes) self.lines[#self.lines + 1] = bytes end

--- Runs the script, and writes the picture to its place.
function Figure:draw()
  local script, drawing = table.concat(self.lines), ffi.gc(ffi.new("perix_drawing"), C.perix_drawing_free) --[[@as any]]
  status.call(self.where, C.perix_gnuplot_run, drawing, script, #script)
  local picture = ffi.string(drawing.data, drawing.bytes)
  C.perix_drawing_free(drawing)
  -- gnuplot leaves > as it is, which XML does not allow after two brackets.
  if self.format == "svg" then picture = picture:gsub("%]%]>", "]]&gt;") end
  if self.path then
    status.call(self.where .. ": " .. self.path, C.perix_file_replace, self.path, picture, #picture)
  else
    io.stdout:write((picture:gsub("\f", ""):gsub(" +\n", "\n"):gsub("^\n+", ""):gsub("%s+$", "")), "\n")
    io.stdout:flush()
  end
end

---@param where string
---@param path string?
---@return "png"|"svg"|"text"
local function format_of(where, path)
  if not path then return "text" end
  local ending = not path:find("%z") and path:lower():match("%.(%a+)$")
  if ending ~= "png" and ending ~= "svg" then
    errors.raise("%s: option 'path' takes a name that ends in .png or .svg, got %s", where, errors.describe(path))
  end
  return ending
end

---@param where string
---@param size any[]
---@param scale table
local function check_size(where, size, scale)
  for i = 1, 2 do
    local extent = #size == 2 and size[i]
    if type(extent) ~= "number" or extent % 1 ~= 0 or extent < scale.least[i] or extent > scale.most then
      errors.raise("%s: option 'size' takes { width, height } in whole %s, from { %d, %d } to { %d, %d }", where,
        scale.unit, scale.least[1], scale.least[2], scale.most, scale.most)
    end
  end
end

--- The size that suits the standard output, or nil if that is not a terminal. Two rows are left for the prompts.
---@return integer[]?
local function terminal_size()
  local found = ffi.new("int32_t[2]") --[[@as any]]
  if not C.perix_terminal_size(found, found + 1) then return nil end
  if found[0] == 0 then return CHARACTERS.usual end
  local size = { found[0] - 1, found[1] - 2 }
  for i = 1, 2 do size[i] = math.max(CHARACTERS.least[i], math.min(size[i], CHARACTERS.largest[i])) end
  return size
end

---@param where string
---@param chosen perigee.FigureOptions
---@return perigee.Figure
function figure.new(where, chosen)
  local format = format_of(where, chosen.path)
  local is_text = format == "text"
  local scale, terminal = is_text and CHARACTERS or PIXELS, is_text and terminal_size()
  local size = chosen.size or terminal or scale.usual
  check_size(where, size, scale)
  local is_plain = (os.getenv("NO_COLOR") or "") ~= "" or (os.getenv("TERM") or "dumb") == "dumb"
  local self = setmetatable({
    where = where, path = chosen.path, format = format, is_text = is_text, width = size[1], height = size[2],
    has_colors = not is_text or terminal and not is_plain or false, lines = {},
  }, Figure)
  self:add("set encoding utf8")
  self:add("set terminal %s %s", TERMINALS[format]:format(size[1], size[2]),
    is_text and self.has_colors and "ansi256" or "")
  if is_text then
    self:add("set tics nomirror scale 0")
  else
    self:add("set tics out nomirror scale 0.6, 0.3 textcolor rgb '#444444'")
    self:add("set border linewidth 1 linecolor rgb '#777777'")
    self:add("set title font ',%d'", format == "png" and 13 or 17)
  end
  for _, name in ipairs({ "title", "xlabel", "ylabel" }) do
    -- A terminal cannot turn text, so there the y axis's label stands above it.
    local command = is_text and name == "ylabel" and "set label %s at screen 0, graph 1 offset 1, 1"
      or "set " .. name .. " %s"
    if chosen[name] then self:add(command, self:quote(("option '%s'"):format(name), chosen[name])) end
  end
  return self
end

return figure
