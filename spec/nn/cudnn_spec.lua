local gpu = require("perigee")
local cudnn = require("perigee.nn.cudnn")
local reference = require("spec.nn.reference")
local support = require("spec.support")

local PLAIN = { stride = { 1, 1 }, padding = { 1, 1 }, dilation = { 1, 1 }, groups = 1 }
local CAUSAL = { scale = 0.125, causal = true }

-- Of the largest error to the largest value.
local TOLERANCE = { float16 = 3e-3, bfloat16 = 2e-2, float32 = 2e-5, float64 = 1e-13, tf32 = 3e-3 }

local function random(shape, dtype) return gpu.randn(shape):astype(dtype) end
local function channels_last(a) return a:permute({ 1, 3, 4, 2 }):clone():permute({ 1, 4, 2, 3 }) end
local function heads_inside(a) return a:transpose(2, 3):clone():transpose(2, 3) end

local function misaligned(a)
  local count = a:reshape({ -1 }).shape[1]
  local moved = gpu.empty(count + 1, { dtype = a.dtype })[{ { 2, count + 1 } }]:reshape(a.shape)
  moved:copy_from(a)
  return moved
end

local function with(how, changes) return setmetatable(changes, { __index = how }) end

local function assert_close(expected, got, tolerance, what)
  assert.is_not_nil(got, what)
  assert.same(expected.shape, got.shape, what)
  local error = (got:astype("float64") - expected):abs():max() / expected:abs():max()
  assert(error <= tolerance, ("%s is off by %g"):format(what, error))
end

-- Leaves NaN in the memory that the next results and workspaces will get.
local function poison()
  support.settle()
  local blocks = {}
  for i = 1, 60 do blocks[i] = gpu.full(2 ^ (8 + i % 15), 0 / 0, { dtype = "float16" }) end
  for _, block in ipairs(blocks) do block:to("host"):free() end
  for _, block in ipairs(blocks) do block:free() end
end

describe("cuDNN's functions", function()
  local x, w, q = gpu.empty({ 1, 2, 4, 4 }), gpu.empty({ 3, 2, 3, 3 }), gpu.empty({ 1, 4, 8, 8 }, { dtype = "float16" })

  it("give nothing on the CPU #cpu", function()
    local g, stats = gpu.empty({ 1, 3, 4, 4 }), gpu.empty({ 1, 4, 8, 1 })
    assert.equal(0, select("#", cudnn.convolve(x, w, PLAIN)))
    assert.equal(0, select("#", cudnn.convolve_input(g, w, x.shape, PLAIN)))
    assert.equal(0, select("#", cudnn.convolve_weight(g, x, w.shape, PLAIN)))
    assert.equal(0, select("#", cudnn.attend(q, q, q, CAUSAL)))
    assert.equal(0, select("#", cudnn.attend_backward(q, q, q, q, q, stats, CAUSAL)))
  end)

  it("give nothing for what cuDNN cannot compute", function()
    assert.is_nil(cudnn.convolve(gpu.empty({ 0, 2, 4, 4 }), w, PLAIN))
    assert.is_nil(cudnn.convolve(x:astype("int32"), w:astype("int32"), PLAIN))
    assert.is_nil(cudnn.convolve(x, w, with(PLAIN, { stride = { 0, 2 ^ 40 } })))
    assert.is_nil(cudnn.attend(x, x, x, CAUSAL))
    assert.is_nil(cudnn.attend(q, q, q, { scale = -1 }))
  end)

  it("refuse operands that do not fit together", function()
    support.raises(function() cudnn.convolve(x[1], w, PLAIN) end, "expected 4 dimensions, got 3")
    support.raises(function() cudnn.convolve(x, q, PLAIN) end, "dtypes do not match")
    support.raises(function() cudnn.convolve(x, w, with(PLAIN, { groups = 2 })) end, "does not fit an input")
    support.raises(function() cudnn.convolve_input(x, w, x.shape, PLAIN) end, "expected the shape")
    local three = q[{ {}, { 1, 3 } }]
    support.raises(function() cudnn.attend(q, three, three, CAUSAL) end, "must divide")
    support.raises(function() cudnn.attend(q, q, three, CAUSAL) end, "expected the shape")
  end)
end)

-- Defines a spec that is pending where cuDNN is not installed.
local function with_cudnn(title, fn)
  it(title, function()
    if not cudnn.convolve(gpu.zeros({ 1, 1, 3, 3 }), gpu.zeros({ 1, 1, 3, 3 }), PLAIN) then
      return pending("it needs cuDNN")
    end
    gpu.seed(1)
    fn()
  end)
end

describe("cuDNN's convolution #gpu", function()
  local CASES = {
    { { 4, 32, 14, 14 }, { 64, 32, 3, 3 }, PLAIN },
    { { 2, 3, 17, 12 }, { 5, 3, 3, 2 }, with(PLAIN, { stride = { 2, 1 }, padding = { 0, 2 }, dilation = { 1, 3 } }) },
    { { 2, 16, 9, 9 }, { 8, 4, 1, 1 }, with(PLAIN, { stride = { 2, 2 }, padding = { 0, 0 }, groups = 4 }) },
    { { 3, 8, 1, 20 }, { 8, 1, 1, 5 }, with(PLAIN, { padding = { 0, 2 }, groups = 8 }) },
  }

  for precision, tolerance in pairs(TOLERANCE) do
    with_cudnn("agrees with plain operators in " .. precision .. ", in both layouts, and repeats its bits", function()
      local dtype = precision == "tf32" and "float32" or precision
      for number, case in ipairs(CASES) do
        local x, w, how = random(case[1], dtype), random(case[2], dtype), with(case[3], { tf32 = precision == "tf32" })
        local y, g, dx, dw = reference.convolution(x, w, how)
        for _, lay_out in ipairs({ gpu.clone, channels_last }) do
          local function all()
            return { cudnn.convolve(lay_out(x), w, how), cudnn.convolve_input(lay_out(g), w, x.shape, how),
              (cudnn.convolve_weight(g, lay_out(x), w.shape, how)) }
          end
          local first, second = all(), all()
          for i, expected in ipairs({ y, dx, dw }) do
            assert_close(expected, first[i], tolerance, ("result %d of case %d"):format(i, number))
            assert.same(lay_out(first[i]).strides, first[i].strides)
            assert.is_true(first[i]:equal(second[i]))
          end
        end
      end
    end)
  end

  with_cudnn("rounds a float16 sum only once, in a first layer and in a deep one", function()
    for _, case in ipairs({ { 3, 224, 7, 2 }, { 4, 32, 3, 1 }, { 1, 28, 5, 1 }, { 512, 7, 3, 1 } }) do
      local channels, side, taps, stride = unpack(case)
      local x, w = random({ 32, channels, side, side }, "float16"), random({ 64, channels, taps, taps }, "float16")
      local how = with(PLAIN, { stride = { stride, stride }, padding = { (taps - 1) / 2, (taps - 1) / 2 } })
      local exact = cudnn.convolve(x:astype("float32"), w:astype("float32"), how)
      local function error_of(y) return (y:astype("float32") - exact):abs():mean() end
      for _, lay_out in ipairs({ gpu.clone, channels_last }) do
        assert.near(1, error_of(cudnn.convolve(lay_out(x), w, how)) / error_of(exact:astype("float16")), 0.02)
      end
    end
  end)

  with_cudnn("gives the same bits for operands that are misaligned, strided or in host memory", function()
    local x, w = random({ 2, 8, 6, 6 }, "float16"), random({ 8, 8, 3, 3 }, "float16")
    local y = cudnn.convolve(x, w, PLAIN)
    assert.is_true(y:equal(cudnn.convolve(misaligned(x), misaligned(w), PLAIN)))
    assert.is_true(y:equal(cudnn.convolve(heads_inside(x), w:to("host"), PLAIN)))
  end)
end)

describe("cuDNN's attention #gpu", function()
  local NAMES = { "out", "stats", "dq", "dk", "dv" }

  local function both_passes(g, q, k, v, how)
    local out, stats = cudnn.attend(q, k, v, how)
    return { out, stats, cudnn.attend_backward(g, q, k, v, out, stats, how) }
  end

  local function check(g, q, k, v, how)
    local expected = { reference.attention(g, q, k, v, how) }
    poison()
    local first, second = both_passes(g, q, k, v, how), both_passes(g, q, k, v, how)
    for i, name in ipairs(NAMES) do
      assert_close(expected[i], first[i], name == "stats" and 1e-5 or TOLERANCE[q.dtype], name)
      assert.same((name == "stats" and gpu.clone or heads_inside)(first[i]).strides, first[i].strides)
      assert.is_true(first[i]:equal(second[i]), name)
    end
  end

  for title, case in pairs({
    ["with no mask"] = { "float16", 2, 3, 3, 256, 128, 64, false },
    ["for odd lengths"] = { "bfloat16", 2, 3, 3, 37, 75, 40, false },
    ["for more keys than queries"] = { "float16", 1, 2, 2, 70, 333, 64, true },
    ["for more queries than keys"] = { "bfloat16", 2, 2, 2, 301, 90, 32, true },
    ["for shared heads"] = { "bfloat16", 2, 8, 2, 200, 200, 128, true },
    ["for one query"] = { "float16", 2, 4, 1, 1, 50, 64, false },
  }) do
    with_cudnn("agrees with plain operators " .. title .. ", and repeats its bits", function()
      local dtype, b, h, shared, lq, lk, d, causal = unpack(case)
      local function make(heads, length) return random({ b, heads, length, d }, dtype) end
      check(make(h, lq), make(h, lq), make(shared, lk), make(shared, lk), { scale = d ^ -0.5, causal = causal })
    end)
  end

  with_cudnn("takes views of one projection", function()
    local qkv = random({ 8, 512, 3, 12, 64 }, "bfloat16"):permute({ 3, 1, 4, 2, 5 })
    check(heads_inside(random({ 8, 12, 512, 64 }, "bfloat16")), qkv[1], qkv[2], qkv[3], CAUSAL)
  end)

  with_cudnn("takes operands that are misaligned, broadcast or transposed", function()
    local shape = { 2, 2, 64, 64 }
    local g, v = random({ 64 }, "float16"):expand(shape), random(shape, "float16"):transpose(3, 4)
    check(g, misaligned(random(shape, "float16")), random(shape, "float16"), v, CAUSAL)
  end)

  with_cudnn("is right where all the scores are far below zero", function()
    local q, k = random({ 1, 2, 50, 64 }, "float16") / 4 + 4, random({ 1, 2, 50, 64 }, "float16") / 4 - 4
    local g, how = random(q.shape, "float16"), { scale = 0.125 }
    assert_close(select(5, reference.attention(g, q, k, g, how)), both_passes(g, q, k, g, how)[5], 3e-3, "dv")
    assert.is_false(both_passes(g, q, k, g, how)[3]:isnan():any())
  end)

  for title, shape in pairs({ batch = { 6, 2, 4096, 64 }, heads = { 2, 3, 8001, 64 } }) do
    with_cudnn("goes through the " .. title .. " in parts, for long sequences", function()
      local operands, last = {}, {}
      for i = 1, 4 do
        operands[i] = random(shape, "bfloat16")
        last[i] = operands[i][{ { shape[1], shape[1] }, { shape[2], shape[2] } }]
      end
      local whole = both_passes(operands[1], operands[2], operands[3], operands[4], CAUSAL)
      for i, expected in ipairs({ reference.attention(last[1], last[2], last[3], last[4], CAUSAL) }) do
        assert_close(expected[1][1], whole[i][shape[1]][shape[2]], TOLERANCE.bfloat16, NAMES[i])
      end
    end)
  end

  with_cudnn("has no backward pass for a head whose scores alone would pass the bound", function()
    local q = gpu.zeros({ 1, 1, 12000, 64 }, { dtype = "float16" })
    assert.equal(2, #both_passes(q, q, q, q, CAUSAL))
  end)
end)

describe("cuDNN in a graph #gpu", function()
  local function traced(fn)
    local function primitive(...) return fn(...) end
    require("perigee.graph.tracer").define(primitive, function(tracer, ...)
      return require("perigee.graph.primitives").call(tracer, { fn = primitive, name = "cudnn" }, ...)
    end)
    return primitive
  end

  with_cudnn("follows its inputs, and gives the bits of plain calls", function()
    local convolve, convolve_weight = traced(cudnn.convolve), traced(cudnn.convolve_weight)
    local attend, attend_backward = traced(cudnn.attend), traced(cudnn.attend_backward)
    local function step(x, w)
      local y = convolve(x, w, PLAIN)
      local out, stats = attend(y, x, x, CAUSAL)
      local dq, dk, dv = attend_backward(x, y, x, x, out, stats, CAUSAL)
      return convolve_weight(dq, x, { 8, 8, 3, 3 }, PLAIN), dk, dv
    end
    local graph, inputs = gpu.graph(step), {}
    for i = 1, 8 do inputs[i] = random({ 2, 8, 100, 64 }, "bfloat16") end
    for _, x in ipairs(inputs) do
      local w = random({ 8, 8, 3, 3 }, "bfloat16") / 8
      local expected, got = { step(x, w) }, { graph(x, w) }
      for j = 1, 3 do assert.is_true(expected[j]:equal(got[j])) end
    end
  end)
end)
