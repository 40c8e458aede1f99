-- Uses every kind of built-in kernel with every dtype, for compile_builtins.lua. The values do not matter.

local ffi = require("ffi")
local gpu = require("perigee")
local C = require("perigee.clib")
local dtypes = require("perigee.dtype")

-- Several operations share a kernel, which keeps the compiles few.
local OPERATIONS_PER_KERNEL = 24

---@param a any
---@param b any
local function use_operations(a, b)
  local total
  for op = 0, math.huge do
    local info = C.perix_op_describe(op)
    if info == nil then break end
    local operands = info.arity == 3 and { a:lt(b), a, b } or { a, b }
    local ok, result = pcall(gpu[ffi.string(info.name)], unpack(operands, 1, info.arity))
    assert(ok or result:find("not defined for") or result:find("needs integers"), result)
    if ok then total = total and total + result or result end
    if (op + 1) % OPERATIONS_PER_KERNEL == 0 then
      total:eval()
      total = nil
    end
  end
  gpu.elementwise("x * y + x", { "x", "y" })(total or a, b):eval()
end

---@param a any
local function use_conversions(a)
  local total = a
  for _, other in ipairs(dtypes.by_id) do
    if other.kind == "complex" or not a.dtype:find("complex") then total = total + a:astype(other.name) end
  end
  total:eval()
  if a.dtype ~= "uint64" and a.dtype ~= "float16" and a.dtype ~= "float64" and a.dtype ~= "complex128" then return end
  -- A store checks that each value fits, and a comparison with a wide integer is exact.
  for _, name in ipairs({ "bool", "int8", "uint64", "float16", "complex64" }) do
    if name == "complex64" or name == "bool" or not a.dtype:find("complex") then
      gpu.empty_like(a, { dtype = name }):copy_from(a)
    end
  end
  gpu.empty_like(a, { dtype = "int64" }):lt(a):eval()
end

---@param a any
local function use_layouts(a)
  a:t():contiguous():eval()
  a[{ { 1, 8 } }]:t():contiguous():eval()
  a[{ {}, { 1, -1, 2 } }]:copy_from(a[{ {}, { 2, -1, 2 } }])
  a:sum()
  a:sum(1):eval()
  a:sum(2):eval()
end

-- Every index map, in one kernel.
---@param a any
local function use_movements(a)
  local rolled = a:roll({ 1, -1 }, { 1, 2 }):pad(1, { mode = "edge" }):pad(1, { mode = "reflect" }):pad(1)
  gpu.concat({ rolled, rolled:take(gpu.range(1, 3), 1) }):tile(2):eval()
end

local SAMPLED_DTYPES = { uint8 = true, float16 = true, complex128 = true }

---@param a any
local function use_reductions(a)
  if not SAMPLED_DTYPES[a.dtype] then return end
  a:max()
  a:findmin(1)
  gpu.eval(a:var(1), a:prod(1), a:mean(1), a:any(1))
  gpu.eval(a[{ { 1, 3 } }]:std(1), a[{ { 1, 3 } }]:mean(1))
  a:reduce("a + b", 0)
  a:cumsum()
  a:accumulate("a * b", 1)
  if a.dtype ~= "complex128" then a:softmax() end
end

---@param a any
local function use_sorts(a)
  if a.dtype ~= "uint8" and a.dtype ~= "float32" and a.dtype ~= "complex128" then return end
  a:sort()
  local long = a:expand({ 2, 64, 64 }):contiguous():reshape(-1)
  long:argsort()
  long:topk(1)
  a[1]:searchsorted(a)
  if a.dtype == "float32" then long:searchsorted(gpu.empty(2 ^ 22)) end
end

---@param a any
local function use_selections(a)
  if not SAMPLED_DTYPES[a.dtype] then return end
  local mask, indices = a:ne(0):eval(), gpu.ones({ 64 }, { dtype = "int64" }):eval()
  a:nonzero()
  a:findfirst()
  a[mask] = a[mask]
  a[mask] = 1
  a[indices] = a[indices]
  for _, atomic in ipairs({ false, true }) do
    a[{ 1, { 1, 1 } }]:index_add_(indices:tile(64), 1, { atomic = atomic })
    gpu.zeros({ 5000, 4 }, { dtype = a.dtype }):index_add_(indices, 1, { atomic = atomic }) -- So large, it sorts.
    indices:bincount({ weights = a[1], atomic = atomic })
  end
  a:real():clone():index_min_(indices, 1):index_max_(indices, 1)
  indices:histogram({ weights = a[1] })
  if a.dtype ~= "complex128" then a:histogram() end
end

---@param dtype perigee.DType
local function use_generators(dtype)
  local options = { dtype = dtype.name }
  if dtype.kind ~= "bool" then gpu.range(1, 8, 1, options):eval() end
  if dtype.kind == "unsigned" then gpu.randint(1, 6, 8, options) end
  if dtype.kind ~= "float" then return end
  gpu.linspace(0, 1, 8, options):eval()
  gpu.rand({ 8 }, options):randn_()
end

---@param a any
local function use_matrices(a)
  a:matmul(a)
  if a.dtype == "float32" or a.dtype == "float64" then
    gpu.graph(function(thin) return thin:matmul(thin:t()):maximum(0) end)(a[{ { 1, 4 } }]:reshape({ 64, 4 }))
  end
  if a.dtype ~= "float32" and a.dtype ~= "complex128" then return end
  local eye = gpu.eye(4, { dtype = a.dtype })
  a:qr()
  eye:inv()
  eye:cholesky()
  eye:det()
  eye:lu({ p_indices = true })
  eye:eig()
end

-- The kernels for arrays that fill the device, at odd sizes and offsets.
---@param dtype string
local function use_large_layouts(dtype)
  local a = gpu.ones({ 1201, 1203 }, { dtype = dtype }):eval()
  a:t():contiguous():eval()
  a[{ {}, { 2, -1 } }]:add_(a:flip(1)[{ {}, { 1, -2 } }])
  if dtype:find("float") then a:reshape(-1)[{ { 2, -1 } }]:rand_() end
end

-- A GPU has other plans for rows that are long, short or few, and for sorts that fill it.
local function use_large_plans()
  local a = gpu.empty({ 2 ^ 21 })
  for _, shaped in ipairs({ a, a:reshape({ 4, -1 }), a:reshape({ -1, 4 }), a:reshape({ -1, 2048 }) }) do
    for dim = 1, #shaped.shape do
      gpu.eval(shaped:sum(dim))
      shaped:cumsum(dim)
      shaped:softmax(dim)
    end
  end
  local rows = a:reshape({ -1, 2048 })
  gpu.eval(rows / rows:std({ dims = 2, keepdims = true }))
  gpu.eval(gpu.stack({ rows + 1, rows * 2 }):roll(1, 3):pad(1))
  a:sum()
  a:sort()
  a:argsort()
  a:unique()
  gpu.empty(8):index_add_(gpu.empty({ 2 ^ 21 }, { dtype = "int32" }), a, { atomic = true })
  -- Only an array too large for one kernel takes the two passes of a selection.
  local long = gpu.ones({ 2 ^ 21 }, { dtype = "bool" }):eval()
  long:nonzero()
  a[long] = a[long]
  a:astype("float16"):eval():nonzero()
end

--- Each header of detail/lua, with what is hardest to compile in it.
local function use_lua()
  local thread, x, gain = gpu.thread, gpu.empty(64), 2
  gpu.kernel(function(counts, doubles)
    local i, tile = thread.index(), thread.shared(64, "bfloat16")
    tile[i] = thread.shuffle_xor(thread.normal(), 1) + i ^ gain % 3
    thread.barrier()
    thread.atomic_add(doubles, 1, thread.atomic_max(x, 1, tile[1]))
    print(thread.atomic_min(counts, math.floor(x[i]) + 1, thread.ballot(x[i] > 0)), math.frexp(math.ldexp(x[i], i)))
  end):launch({ over = 64 }, gpu.empty(1, { dtype = "int64" }), gpu.empty(1, { dtype = "float64" }))
  gpu.elementwise(function(v) return assert(v > 0) and math.log(v) * gain end)(x):accumulate(math.max)
end

local function use_attention()
  for _, dtype in ipairs({ "float16", "bfloat16", "float32" }) do
    local cache = gpu.empty({ 1, 2, 64, 64 }, { dtype = dtype })
    require("perigee.nn").attention(cache[{ {}, {}, { 1, 1 } }], cache, cache)
  end
end

local function use_modules()
  local patterns, indices = require("perigee.sparse.pattern"), gpu.empty(3, { dtype = "int32" })
  for _, dtype in ipairs({ "float32", "float64" }) do
    local x, pattern = gpu.empty({ 2, 1 }, { dtype = dtype }), { offsets = indices, indices = indices, ends = indices }
    pattern.rows = 2
    patterns.multiply(pattern, x, x)
  end
  gpu.empty(64):convolve(gpu.empty(32))
end

local workload = {}

function workload.around_libraries()
  for id = 0, #dtypes.by_id do use_matrices(gpu.ones({ 64, 64 }, { dtype = dtypes.by_id[id].name })) end
end

--- No kernel runs, so results are 0 and counts are 2.
---@param try fun(use: function, ...: any)
---@param only table<string, true>? The dtypes whose operations are all used, if that is not every one.
function workload.on_card(try, only)
  for _, dtype in ipairs({ "bool", "float16", "float32", "float64" }) do try(use_large_layouts, dtype) end
  try(use_large_plans)
  try(use_lua)
  try(use_attention)
  try(use_modules)
  for id = 0, #dtypes.by_id do
    local dtype = dtypes.by_id[id]
    if not only or only[dtype.name] then
      local a, b = gpu.empty({ 64, 64 }, { dtype = dtype.name }), gpu.empty({ 64, 64 }, { dtype = dtype.name })
      for _, use in ipairs({
        use_operations, use_conversions, use_layouts, use_reductions, use_selections, use_sorts, use_movements,
      }) do
        try(use, a, b)
      end
      try(use_generators, dtype)
    end
  end
end

return workload
