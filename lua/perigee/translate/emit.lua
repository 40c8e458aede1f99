-- Writes translated code out as the body of a C++ function. Every variable is declared first, and blocks are joined by
-- `goto`, from which the compiler recovers the loops.

local ffi = require("ffi")
local C = require("perigee.clib")
local expressions = require("perigee.translate.expressions")
local status = require("perigee.status")

local emit = {}

jit.off(true, true)

--- Says how the code gets what comes from the host.
---@class perigee.Interface
---@field leaf fun(self: perigee.Interface, node: perigee.Node, type: string): string, string? Its text and its type.
---@field list (fun(self: perigee.Interface, nodes: perigee.Node[], type: string): string)? A C array of such numbers.
---@field sink string
---@field failed string The statement that ends the function after an error.

---@class perigee.Emitter
---@field float string
---@field interface perigee.Interface
---@field lines string[]
---@field names table<perigee.Node, string>
---@field declared table<string, string[]> By type.
---@field count integer
---@field reports boolean
local Emitter = {}
Emitter.__index = Emitter

local LEAVES = { parameter = true, view = true, thread = true, shared = true, texture = true }
local MIN_LIST = 3

---@param format string
---@param ... any
function Emitter:line(format, ...) self.lines[#self.lines + 1] = "  " .. format:format(...) end

---@param node perigee.Node
---@return string
function Emitter:name(node)
  if not self.names[node] then
    local type = expressions.type_of(self, node)
    self.count, self.declared[type] = self.count + 1, self.declared[type] or {}
    self.names[node] = "v" .. self.count
    table.insert(self.declared[type], self.names[node])
  end
  return self.names[node]
end

--- Whether the node picks among the host's numbers, which can then be a C array in the type that each use wants.
---@param node perigee.Node
---@return boolean
function Emitter:is_lookup(node)
  if node.op ~= "select" or node.kind ~= "number" or #node.keys < MIN_LIST or not self.interface.list then
    return false
  end
  for n, key in ipairs(node.keys) do
    local op = node.args[n + 1].op
    if key ~= node.keys[1] + n - 1 or op ~= "parameter" and op ~= "constant" then return false end
  end
  return true
end

---@param text string
---@param from string
---@param to string
---@return string
local function convert(text, from, to) return from == to and text or ("%s(%s)"):format(to, text) end

--- A node's value, in its own type or in another that can hold it.
---@param node perigee.Node
---@param wanted string?
---@return string
function Emitter:operand(node, wanted)
  local own = expressions.type_of(self, node)
  wanted = wanted or own
  if node.op == "constant" then return expressions.literal(node.value, wanted) end
  local passed = own == "f64" and wanted == "f32" and wanted or own
  if LEAVES[node.op] then
    local text, type = self.interface:leaf(node, passed)
    return convert(convert(text, type or passed, passed), passed, wanted)
  elseif self:is_lookup(node) then
    local list = self.interface:list({ unpack(node.args, 2) }, passed)
    local place = ("lua::at_most(%s - %d, %d)"):format(self:operand(node.args[1], "i32"), node.keys[1], #node.keys - 1)
    return convert(("%s[%s]"):format(list, place), passed, wanted)
  end
  return convert(self:name(node), own, wanted)
end

--- Ends the thread with an error unless the test holds.
---@param test string
---@param node perigee.Node
---@param message string
---@param first perigee.Node?
---@param second perigee.Node?
function Emitter:fail_unless(test, node, message, first, second)
  local site, details = ffi.new("int64_t[1]"), ""
  status.call("kernel", C.perix_site_define, ("in a kernel at %s, %s"):format(node.site, message), site)
  for _, detail in ipairs({ { "first", first }, { "second", second } }) do
    details = details .. (detail[2] and (" %s = %s;"):format(detail[1], self:operand(detail[2], "f64")) or "")
  end
  self.reports = true
  self:line("if (!(%s)) { site = %s;%s goto failure; }", test, tostring(site[0]), details)
end

---@private
---@param node perigee.Node
function Emitter:node(node)
  if node.site ~= self.site then self:line("// %s", (node.site:gsub("[%c\\?\128-\255]", "_"))) end
  self.site = node.site
  local text, type = expressions.spell[node.op](self, node, node.args[1], node.args[2], node.args[3])
  if not text then return end
  local own = expressions.type_of(self, node)
  self:line("%s = %s;", self:name(node), convert(text, type or own, own))
end

--- The phis are set together, so their new values are saved first if one is another's source.
---@private
---@param block perigee.Block
function Emitter:moves(block)
  local names, sources, is_target, overlaps = {}, {}, {}, false
  for _, move in ipairs(block.moves) do
    if move.phi.is_live and move.phi ~= move.from then
      overlaps = overlaps or is_target[move.from] or self:is_lookup(move.from) and is_target[move.from.args[1]]
      names[#names + 1], is_target[move.phi] = self:name(move.phi), true
      sources[#names] = self:operand(move.from, expressions.type_of(self, move.phi))
    end
  end
  if overlaps then self:line("{") end
  for n, source in ipairs(overlaps and sources or {}) do self:line("const auto next%d = %s;", n, source) end
  for n, name in ipairs(names) do self:line("%s = %s;", name, overlaps and "next" .. n or sources[n]) end
  if overlaps then self:line("}") end
end

---@param block perigee.Block
---@return boolean
local function only_jumps(block)
  for _, node in ipairs(block.nodes) do
    if node.is_live then return false end
  end
  for _, move in ipairs(block.moves) do
    if move.phi.is_live and move.phi ~= move.from then return false end
  end
  return block.next ~= nil and not block.condition
end

local CHEAP, MAX_SPECULATED = {}, 6
for op in ("add subtract multiply negate abs less less_equal"):gmatch("%S+") do CHEAP[op] = true end

--- Whether a block only tests a few floats, so that it does no harm on a path that would have skipped it.
---@param block perigee.Block
---@return boolean
local function can_speculate(block)
  local count = 0
  for _, node in ipairs(block.nodes) do
    local typed = node.kind == "boolean" and node.args[1] or node
    if node.is_live and not (CHEAP[node.op] and (typed.is_float or typed.sort == "float")) then return false end
    count = count + (node.is_live and 1 or 0)
  end
  return count <= MAX_SPECULATED and block.condition ~= nil and block.moves[1] == nil
end

---@private
---@param all perigee.Block[]
function Emitter:blocks(all)
  local places, blocks, labels, starts = {}, {}, {}, {}
  for n, block in ipairs(all) do places[block] = n end
  local function is_skipped(block) return only_jumps(block) and places[block.next] > places[block] end
  local function target_of(block)
    while is_skipped(block) do block = block.next end
    return block
  end
  for _, block in ipairs(all) do blocks[#blocks + 1] = not is_skipped(block) and block or nil end
  local function jump(condition, block)
    labels[block] = true
    self:line("%sgoto block%d;", condition and ("if (%s) "):format(condition) or "", places[block])
  end
  local entries, earlier = {}, nil
  for _, block in ipairs(blocks) do
    for _, edge in ipairs({ block.next, block.otherwise }) do
      entries[target_of(edge)] = (entries[target_of(edge)] or 0) + 1
    end
  end
  for n, block in ipairs(blocks) do
    self.lines[#self.lines + 1], starts[block] = "", #self.lines + 1
    for _, node in ipairs(block.nodes) do
      if node.is_live and not self:is_lookup(node) then self:node(node) end
    end
    self:moves(block)
    local following, other = block.next and target_of(block.next), block.otherwise and target_of(block.otherwise)
    local test = other and (earlier and earlier .. " & " or "") .. self:operand(block.condition --[[@as perigee.Node]])
    -- The two tests of `a and b` share one branch if they can.
    local shares = other and not earlier and following == blocks[n + 1] and entries[following] == 1
      and can_speculate(following) and target_of(following.otherwise) == other
    if other and not shares then jump(earlier and ("!(%s)"):format(test) or "!" .. test, other) end
    earlier = shares and test or nil
    if not following then self:line(self.interface.failed) end
    if following and following ~= blocks[n + 1] then jump(nil, following) end
  end
  for block in pairs(labels) do self.lines[starts[block]] = ("block%d:"):format(places[block]) end
end

--- The statements of a function, and whether they can report an error.
---@param blocks perigee.Block[]
---@param float string
---@param interface perigee.Interface
---@return string
---@return boolean
function emit.body(blocks, float, interface)
  local self = setmetatable({ float = float, interface = interface, lines = {}, names = {}, declared = {}, count = 0 },
    Emitter)
  ---@diagnostic disable-next-line: invisible
  self:blocks(blocks)
  local lines, types = {}, {}
  for type in pairs(self.declared) do types[#types + 1] = type end
  table.sort(types)
  for _, type in ipairs(types) do
    local mark = type:match("%*$") or ""
    lines[#lines + 1] = ("  %s %s%s{};"):format(type:match("^%S+"), mark,
      table.concat(self.declared[type], "{}, " .. mark))
  end
  lines[#lines + 1] = self.reports and "  i64 site = 0;\n  f64 first = 0, second = 0;" or nil
  for _, line in ipairs(self.lines) do lines[#lines + 1] = line ~= "" and line or nil end
  if self.reports then
    lines[#lines + 1] = ("failure:\n  lua::fail(%s, site, first, second);\n  %s"):format(interface.sink,
      interface.failed)
  end
  return table.concat(lines, "\n") .. "\n", self.reports == true
end

return emit
