-- The heat equation on a square with cold edges, its rows split among the ranks. Rank 0 then solves it alone, and
-- checks that every value is the same.
-- Usage: mpirun -n 4 perigee examples/heat_ranks.lua [POINTS [STEPS]]

local dist = require("perigee.dist")
local gpu = require("perigee")

local rank, size = dist.rank(), dist.size()
local on_gpu = gpu.zeros(0).device:find("^cuda")
local n = math.max(size + 2, math.floor(tonumber(arg[1]) or on_gpu and 1024 or 128))
local steps = math.max(1, math.floor(tonumber(arg[2]) or on_gpu and 5000 or 500))
local RATE, REPORTS = 0.2, 5

local inner, before, after = { 2, -2 }, { 1, -3 }, { 3, -1 }

--- The first and last of the square's inner rows that a rank owns. Shares differ by at most one row.
---@param r integer
---@return integer, integer
local function rows_of(r) return 2 + math.floor((n - 2) * r / size), 1 + math.floor((n - 2) * (r + 1) / size) end

--- The rows from `first` to `last` at the start: a hill that leans to one side, so that no two ranks have the same.
---@param first integer
---@param last integer
---@return perigee.Array
local function start(first, last)
  local heights = {}
  for i = 1, n do heights[i] = 6.75 * ((i - 1) / (n - 1)) ^ 2 * (n - i) / (n - 1) end
  local hill = gpu.array(heights)
  return hill[{ { first, last } }]:unsqueeze(2) * hill
end

--- Takes every step. The first and last row are only read.
---@param u perigee.Array
---@param after_step fun(u: perigee.Array, step: integer)?
---@return perigee.Array
local function solve(u, after_step)
  local into = u:clone()
  for step = 1, steps do
    local centre = u[{ inner, inner }]
    local around = u[{ before, inner }] + u[{ after, inner }] + u[{ inner, before }] + u[{ inner, after }]
    into[{ inner, inner }] = centre + RATE * (around - 4 * centre)
    u, into = into, u
    if after_step then after_step(u, step) end
  end
  return u
end

---@param format string
---@param ... any
local function say(format, ...)
  if rank ~= 0 then return end
  print(format:format(...))
  io.stdout:flush()
end

say("%d x %d points for %d steps on %d rank%s", n, n, steps, size, size == 1 and "" or "s")

-- Each rank has a halo: a copy of the row above its own, and of the row below. The square's edges have no neighbour.
local above, below = rank > 0 and rank - 1 or nil, rank < size - 1 and rank + 1 or nil
local first, last = rows_of(rank)
local own = solve(start(first - 1, last + 1), function(u, step)
  dist.exchange_(u[1], above, u[-2], below)
  dist.exchange_(u[-1], below, u[2], above)
  if step % math.ceil(steps / REPORTS) == 0 or step == steps then
    say("step %d of %d: mean heat %.6f", step, steps, dist.all_reduce(u[{ inner }]:sum()) / n ^ 2)
  end
end)[{ inner }]

if rank > 0 then return dist.send(own, 0) end

local whole = gpu.zeros({ n, n })
whole[{ { first, last } }] = own
for r = 1, size - 1 do dist.receive_(whole[{ { rows_of(r) } }], r) end
say("solving it again on one rank")
assert(whole:ne(solve(start(1, n))):sum() == 0, "the ranks gave another result")
say("equal to the one-rank result")
