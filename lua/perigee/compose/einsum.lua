-- Einstein summation. The operands are contracted in pairs. For a few of them, a search finds the order with the fewest
-- multiplications. While there are more, next comes the pair whose result is smallest beside its operands.

local common = require("perigee.compose.common")
local errors = require("perigee.errors")
local gpu = require("perigee")
local handle = require("perigee.array.handle")
local products = require("perigee.compose.products")

local einsum = {}

local MAX_SEARCHED_TERMS = 5

--- A label is a letter. The dimensions of an ellipsis get numbers, which count from its end.
---@alias perigee.Label string|integer
---@alias perigee.Term { array: perigee.Array, labels: perigee.Label[] }

---@param labels perigee.Label[]
---@param label perigee.Label
---@return integer?
local function place_of(labels, label)
  for d, own in ipairs(labels) do
    if own == label then return d end
  end
end

--- The labels of one term, in which an ellipsis stands for `spare` dimensions.
---@param text string With a dot for the ellipsis.
---@param spare integer
---@return perigee.Label[]
local function labels_of(text, spare)
  local labels = {}
  for i = 1, #text do
    local letter = text:sub(i, i)
    for back = letter == "." and spare or 1, 1, -1 do labels[#labels + 1] = letter == "." and back or letter end
  end
  return labels
end

--- NumPy's rule for a result that is not written: the ellipsis, and then the letters that occur once, in ASCII's order.
---@param inputs string
---@return string
local function implicit_output(inputs)
  local output = "."
  for code = ("A"):byte(), ("z"):byte() do
    local letter = string.char(code)
    if letter:find("%a") and select(2, inputs:gsub(letter, "")) == 1 then output = output .. letter end
  end
  return output
end

---@param subscripts any
---@param arrays table Packed.
---@return perigee.Term[]
---@return perigee.Label[] output
local function parse(subscripts, arrays)
  if type(subscripts) ~= "string" then
    errors.raise('einsum: expected subscripts such as "ij,jk->ik" first, got %s', errors.describe(subscripts))
  end
  local text = subscripts:gsub("%s", ""):gsub("%.%.%.", "*")
  local inputs, output = text:match("^([a-zA-Z*,]*)%->([a-zA-Z*]*)$")
  inputs = inputs or text:match("^[a-zA-Z*,]*$")
  if not inputs or text:find("%*%a*%*") then
    errors.raise('einsum: "%s" is not of the form "ij,...jk->...ik"', subscripts)
  end
  local count, terms, most, rest = select(2, inputs:gsub(",", "")) + 1, {}, 0, inputs:gsub("%*", ".") .. ","
  if count ~= arrays.n then errors.raise('einsum: "%s" takes %d arrays, got %d', subscripts, count, arrays.n) end
  for i = 1, count do
    local own, array = rest:match("^[^,]*"), arrays[i]
    handle.check("einsum", array)
    local spare = array._rank - #own + 1
    if own:find("%.") and spare < 0 or not own:find("%.") and spare ~= 1 then
      errors.raise('einsum: "%s" does not suit array %d, of shape %s', (own:gsub("%.", "...")), i,
        handle.show_shape(array))
    end
    terms[i], rest = { array = array, labels = labels_of(own, spare) }, rest:sub(#own + 2)
    most = own:find("%.") and math.max(most, spare) or most
  end
  if output and most > 0 and not output:find("%*") then errors.raise("einsum: the result needs an ellipsis too") end
  return terms, labels_of(output and output:gsub("%*", ".") or implicit_output(inputs), most)
end

--- Each label's extent, after broadcasting.
---@param terms perigee.Term[]
---@param output perigee.Label[]
---@return table<perigee.Label, integer>
local function extents_of(terms, output)
  local extents = {}
  for _, term in ipairs(terms) do
    for d, label in ipairs(term.labels) do
      local known, extent = extents[label] or 1, term.array:size(d)
      if known ~= 1 and extent ~= 1 and known ~= extent or term.array:size(place_of(term.labels, label)) ~= extent then
        errors.raise("einsum: '%s' has both %d and %d elements", type(label) == "number" and "..." or label, known,
          extent)
      end
      extents[label] = extent == 1 and known or extent
    end
  end
  for d, label in ipairs(output) do
    if not extents[label] or place_of(output, label) ~= d then
      errors.raise("einsum: the result's '%s' must be in it once, and in some array", label)
    end
  end
  return extents
end

--- Takes the diagonal of each label that is repeated, and drops the dimensions that are broadcast.
---@param term perigee.Term
---@param extents table<perigee.Label, integer>
local function simplify(term, extents)
  local d = 1
  while term.labels[d] do
    local label = term.labels[d]
    local first = place_of(term.labels, label) --[[@as integer]]
    if first < d then
      term.array = term.array:moveaxis({ first, d }, { -2, -1 }):diagonal():moveaxis(-1, first)
      table.remove(term.labels, d)
    else
      d = d + 1
    end
  end
  for last = #term.labels, 1, -1 do
    if term.array:size(last) ~= extents[term.labels[last]] then
      term.array = term.array:squeeze(last)
      table.remove(term.labels, last)
    end
  end
end

--- Whether the result, or a term other than these, has the label.
---@param label perigee.Label
---@param terms perigee.Term[]
---@param output perigee.Label[]
---@param a perigee.Term
---@param b perigee.Term?
---@return boolean
local function is_needed(label, terms, output, a, b)
  for _, term in ipairs(terms) do
    if term ~= a and term ~= b and place_of(term.labels, label) then return true end
  end
  return place_of(output, label) ~= nil
end

--- Sums over the labels that nothing else has.
---@param term perigee.Term
---@param terms perigee.Term[]
---@param output perigee.Label[]
local function sum_own(term, terms, output)
  local dims, kept = {}, {}
  for d, label in ipairs(term.labels) do
    if is_needed(label, terms, output, term) then kept[#kept + 1] = label else dims[#dims + 1] = d end
  end
  if dims[1] then term.array, term.labels = term.array:sum({ dims = dims, dtype = term.array.dtype }), kept end
end

--- The roles of two terms' dimensions, and the labels of their contraction.
---@param a perigee.Term
---@param b perigee.Term
---@param terms perigee.Term[]
---@param output perigee.Label[]
---@return perigee.Contracted
---@return perigee.Contracted
---@return perigee.Label[]
local function pair_up(a, b, terms, output)
  local of_a, of_b, labels = { batch = {}, summed = {} }, { batch = {}, summed = {} }, {}
  for d, label in ipairs(a.labels) do
    local other = place_of(b.labels, label)
    local role = other and (is_needed(label, terms, output, a, b) and "batch" or "summed")
    if role then of_a[role][#of_a[role] + 1], of_b[role][#of_b[role] + 1] = d, other end
    if role == "batch" then labels[#labels + 1] = label end
  end
  for _, term in ipairs({ a, b }) do
    for _, label in ipairs(term.labels) do
      if not place_of((term == a and b or a).labels, label) then labels[#labels + 1] = label end
    end
  end
  return of_a, of_b, labels
end

---@param labels perigee.Label[]
---@param extents table<perigee.Label, integer>
---@return number
local function size_of(labels, extents)
  local size = 1
  for _, label in ipairs(labels) do size = size * extents[label] end
  return size
end

--- The places of the two terms to contract next, and the cost of that choice. In the greedy order, an outer product
--- comes only when nothing else is left.
---@param terms perigee.Term[]
---@param output perigee.Label[]
---@param extents table<perigee.Label, integer>
---@return integer
---@return integer
---@return number
local function choose_pair(terms, output, extents)
  local first, second, least = 1, 2, math.huge
  for i = 1, #terms - 1 do
    for j = i + 1, #terms do
      local of_a, _, labels = pair_up(terms[i], terms[j], terms, output)
      local cost = size_of(labels, extents)
      if #terms > MAX_SEARCHED_TERMS then
        cost = #of_a.batch + #of_a.summed == 0 and math.huge
          or cost - size_of(terms[i].labels, extents) - size_of(terms[j].labels, extents)
      else
        for _, d in ipairs(of_a.summed) do cost = cost * extents[terms[i].labels[d]] end
        local rest = { unpack(terms) }
        rest[i] = { labels = labels }
        table.remove(rest, j)
        if rest[2] and cost < least then cost = cost + select(3, choose_pair(rest, output, extents)) end
      end
      if cost < least then first, second, least = i, j, cost end
    end
  end
  return first, second, least
end

---@param subscripts string
---@param ... perigee.Array
---@return perigee.Array
function einsum.einsum(subscripts, ...)
  local terms, output = parse(subscripts, { n = select("#", ...), ... })
  local extents, dtype = extents_of(terms, output), gpu.result_type(...)
  for _, term in ipairs(terms) do
    term.array = common.as(term.array, dtype)
    simplify(term, extents)
  end
  for _, term in ipairs(terms) do sum_own(term, terms, output) end
  while terms[2] do
    local i, j = 1, 2
    if terms[3] then i, j = choose_pair(terms, output, extents) end
    local of_a, of_b, labels = pair_up(terms[i], terms[j], terms, output)
    terms[i] = { array = products.contract(terms[i].array, of_a, terms[j].array, of_b), labels = labels }
    table.remove(terms, j)
  end
  local order = {}
  for d, label in ipairs(output) do order[d] = place_of(terms[1].labels, label) end
  return terms[1].array:permute(order)
end

return einsum
