-- Makes the inputs of pytorch_cases.py, and compares results with its digests. It works on the host, with no kernel.

local gpu = require("perigee")

local pytorch = {}

-- Of a digest's error to the array's norm.
pytorch.TOLERANCE = { float64 = 1e-10, float32 = 2e-5, float16 = 8e-3, bfloat16 = 6e-2 }

local function count_of(shape)
  local count = 1
  for _, extent in ipairs(shape) do count = count * extent end
  return count
end

local function sequence(count, seed, convert)
  local state, values = seed * 7919, {}
  for i = 1, count do
    state = state * 16807 % 2147483647
    values[i] = convert(state)
  end
  return values
end

local function to_float(state) return (state % 255 - 127) / 64 end

local function array(values, shape, dtype)
  return values[1] == nil and gpu.empty(shape, { dtype = dtype }) or gpu.array(values, { dtype = dtype }):reshape(shape)
end

function pytorch.floats(shape, seed, dtype) return array(sequence(count_of(shape), seed, to_float), shape, dtype) end

local function make(input, seed, dtype)
  local count, values = count_of(input.shape), {}
  if input.kind == "labels" then
    return array(sequence(count, seed, function(state) return state % input.classes + 1 end), input.shape, "int64")
  end
  for i, value in ipairs(input.values or sequence(count, seed, to_float)) do
    values[i] = input.kind == "variances" and math.abs(value) or value
    if input.kind == "mask" then values[i] = value > 0 end
  end
  return array(values, input.shape, input.kind == "mask" and "bool" or dtype)
end

local function flatten(value, flat)
  if type(value) == "table" then
    for _, part in ipairs(value) do flatten(part, flat) end
  else
    flat[#flat + 1] = value ~= value and 7 or value == math.huge and 5 or value == -math.huge and -5 or value
  end
  return flat
end

local function dot(a, b)
  local sum = 0
  for i = 1, #a do sum = sum + a[i] * b[i] end
  return sum
end

-- Raises unless each array has its digest.
function pytorch.compare(expected, arrays, tolerance)
  assert(#expected == #arrays, "the number of results differs")
  for i, digest in ipairs(expected) do
    local shape, wanted_shape = table.concat(arrays[i].shape, ", "), table.concat(digest[1], ", ")
    assert(shape == wanted_shape, ("result %d has the shape {%s}, and PyTorch's {%s}"):format(i, shape, wanted_shape))
    local flat = flatten(arrays[i]:totable(), {})
    local own = { math.sqrt(dot(flat, flat)) }
    for seed = 101, 102 do own[#own + 1] = dot(flat, sequence(#flat, seed, to_float)) end
    for k, value in ipairs(own) do
      assert(math.abs(value - digest[k + 1]) <= tolerance * math.max(digest[2], 0.1),
        ("number %d of result %d's digest is %.12g, and PyTorch's %.12g"):format(k, i, value, digest[k + 1]))
    end
  end
end

-- Gives a function from a case's inputs to a list of its result and its gradients, and one that makes those inputs.
function pytorch.prepare(case, dtype)
  local wrt, directions, result = {}, {}, pytorch.floats(case.expected[1][1], 50, dtype)
  for i, input in ipairs(case.inputs) do
    if not input.kind then
      wrt[#wrt + 1] = i
      directions[#wrt] = pytorch.floats(input.shape, 50 + #wrt, dtype)
    end
  end
  local first = gpu.grad(function(...)
    local y = case.call(...)
    return ((case.second and y * y or y) * result):sum({}), y
  end, { wrt = wrt })
  local second = gpu.grad(function(...)
    local total, gradients, y = 0, first(...)
    for i, g in ipairs(gradients) do total = total + (g * directions[i]):sum({}) end
    return total, y
  end, { wrt = wrt })
  return function(...)
    local gradients, y = (case.second and second or first)(...)
    return { y, unpack(gradients) }
  end, function()
    local inputs = {}
    for i, input in ipairs(case.inputs) do inputs[i] = make(input, i, dtype) end
    return unpack(inputs)
  end
end

-- Calls `fn` as a graph twice, each time with new inputs, and gives the second call's result.
function pytorch.replay(fn, inputs)
  local graph, result = gpu.graph(fn), nil
  local text = gpu.explain(function()
    for _ = 1, 2 do result = graph(inputs()) end
  end)
  assert(not text:find("ran plainly"), text:match("ran plainly[^\n]*"))
  return result
end

return pytorch
