-- The functions of perigee.dist. They check arguments and pack arrays; C talks to the other ranks.
--
-- Each step is a call of its own, so that one which runs out of memory is tried again without repeating a transfer.

local ffi = require("ffi")
local C = require("perigee.clib")
local alloc = require("perigee.array.alloc")
local args = require("perigee.array.args")
local arity = require("perigee.arity")
local gc = require("perigee.gc")
local errors = require("perigee.errors")
local handle = require("perigee.array.handle")
local copy = require("perigee.array.copy")
local origin = require("perigee.dist.origin")
local packing = require("perigee.dist.packing")
local scope = require("perigee.scope")
local status = require("perigee.status")
local tables = require("perigee.dist.tables")
local wire = require("perigee.dist.wire")

local check_target, packed = packing.check_target, packing.packed
local receive_buffer, copy_back = packing.receive_buffer, packing.copy_back

---@class perigee.dist
local dist = {}

---@alias perigee.ReduceOp "sum"|"prod"|"min"|"max"
local OPS = { sum = 0, prod = 1, min = 2, max = 3 }

---@type integer, integer
local rank, size

---@param where string
---@param value any
---@return integer
local function check_rank(where, value)
  local given = args.integer(where, "the rank", value)
  if given < 0 or given >= size then
    errors.raise("%s: there is no rank %d; the ranks are 0 to %d", where, given, size - 1)
  end
  return given
end

--- Other libraries take a dimension here, and one that was ignored would give a wrong result.
---@param where string
---@param extra any
local function check_no_dimension(where, extra)
  if type(extra) == "nil" then return end
  errors.raise("%s: works along the first dimension only, and got the extra argument %s", where, errors.describe(extra))
end

---@param where string
---@param op any
---@return perigee.ReduceOp
local function check_op(where, op)
  if type(op) == "nil" then return "sum" end
  if not OPS[op] then
    errors.raise('%s: the operation is "sum", "prod", "min" or "max", got %s', where, errors.describe(op))
  end
  return op
end

---@param where string
---@param array any
---@param op perigee.ReduceOp
local function check_reducible(where, array, op)
  handle.check(where, array)
  wire.check(where, array, op)
end

---@param call perigee.DistCall
---@param array perigee.Array
---@param op perigee.ReduceOp
---@param in_place boolean?
---@return perigee.Array
local function reduce(call, array, op, in_place)
  local where, shape = call.where, handle.shape(array)
  local scatter = where == "reduce_scatter"
  if scatter then shape[1] = shape[1] / size end
  local source = packed(where, wire.encode(array, op))
  local target = in_place and source or alloc.like(where, shape, source)
  origin.run(call, C.perix_dist_reduce, target, source, OPS[op], array._dtype, scatter)
  local result = wire.decode(target, handle.dtype(array), op)
  return in_place and copy_back(where, array, result) or result
end

---@param call perigee.DistCall
---@param array perigee.Array
---@param root integer
---@param in_place boolean?
---@return perigee.Array
local function broadcast(call, array, root, in_place)
  local where = call.where
  local source = root == rank and packed(where, array)
  local target = not in_place and alloc.like(where, handle.shape(array), array)
    or source or receive_buffer(where, array)
  origin.run(call, C.perix_dist_broadcast, target, source or target, root)
  if not in_place then return target end
  return source and array or copy_back(where, array, target)
end

---@type table<string, perigee.Collective>
local COLLECTIVES = {
  all_reduce = {
    is_elementwise = true,
    check = function(where, value, op)
      if type(value) ~= "number" then check_reducible(where, value, op) end
    end,
    run = function(call, value, op, in_place)
      if type(value) ~= "number" then return reduce(call, value, op, in_place) end
      return (reduce(call, copy.array(value, { dtype = "float64" }), op):item())
    end,
  },
  all_reduce_ = {
    is_elementwise = true,
    in_place = true,
    check = function(where, array, op)
      check_reducible(where, array, op)
      check_target(where, array)
    end,
    run = reduce,
  },
  reduce_scatter = {
    check = function(where, array, op)
      check_reducible(where, array, op)
      local shape = handle.shape(array)
      if shape[1] and shape[1] % size == 0 then return end
      errors.raise("%s: the first extent of {%s} must be a multiple of the number of ranks, %d", where,
        table.concat(shape, ", "), size)
    end,
    run = reduce,
  },
  all_gather = {
    check = handle.check,
    run = function(call, array)
      local source = packed(call.where, array)
      local shape = handle.shape(source)
      shape[1] = (shape[1] or 1) * size
      local target = alloc.like(call.where, shape, source)
      origin.run(call, C.perix_dist_all_gather, target, source)
      return target
    end,
  },
  broadcast = { check = handle.check, run = broadcast },
  broadcast_ = {
    in_place = true,
    check = function(where, array, root) (root == rank and handle.check or check_target)(where, array) end,
    run = broadcast,
  },
}

---@param where string
---@param value any
---@param detail any The operation or the root.
---@return any
local function run_collective(where, value, detail)
  return (tables.apply(origin.begin(where, size, detail), COLLECTIVES[where], value, detail))
end

---@param where string
---@param root any
---@return integer
local function check_root(where, root) return type(root) == "nil" and 0 or check_rank(where, root) end

---@param where string
---@param target perigee.Array?
---@param from integer?
---@param source perigee.Array?
---@param to integer?
local function exchange(where, target, from, source, to)
  if (from == rank) ~= (to == rank) then
    errors.raise("%s: rank %d would wait for itself; only exchange_ both from and to it can work", where, rank)
  end
  local outgoing = to and packed(where, source --[[@as any]])
  local incoming = from and receive_buffer(where, target --[[@as any]])
  if outgoing and incoming and C.perix_array_device(outgoing) ~= C.perix_array_device(incoming) then
    errors.raise("%s: the arrays are on %s and %s, and must be on one device", where, incoming.device, outgoing.device)
  end
  origin.run(origin.begin(where, size), C.perix_dist_exchange, incoming, from or 0, outgoing, to or 0)
  if incoming then copy_back(where, target --[[@as any]], incoming) end
end

--- This process's number, from 0.
---@return integer
function dist.rank() return rank end

--- How many ranks the job has.
---@return integer
function dist.size() return size end

--- Combines the ranks' arrays element by element, or their numbers, and gives every rank the result. Like every
--- collective, it also takes a table of them, which may be nested, and then gives a table.
---@generic T: perigee.Array|number|table
---@param value T
---@param op perigee.ReduceOp? By default "sum".
---@return T
function dist.all_reduce(value, op) return (run_collective("all_reduce", value, check_op("all_reduce", op))) end

--- As all_reduce, into the arrays themselves.
---@generic T: perigee.Array|table
---@param value T
---@param op perigee.ReduceOp?
---@return T value
function dist.all_reduce_(value, op) return (run_collective("all_reduce_", value, check_op("all_reduce_", op))) end

--- Combines the ranks' arrays, cuts the first dimension into equal parts, and gives each rank its own.
---@generic T: perigee.Array|table
---@param value T
---@param op perigee.ReduceOp?
---@param dimension nil
---@return T
function dist.reduce_scatter(value, op, dimension)
  check_no_dimension("reduce_scatter", dimension)
  return (run_collective("reduce_scatter", value, check_op("reduce_scatter", op)))
end

--- The ranks' arrays, joined in order along the first dimension.
---@generic T: perigee.Array|table
---@param value T
---@param dimension nil
---@return T
function dist.all_gather(value, dimension)
  check_no_dimension("all_gather", dimension)
  return (run_collective("all_gather", value))
end

--- A copy of the root's array. The other ranks' arrays give only the shape, dtype and device.
---@generic T: perigee.Array|table
---@param value T
---@param root integer? By default 0.
---@return T
function dist.broadcast(value, root) return (run_collective("broadcast", value, check_root("broadcast", root))) end

--- Copies the root's array into every other rank's.
---@generic T: perigee.Array|table
---@param value T
---@param root integer?
---@return T value
function dist.broadcast_(value, root) return (run_collective("broadcast_", value, check_root("broadcast_", root))) end

--- Sends an array to a rank, once that rank is receiving.
---@param array perigee.Array
---@param to integer
function dist.send(array, to) scope.run(exchange, "send", nil, nil, array, check_rank("send", to)) end

--- Fills an array with what a rank sends.
---@param array perigee.Array
---@param from integer
---@return perigee.Array array
function dist.receive_(array, from)
  scope.run(exchange, "receive_", array, check_rank("receive_", from))
  return array
end

--- Receives and sends at once, so that ranks in a chain or a ring cannot deadlock. A nil rank leaves that half out.
---@param target perigee.Array?
---@param from integer?
---@param source perigee.Array?
---@param to integer?
---@return perigee.Array? target
function dist.exchange_(target, from, source, to)
  if type(from) ~= "nil" then from = check_rank("exchange_", from) end
  if type(to) ~= "nil" then to = check_rank("exchange_", to) end
  if from or to then scope.run(exchange, "exchange_", target, from, source, to) end
  return target
end

-- A surplus argument could have been meant to change any result above. A barrier has none.
arity.guard_all(dist)

--- Waits until every rank has finished its launched work and has come here.
function dist.barrier()
  gc.before_wait()
  status.call("barrier", C.perix_dist_barrier)
end

--- Joins the job, unless this process has.
---@return perigee.dist
return function()
  local own, count = ffi.new("int32_t[1]"), ffi.new("int32_t[1]")
  status.call("perigee.dist", C.perix_dist_join, own, count)
  rank, size = own[0], count[0]
  return dist
end
