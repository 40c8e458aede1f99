-- Every target of the benchmarks. Rows name the ones that they count towards, and targets.py does the sums.

---@class bench.Goal
---@field title string
---@field against "peer"|"eager"|"floor"|"row"|"millisecond"|"live"|"peak" The fastest peer; the faster of eager CuPy
--- and PyTorch; the best floor; the bandwidth of another row; the clock; or, for peak memory, the most that is live or
--- the least of the peers' peaks.
---@field row? string That other row.
---@field least? number For our speed over the other's.
---@field most? number For our time over the other's.
---@field slack? number Microseconds that are not held against us.
---@field mean? boolean Whether the rows' geometric mean counts, or else the worst of them.
---@field anywhere? boolean Whether it applies without a GPU too.
---@field order? integer Its place in the table of targets.

local count = 0

---@param title string
---@param goal table
---@return bench.Goal
local function define(title, goal)
  count = count + 1
  goal.title, goal.order = title, count
  return goal
end

local COPY = "bandwidth/copy"

local goals = {
  small_mean = define("Small rows that run kernels: mean", { against = "peer", least = 2, mean = true }),
  small = define("Small rows that run kernels: each", { against = "peer", least = 1 }),
  large_mean = define("Large rows that run kernels, less findfirst: mean",
    { against = "peer", least = 1.25, mean = true }),
  large = define("Large rows that run kernels, less sort: each", { against = "peer", least = 1 / 1.03 }),
  sort = define("Large sort", { against = "peer", least = 1 / 1.1 }),
  streaming = define("Large rows bound by memory", { against = "row", row = COPY, least = 0.85 }),
  scanning = define("Large scans and selection", { against = "row", row = COPY, least = 0.75 }),
  library_small = define("Libraries' work at 64 x 64", { against = "eager", least = 1 }),
  library_large = define("Libraries' work at 4096 x 4096", { against = "eager", most = 1.05 }),
  ordered = define("Sums in a fixed order, to deterministic peers", { against = "peer", least = 1 }),
  host_time = define("Host time of a small a + b, to a bare launch", { against = "floor", most = 1.4 }),
  views = define("Views by value, to plain pointers", { against = "floor", most = 1.03 }),
  large_steps_mean = define("Large whole steps: mean", { against = "peer", least = 1, mean = true }),
  large_steps = define("Large whole steps, less Adam and the network: each", { against = "peer", least = 0.85 }),
  small_steps_mean = define("Small whole steps: mean", { against = "peer", least = 2.2, mean = true }),
  small_steps = define("Small whole steps: each", { against = "peer", least = 1 }),
  stencils = define("Large 5-point stencils, to a copy", { against = "floor", most = 1.25 }),
  first_calls = define("First call of a whole step, to JAX's: mean", { against = "peer", least = 1, mean = true }),
  large_graphs_mean = define("Large steps as graphs: mean", { against = "peer", least = 1.2, mean = true }),
  large_graphs = define("Large steps as graphs: each", { against = "peer", least = 0.95 }),
  small_graphs_mean = define("Small steps as graphs: mean", { against = "peer", least = 4, mean = true }),
  small_graphs = define("Small steps as graphs: each", { against = "peer", least = 2 }),
  by_hand = define("Lattice-Boltzmann graph, to a hand-written kernel", { against = "floor", most = 1.5 }),
  graph_call = define("Host time of a graph of ten arrays, to a bare one", { against = "floor", most = 2 }),
  graph_memory = define("A graph's peak memory, to the most that is live", { against = "live", most = 1.2 }),
  first_graph_calls = define("First call of a graph, to JAX's: mean", { against = "peer", least = 1, mean = true }),
  tracing = define("Tracing and planning, for each operation", { against = "millisecond", most = 0.02 }),
  lua_unchecked = define("Lua kernels with no checks, to the same in CUDA", { against = "floor", most = 1.05 }),
  lua_checked = define("Lua kernels with checks, to the same in CUDA", { against = "floor", most = 1.2 }),
  lua_launch = define("Host time of a Lua kernel's launch, to a CUDA one's", { against = "floor", most = 1.15 }),
  lua_first = define("First launch of a Lua kernel, to a CUDA one's", { against = "floor", most = 1 }),
  decode_graph = define("Decoding a token of GPT-2 as a graph", { against = "peer", least = 1.1 }),
  decode = define("Decoding with no graph, to eager PyTorch", { against = "peer", least = 2 }),
  train = define("Training GPT-2, to deterministic peers", { against = "peer", least = 0.9 }),
  classifier = define("Training a small network", { against = "peer", least = 2 }),
  resnet = define("ResNet-18 inference, to eager PyTorch", { against = "eager", least = 1 }),
  network_memory = define("GPT-2's peak memory, to PyTorch's", { against = "peak", most = 1.2 }),
  functions_mean = define("Functions of large arrays: mean", { against = "peer", least = 1.2, mean = true }),
  functions = define("Functions of large arrays: each", { against = "peer", least = 0.8 }),
  sparse_product = define("A sparse matrix times a vector", { against = "peer", least = 0.95 }),
  sparse_solve = define("Conjugate gradients with 4 million unknowns", { against = "peer", least = 1.3 }),
  heat = define("Large heat step, plain operators", { against = "eager", least = 3 }),
  heat_graph = define("Large heat step, in a graph", { against = "row", row = COPY, least = 0.85 }),
  small_heat_graph = define("Small heat step, in a graph", { against = "eager", least = 10 }),
  require = define("require, with no driver loaded", { against = "millisecond", most = 10, anywhere = true }),
  warm_start = define("Start to first result, to a bare context", { against = "floor", most = 1.15 }),
  compile = define("A new expression, to NVRTC's empty kernel", { against = "floor", most = 2 }),
  one_core = define("CPU back end on one core, to NumPy", { against = "peer", most = 3, anywhere = true }),
  files = define("Saving and loading structs, to NumPy", { against = "peer", least = 1, anywhere = true }),
  csv = define("Loading 100 MB of CSV, to numpy.loadtxt", { against = "peer", least = 1, anywhere = true }),
  csv_memory = define("Peak memory of loading CSV, to the result's", { against = "live", most = 3, anywhere = true }),
  odd = define("Odd sizes", { against = "row", least = 0.85 }),
  offset = define("Views off by one element", { against = "row", least = 0.85 }),
  float64 = define("float64", { against = "row", least = 0.85 }),
  float16 = define("float16", { against = "row", least = 0.85 }),
  launch = define("A launch, to a bare one", { against = "floor", most = 1.15 }),
  struct = define("A launch with a table as a struct, to a bare one", { against = "floor", most = 1.3 }),
  nested = define("A launch with a nested table of 12 fields, to a bare one", { against = "floor", most = 1.25 }),
  member = define("Updating a float3 member, to a kernel in CUDA", { against = "floor", most = 1.1 }),
  handles = define("Making an array or a slice", { against = "peer", most = 1 / 3 }),
  pageable = define("Large pageable copies, to the driver's", { against = "floor", least = 3 }),
  pinned = define("Large pinned copies, to the driver's", { against = "floor", least = 0.95 }),
  visible = define("Copies that the CPU can reach, less 0.3 us", { against = "floor", most = 1.2, slack = 0.3 }),
  host_loop = define("A loop over a host view, to an FFI array", { against = "floor", most = 2 }),
  -- Losing a tenth of the loop's time makes it 1 / 0.9 times as long.
  collector = define("Temporaries left to the collector, to freed ones", { against = "floor", most = 1 / 0.9 }),
}

return goals
