-- Loads 100 MB of CSV from the page cache, against numpy.loadtxt. One file has short numbers, as instruments write
-- them, and the other has the long ones of numpy.savetxt. peers/files.py writes the same kinds of file.

local gpu = require("perigee")
local children = require("bench.children")
local goals = require("bench.goals")
local verify = require("bench.verify")

local COLUMNS, BLOCK_ROWS = 10, 10000
local FILES = {
  { name = "short", spelling = "%.6f", rows = 1050000 },
  { name = "long", spelling = "%.18e", rows = 400000 },
}

--- Writes a block of random rows, repeated.
---@param file { spelling: string, rows: integer }
---@return string path
---@return number last The last number in it.
local function write(file)
  local lines, cells = {}, {}
  for row = 1, BLOCK_ROWS do
    for column = 1, COLUMNS do cells[column] = file.spelling:format(2 * math.random() - 1) end
    lines[row] = table.concat(cells, ",") .. "\n"
  end
  local unique = os.tmpname()
  os.remove(unique)
  local path = ("%s/%s.csv"):format(os.getenv("TMPDIR") or "/tmp", unique:match("[^/]*$"))
  local out, block = assert(io.open(path, "wb")), table.concat(lines)
  for _ = 1, file.rows / BLOCK_ROWS do assert(out:write(block)) end
  assert(out:close())
  return path, assert(tonumber(cells[COLUMNS]))
end

---@param file { spelling: string, rows: integer }
---@return bench.Trial
local function trial(file)
  local path, last = write(file)
  local function run()
    local matrix = gpu.load(path)
    gpu.sync()
    matrix:free()
  end
  local function check()
    local matrix = gpu.load(path)
    os.remove(path)
    verify.equal(matrix:numel(), file.rows * COLUMNS)
    verify.equal(matrix[{ file.rows, COLUMNS }], last)
  end
  return { ours = { calls = 1, run = run }, rounds = 3, warm_up_once = true, check = check }
end

---@param file { spelling: string, rows: integer }
---@return bench.Figures
local function peak_memory(file)
  local path = write(file)
  local _, seconds, ratio = children.run(children.command("csv_memory") .. " " .. children.quoted(path))
  os.remove(path)
  return { us = 1e6 * seconds, memory = tonumber(ratio), note = ("%.2f times the result at the peak"):format(ratio) }
end

---@type bench.Row[]
local rows = {}
for _, file in ipairs(FILES) do
  local operation = "load-csv-" .. file.name
  rows[#rows + 1] = {
    name = operation .. "/large",
    goals = { goals.csv },
    peer = { operation = operation, shape = { file.rows, COLUMNS } },
    unwarmed = true,
    prepare = function() return trial(file) end,
  }
  rows[#rows + 1] = {
    name = operation .. "/memory",
    goals = { goals.csv_memory },
    unwarmed = true,
    measure = function() return peak_memory(file) end,
  }
end
return rows
