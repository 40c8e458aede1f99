-- Run by every rank: moves arrays of at least arg[1] bytes, and checks marks all along them.
-- With a second argument it leaves out the calls that need several times that much memory.

local gpu = require("perigee")
local dist = require("perigee.dist")

local rank, size = dist.rank(), dist.size()
local count = math.ceil(tonumber(arg[1]) / 4)
local ranks_sum = size * (size + 1) / 2

local function each_mark(fn)
  for k = 0, 16 do fn(1 + math.floor((count - 1) * k / 16), k + 1) end
end

local function marked(parts)
  local array = gpu.zeros({ parts * count }, { dtype = "int32" })
  for part = 0, parts - 1 do
    each_mark(function(at, k) array[part * count + at] = k * (rank + 1) * (part + 1) end)
  end
  return array
end

local function check(what, array, factor, part)
  each_mark(function(at, k) assert(array[(part or 0) * count + at] == k * factor, what) end)
end

gpu.scope(function() check("all_reduce_", dist.all_reduce_(marked(1)), ranks_sum) end)
gpu.scope(function() check("broadcast_", dist.broadcast_(marked(1), size - 1), size) end)
gpu.scope(function()
  local array = marked(1)
  if size == 1 then check("exchange_", dist.exchange_(gpu.zeros_like(array), 0, array, 0), 1) end
  if rank == 1 then dist.send(array, 0) end
  if rank == 0 and size > 1 then check("receive_", dist.receive_(array, 1), 2) end
end)
if not arg[2] then
  gpu.scope(function() check("all_reduce", dist.all_reduce(marked(1)), ranks_sum) end)
  gpu.scope(function() check("reduce_scatter", dist.reduce_scatter(marked(size)), ranks_sum * (rank + 1)) end)
  local all = dist.all_gather(marked(1))
  for r = 0, size - 1 do check("all_gather", all, r + 1, r) end
end
if rank == 0 then print("moved") end
