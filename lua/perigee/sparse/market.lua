-- Matrix Market files: a banner, comments, the size, and then a line for each entry.

local C = require("perigee.clib")
local build = require("perigee.sparse.build")
local errors = require("perigee.errors")
local gpu = require("perigee")
local matrix = require("perigee.sparse.matrix")
local options = require("perigee.options")
local path_of = require("perigee.io.path")
local status = require("perigee.status")

local market = {}

--- How many numbers an entry's value takes.
local FIELDS = { pattern = 0, integer = 1, ["unsigned-integer"] = 1, real = 1, double = 1, complex = 2 }

--- The entry across the diagonal from one that is given.
local MIRRORS = {
  general = false, symmetric = gpu.positive, ["skew-symmetric"] = gpu.negative, hermitian = gpu.conj,
}

--- Calls `take` with each line that is neither blank nor a comment, and its number.
---@param text string
---@param take fun(line: string, number: integer)
local function each_line(text, take)
  local number = 0
  for line in text:gmatch("([^\n]*)\n?") do
    number = number + 1
    if line:find("^%s*[^%s%%]") then take(line, number) end
  end
end

--- Fortran writes an exponent with a D, and drops the letter before one of three digits.
---@param word string
---@return number?
local function number_of(word)
  if word:find("[xXbB]") then return nil end
  return tonumber(word) or tonumber((word:gsub("[dD]", "e"):gsub("(%.%d+)([+-]%d%d%d)$", "%1e%2")))
end

--- Reads the numbers after the banner. Each entry becomes a row of its indices, if the file has them, and its value.
---@param where string
---@param text string
---@param is_dense boolean
---@param width integer
---@param count_for fun(size: number[]): number
---@return integer[] shape
---@return perigee.Array
local function read_numbers(where, text, is_dense, width, count_for)
  local size, numbers, count, filled = nil, nil, 0, 0
  each_line(text, function(line, number)
    local own, wanted = {}, size and width or is_dense and 2 or 3
    for word in line:gmatch("%S+") do
      own[#own + 1] = number_of(word) or errors.raise("%s: line %d: expected a number, got %s", where, number,
        errors.describe(word))
    end
    if #own ~= wanted then errors.raise("%s: line %d has %d numbers, and needs %d", where, number, #own, wanted) end
    if not size then
      size = { build.read_shape(where, { own[1], own[2] }) }
      count = is_dense and count_for(size) or own[3]
      if not (count >= 0 and count % 1 == 0 and count * width * 2 <= #text) then
        errors.raise("%s: line %d promises %.0f entries, which the file is too short for", where, number, count)
      end
      numbers = gpu.buffer("double", count * width + 1)
      return
    elseif filled == count then
      errors.raise("%s: line %d is beyond the %d entries that the file promises", where, number, count)
    end
    for d = 1, is_dense and 0 or 2 do
      if not (own[d] >= 1 and own[d] <= size[d] and own[d] % 1 == 0) then
        errors.raise("%s: line %d: the index %s is not from 1 to %d", where, number, own[d], size[d])
      end
    end
    for i = 1, width do numbers[filled * width + i - 1] = own[i] end
    filled = filled + 1
  end)
  if not size then errors.raise("%s: the file ends before the matrix's size", where) end
  if filled < count then errors.raise("%s: the file ends after %d of its %d entries", where, filled, count) end
  local all = gpu.array(numbers)[{ { 1, count * width } }]
  return size --[[@as integer[] ]], all:reshape({ count, width })
end

--- The coordinates of a dense file's values, which go down each column, from the diagonal if they are mirrored.
---@param shape integer[]
---@param symmetry string
---@return perigee.Array
local function dense_coordinates(shape, symmetry)
  local is_given = gpu.ones({ shape[2], shape[1] }, { dtype = "bool" })
  if MIRRORS[symmetry] then is_given = is_given:triu(symmetry == "skew-symmetric" and 1 or 0) end
  return is_given:nonzero():flip(2)
end

--- Raises if an entry is given on both sides of the diagonal, as mirroring would double it.
---@param where string
---@param rows perigee.Array
---@param columns perigee.Array
---@param width integer
local function check_one_half(where, rows, columns, width)
  local is_above = rows:lt(columns)
  if not is_above:any() then return end
  local twice = is_above:logical_and((rows * width + columns):isin(columns * width + rows)):findfirst()
  if twice then
    errors.raise("%s: the entry %d %d is given on both sides of the diagonal; the first line must then say 'general'",
      where, rows[twice], columns[twice])
  end
end

---@param where string
---@param text string
---@param dtype any
---@return perigee.Sparse|perigee.Array
local function parse(where, text, dtype)
  local banner = text:sub(1, 200):lower():gsub("\t", " ")
  local format, field, symmetry = banner:match("^%s*%%+matrixmarket%s+matrix +(%a+) +([%a-]+) +([%a-]+)")
  local is_dense, parts, mirror = format == "array", FIELDS[field], MIRRORS[symmetry]
  if not (is_dense or format == "coordinate") or not parts or mirror == nil or is_dense and parts == 0 then
    errors.raise("%s: %s", where, text:find("^\31\139") and "the file is compressed; unpack it first"
      or "expected a first line such as '%%MatrixMarket matrix coordinate real general'")
  end
  if parts == 2 and dtype and not dtype:find("complex") then
    errors.raise("%s: the file is complex, and the option 'dtype' is %s", where, dtype)
  end
  local first = is_dense and 1 or 3
  local shape, numbers = read_numbers(where, text, is_dense, first - 1 + parts, function(size)
    return mirror and size[1] * (size[1] + (symmetry == "skew-symmetric" and -1 or 1)) / 2 or size[1] * size[2]
  end)
  if mirror and shape[1] ~= shape[2] then errors.raise("%s: a %s matrix must be square", where, symmetry) end
  local values = parts == 0 and gpu.ones(#numbers, { dtype = "float64" }) or numbers[{ {}, first }]
  if parts == 2 then values = numbers[{ {}, { first, first + 1 } }]:clone():view("complex128"):squeeze(2) end
  local places = is_dense and dense_coordinates(shape, symmetry) or numbers[{ {}, { 1, 2 } }]:astype("int64")
  local rows, columns = places[{ {}, 1 }], places[{ {}, 2 }]
  if mirror then
    local off = rows:ne(columns)
    check_one_half(where, rows, columns, shape[2])
    rows, columns, values = gpu.concat({ rows, columns[off] }), gpu.concat({ columns, rows[off] }),
      gpu.concat({ values, mirror(values[off]) })
  end
  local stored = dtype and values:astype(dtype) or values
  local lost = dtype and stored:isfinite():ne(values:isfinite()):findfirst()
  if lost then errors.raise("%s: the value %s does not fit in %s", where, tostring(values[lost]), dtype) end
  local result = build.coo(rows, columns, stored, shape)
  return is_dense and result:todense() or result
end

local LOAD_OPTIONS = { dtype = "string" }
local DTYPES = { float32 = true, float64 = true, complex64 = true, complex128 = true }

--- A sparse matrix from a file of coordinates, or an array from a dense one. Its dtype is float64 or complex128.
---@param path string
---@param how { dtype: string? }?
---@return perigee.Sparse|perigee.Array
function market.load(path, how)
  local where, chosen = path_of("load", path), options.check("load", how, LOAD_OPTIONS)
  if chosen.dtype and not DTYPES[chosen.dtype] then
    errors.raise("load: option 'dtype' is float32, float64, complex64 or complex128, got %s", chosen.dtype)
  end
  local file, problem = io.open(path, "rb")
  local text
  if file then
    text, problem = file:read("*a")
    file:close()
  end
  if not text then errors.raise("%s: %s", where, tostring(problem):match("[^:]*$"):match("%S.*")) end
  return gpu.scope(parse, where, (text:gsub("^\239\187\191", ""):gsub("\r\n?", "\n")), chosen.dtype)
end

--- Writes a sparse matrix with the digits that give its values back. A failure leaves no partial file.
---@param path string
---@param sparse perigee.Sparse
function market.save(path, sparse)
  local where = path_of("save", path)
  if not matrix.is(sparse) then errors.raise("%s: expected a sparse matrix, got %s", where, errors.describe(sparse)) end
  local rows, columns, values = sparse:entries()
  local is_complex, count = gpu.isdtype(values, "complex floating"), #values
  local parts = { rows, columns, values:real(), is_complex and values:imag() or nil }
  local numbers, width = gpu.buffer("double", count * #parts + 1), #parts
  gpu.stack(parts, 2):reshape(-1):pad({ { 0, 1 } }):copy_to(numbers)
  local digits = values:real().dtype == "float32" and " %.9g" or " %.17g"
  local form, lines = "%d %d" .. digits:rep(width - 2) .. "\n", {
    ("%%%%MatrixMarket matrix coordinate %s general\n%d %d %d\n"):format(is_complex and "complex" or "real",
      sparse.shape[1], sparse.shape[2], count),
  }
  for at = 0, (count - 1) * width, width do
    lines[#lines + 1] = form:format(numbers[at], numbers[at + 1], numbers[at + 2], numbers[at + width - 1])
  end
  local text = table.concat(lines)
  status.call(where, C.perix_file_replace, path, text, #text)
end

return market
