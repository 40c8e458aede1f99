local check = require("spec.grad.check")
local gpu = require("perigee")
local support = require("spec.support")
local twins = require("spec.graph.twins")

local raises = support.raises

local function vector(...) return gpu.array({ ... }) end
local function sum_of_squares(x) return (x * x):sum() end

describe("grad", function()
  it("gives a gradient that is nested as its argument is, and passes further results on", function()
    local w = { a = vector(1, 2), layers = { { b = vector(3, 4) } }, unused = vector(5, 6), name = "net" }
    local value, g, extra, stats = gpu.value_and_grad(function(own, scale)
      return (own.a * own.layers[1].b):sum() * scale, own.name, { total = own.a:sum() }
    end)(w, 2)
    assert.same({ 22, "net", { total = 3 } }, { value, extra, stats })
    assert.same({ { 6, 8 }, { 2, 4 }, { 0, 0 } }, { g.a:totable(), g.layers[1].b:totable(), g.unused:totable() })
    assert.is_nil(g.name)
  end)

  it("differentiates by other arguments", function()
    local function product(a, b) return (a * b):sum() end
    assert.same({ 1, 2 }, gpu.grad(product, { wrt = 2 })(vector(1, 2), vector(3, 4)):totable())
    local both = gpu.grad(product, { wrt = { 2, 1 } })(vector(1, 2), vector(3, 4))
    assert.same({ { 1, 2 }, { 3, 4 } }, { both[1]:totable(), both[2]:totable() })
    local x = vector(1, 2)
    both = gpu.grad(product, { wrt = { 1, 2 } })(x, x)
    assert.same({ { 1, 2 }, { 1, 2 } }, { both[1]:totable(), both[2]:totable() })
  end)

  it("takes the same array as a constant where the function reaches it in another way", function()
    local x = vector(1, 2)
    assert.same({ 1, 2 }, gpu.grad(function(a) return (a * x):sum() end)(x):totable())
    assert.same({ 1, 2 }, gpu.grad(function(a, b) return (a * b):sum() end)(x, x):totable())
  end)

  it("gives one summed gradient for an array that is in the table twice, and others of their own", function()
    local x = vector(1, 2)
    local g = gpu.grad(function(w) return (w[1] * w[2] + w[3] + w[4]):sum() end)({ x, x, vector(0, 0), vector(0, 0) })
    assert.is_true(rawequal(g[1], g[2]))
    g[3]:multiply_(5)
    assert.same({ { 2, 4 }, { 5, 5 }, { 1, 1 } }, { g[1]:totable(), g[3]:totable(), g[4]:totable() })
  end)

  it("nests without confusing the two gradients' variables", function()
    local g = gpu.grad(function(x)
      return (x * gpu.grad(function(y) return (x + y):sum() end)(x)):sum()
    end)(vector(3, 4))
    assert.same({ 1, 1 }, g:totable())
    assert.same({ 2, 2 }, gpu.grad(function(x) return gpu.grad(sum_of_squares)(x):sum() end)(vector(3, 4)):totable())
  end)

  it("lets an array be written once an inner gradient by it has been taken", function()
    local function descend(x)
      for _ = 1, 2 do x:add_(gpu.grad(sum_of_squares)(x)) end
      return x:sum()
    end
    assert.same({ 9, 9 }, gpu.grad(descend)(vector(1, 2)):totable())
    assert.same({ 9, 9 }, gpu.grad(function(x) return descend(x:clone()) end)(vector(1, 2)):totable())
    assert.error_matches(function()
      gpu.grad(function(x)
        local y = x:clone()
        local _, stale = gpu.grad(function(own) return 0, own end)(y)
        return y:add_(x):sum() + stale:sum()
      end)(vector(1, 2))
    end, "share memory")
  end)

  it("lets Lua compute with a sum or an element, and branch on it", function()
    local function f(x)
      if x:sum() > 5 and x[1] == 4 then return x[2] * x:sum() end
      return 7
    end
    local value, g = gpu.value_and_grad(f)(vector(4, 2))
    assert.same({ 12, { 2, 8 } }, { value, g:totable() })
    value, g = gpu.value_and_grad(f)(vector(1, 2))
    assert.same({ 7, { 0, 0 } }, { value, g:totable() })
    gpu.grad(function(x)
      assert.same({ "float16", 3 }, { (x / x:sum()).dtype, gpu.stop_gradient(x:sum()) })
      return 0
    end)(gpu.array({ 1, 2 }, { dtype = "float16" }))
  end)

  it("uses the values that an operation read, whatever is written or freed later", function()
    local weights, shared = vector(2, 3), gpu.array({ 5, 7 }, { memory = "unified" })
    local overwrite = gpu.kernel(function(a) a[gpu.thread.index()] = 0 end)
    local g = gpu.grad(function(x)
      local other = vector(10, 100)
      local y = gpu.scope(function() return x * weights:clone() end) + x * weights + x * shared + x * other
      weights[{ { 1, 1 } }]:fill_(0)
      shared:host()[0] = 0
      overwrite:launch({ over = 2 }, other)
      return y:sum()
    end)(vector(1, 1))
    assert.same({ 19, 113 }, g:totable())
  end)

  it("follows writes through views, into arrays from outside too", function()
    local state = gpu.zeros(4, { dtype = "float64" })
    check.gradient(function(start, rate)
      local inside = state[{ { 2, 3 } }]
      state:copy_from(start)
      for _ = 1, 2 do inside:add_((state[{ { 1, 2 } }] - inside) * rate) end
      return state:clone()
    end, { 4 }, { 2 })
  end)

  it("stops at stop_gradient", function()
    local f = gpu.grad(function(x) return (x * gpu.stop_gradient({ x })[1]):sum() end)
    assert.same({ 1, 2 }, f(vector(1, 2)):totable())
  end)

  it("goes through a graph", function()
    local graph = gpu.graph(sum_of_squares)
    assert.equal(5, graph(vector(1, 2)))
    assert.same({ 2, 4 }, gpu.grad(graph)(vector(1, 2)):totable())
  end)

  it("refuses what it cannot differentiate by, with the path", function()
    local f, x = gpu.grad(sum_of_squares), vector(1, 2)
    raises(function() f({ layers = { x, { steps = gpu.range(1, 2) } } }) end, "argument 1, at layers[2].steps", "int64")
    raises(function() f(3) end, "argument 1 must be an array or a table of arrays, got 3")
    raises(function() f({}) end, "no array")
    raises(function() gpu.grad(gpu.exp)(x) end, "one real number", "shape {2}")
    raises(function() gpu.grad(function() end)(x) end, "one real number", "got nil")
    raises(function() gpu.grad(f, { wrt = 0 }) end, "'wrt'")
  end)

  it("raises wherever a term would be lost, and works afterwards", function()
    local x, buffer = vector(1, 2), gpu.zeros(2)
    local alias, host = buffer[{ { 1, 2 } }], gpu.zeros(2, { memory = "host" })
    local module = gpu.module("__global__ void read(const float *a, float b) {}")
    local captured
    local reader = gpu.kernel(function(out) out[1] = captured[1] end)
    for part, leak in pairs({
      ["read: it has no gradient"] = function(a) module:kernel("read"):launch({ threads = 1 }, a, 0) end,
      ["launch: it has no gradient"] = function(a) module:kernel("read"):launch({ threads = 1 }, buffer, a[1]) end,
      ["kernel: it has no gradient"] = function(a)
        captured = a
        reader:launch({ over = 1 }, buffer)
      end,
      ["a function in CUDA: it has no gradient"] = function(a) gpu.elementwise("x", { "x" })(a) end,
      ["number expected, got cdata); under grad"] = function(a) math.sqrt(a:sum()) end,
      ["array: it has no gradient for a value in that argument"] = function(a) gpu.array({ a[1] }) end,
      ["full: it has no gradient"] = function(a) gpu.full(2, a[1]) end,
      ["not of floats"] = function(a) gpu.range(1, 2):copy_from(a) end,
      ["host, unified or wrapped memory"] = function(a) host:copy_from(a) end,
      ["add: the gradient cannot follow a write"] = function(a) local _ = buffer:copy_from(a) + alias end,
      ["fill_: the gradient cannot follow a write"] = function() x:fill_(1) end,
      ["that stop_gradient has given"] = function(a) gpu.stop_gradient(a):fill_(1) end,
    }) do
      local ok, message = pcall(gpu.grad(leak), x)
      assert.is_false(ok)
      assert.truthy(message:find("grad_spec.lua:%d+: ") and message:find(part, 1, true), message)
    end
    local _, message = coroutine.wrap(pcall)(gpu.grad(coroutine.yield), x)
    assert.matches("cannot yield", message)
    assert.same({ 2, 4 }, gpu.grad(sum_of_squares)(x):totable())
  end)
end)

describe("custom_vjp", function()
  local cube_kernel = gpu.kernel(function(out, x)
    local i = gpu.thread.index()
    out[i] = x[i] ^ 3
  end)
  local cube = gpu.custom_vjp(function(x)
    local out = x:empty_like()
    cube_kernel:launch({ over = x }, out, x)
    return out
  end, function(g, y, x) return g:clone():multiply_(3) * y / x end)

  it("gives a kernel a gradient, and that one a gradient too", function()
    local first = gpu.grad(function(x) return cube(x):sum() end)
    assert.same({ 3, 12 }, first(vector(1, 2)):totable())
    assert.same({ 6, 12 }, gpu.grad(function(x) return first(x):sum() end)(vector(1, 2)):totable())
  end)

  it("takes tables and several results, and lets backward write to its cotangents", function()
    local swap = gpu.custom_vjp(function(pair, scale) return pair.b * scale, pair.a end, function(g, _, _, scale)
      return { a = g[2], b = g[1]:multiply_(scale) }
    end)
    local f = gpu.grad(function(w) return ((swap(w, 3) + w.b) * w.b:ones_like()):sum() end)
    local g = f({ a = vector(1), b = vector(2) })
    assert.same({ { 0 }, { 4 } }, { g.a:totable(), g.b:totable() })
  end)

  it("follows the Lua numbers that forward takes and gives", function()
    local scaled = gpu.custom_vjp(function(x, scale) return x:sum() * math.abs(scale) end, function(g, _, x, scale)
      return x:ones_like() * g * scale, gpu.stop_gradient(x:sum() * g)
    end)
    local f = gpu.value_and_grad(function(x) return scaled(x, x[2]) end)
    local value, g = f(vector(1, 2))
    assert.same({ 6, { 2, 5 } }, { value, g:totable() })
    twins(function() return f, function(step, i) return step(vector(1, i)) end end)
  end)

  it("gives each result a cotangent of its own, even if they are one array", function()
    local fork = gpu.custom_vjp(function(x) return x, x end, function(g) return g[1] + g[2] * 3 end)
    assert.same({ 3, 3 }, gpu.grad(function(x) return select(2, fork(x)):sum() end)(vector(1, 2)):totable())
  end)

  it("refuses a missing or misshapen gradient, and a forward function that would lose a term", function()
    local x = vector(1, 2)
    local function try(forward, backward)
      gpu.grad(function(a) return gpu.custom_vjp(forward(a), backward)({ w = a }):sum() end)(x)
    end
    local function copying() return function(own) return own.w:clone() end end
    assert.error_matches(function() try(copying, function() return {} end) end, "results%[1%].w must be .* got nil")
    assert.error_matches(function() try(copying, function() return { w = vector(1) } end) end, "shape {2}, .* got {1}")
    assert.error_matches(function() try(function(a) return function() return a * 2 end end, print) end, "not among")
    local function writing() return function(own) return own.w:add_(1) end end
    assert.error_matches(function() try(writing, print) end, "clone")
  end)
end)

describe("checkpoint", function()
  local function noisy_loss(wrap, generator)
    return function(w)
      local x = w.x
      local block = wrap(function(h) return (h * w.scale * gpu.rand(2, { generator = generator })):tanh() end)
      for _ = 1, 2 do x = block(block(x)) end
      return x:sum()
    end
  end

  it("gives the same gradient and draws, also by arrays that the function captures", function()
    local results = {}
    local function twice(fn) return gpu.checkpoint(gpu.checkpoint(fn)) end
    for i, wrap in ipairs({ function(fn) return fn end, gpu.checkpoint, twice }) do
      local generator = gpu.generator(3)
      local g = gpu.grad(noisy_loss(wrap, generator))({ x = vector(1, 2), scale = vector(3, 4) })
      results[i] = { g.x:totable(), g.scale:totable(), generator:state() }
    end
    assert.same(results[1], results[2])
    assert.same(results[1], results[3])
  end)

  it("repeats its draws in a graph, across a wait too", function()
    twins(function()
      local loss, w = noisy_loss(gpu.checkpoint), { x = vector(1, 2), scale = vector(3, 4) }
      return function()
        return gpu.grad(function(own)
          local value = loss(own)
          gpu.sync()
          return value
        end)(w), gpu.rand(2)
      end
    end)
  end)

  it("may be inside another, and read what that one has made", function()
    local outer = gpu.checkpoint(function(x)
      local scale = x * x
      return gpu.checkpoint(function(h) return h * scale end)(x)
    end)
    assert.same({ 3, 12 }, gpu.grad(function(x) return outer(x):sum() end)(vector(1, 2)):totable())
  end)

  it("gives a view of its argument as a view", function()
    assert.same({ 2, 4 }, gpu.grad(function(x)
      local view = gpu.checkpoint(function(a) return a[{ {} }] end)(x)
      x:multiply_(x)
      return view:sum()
    end)(vector(1, 2)):totable())
  end)

  it("keeps only its arguments", function()
    local function peak(wrap)
      local output = support.run(([[
        local gpu = require("perigee")
        local block = (%s)(function(x)
          for _ = 1, 8 do x = x:matmul(x) end
          return x
        end)
        gpu.graph(gpu.grad(function(x)
          for _ = 1, 8 do x = block(x) end
          return x:sum()
        end))(gpu.zeros({ 64, 16, 16 }))
        print(gpu.stats().peak_bytes)]]):format(wrap))
      return assert(tonumber(output), output)
    end
    assert.is_true(peak("gpu.checkpoint") < 0.6 * peak("function(fn) return fn end"))
  end)

  it("refuses a function that would not compute the same again", function()
    local x, outside, rate = vector(1, 2), vector(1, 1), 1
    local function try(fn, after)
      gpu.grad(function(a)
        local y = gpu.checkpoint(fn)(a)
        after()
        return y:sum()
      end)(x)
    end
    assert.error_matches(function() try(function(a) return a * rate end, function() rate = 2 end) end, "has changed")
    local function fill() outside:fill_(2) end
    assert.error_matches(function() try(function(a) return a * outside end, fill) end, "has changed")
    local operation, rows, buffer = gpu.add, gpu.zeros({ 2, 2 }), gpu.buffer("float", 2)
    local row, other, wrapped = rows[1], rows[2], gpu.wrap(buffer)
    local function combine(a) return operation(a, row) + wrapped end
    for _, change in ipairs({
      function() operation = gpu.multiply end, function() row = other end, function() buffer[0] = 1 end,
    }) do
      assert.error_matches(function() try(combine, change) end, "has changed")
    end
    local collect = gpu.checkpoint(function(a, terms) terms[1] = a end)
    assert.error_matches(function() gpu.grad(collect)(x, {}) end, "has changed a table")
    assert.error_matches(function() try(function(a) return outside:add_(a) end) end, "called twice")
    assert.error_matches(function() try(function(a) return a:add_(1) end) end, "called twice")
    local function noisy(a) return a * gpu.rand(2) end
    assert.error_matches(function() try(noisy, function() gpu.seed(1) end) end, "repeat")
  end)
end)

describe("a gradient in a graph", function()
  it("is traced once for new arrays, and once more for a changing number", function()
    assert.equal(2, twins(function()
      local w, smooth = { a = vector(1, 2), b = vector(3, 4) }, gpu.elementwise(function(x) return x * x end)
      local function loss(own, rate)
        local y = own.a:clone()
        y[1] = y[2] * own.b:sum()
        return smooth(y * rate):sum(), { first = y[1] }
      end
      return function(rate)
        local value, g, more = gpu.value_and_grad(loss)(w, rate)
        w = { a = w.a - g.a * 0.001, b = w.b - g.b * 0.001 }
        return value, more, w.a
      end, function(step, i) return step(0.5 / i) end
    end))
  end)

  it("is traced again when two of its arrays become one", function()
    twins(function()
      local a, b = vector(1, 2), vector(3, 4)
      local f = gpu.grad(function(w) return (w[1] * w[2]):sum() end)
      return f, function(step, i) return step({ a, i == 3 and a or b }) end
    end)
  end)

  it("does not miss a write between inputs that come to share memory", function()
    local graph = gpu.graph(gpu.grad(function(x, target, source)
      target:copy_from(x)
      return source:sum()
    end))
    local buffer = gpu.zeros(2)
    assert.same({ 0, 0 }, graph(vector(1, 2), buffer, gpu.zeros(2):eval()):totable())
    assert.error_matches(function() graph(vector(1, 2), buffer, buffer[{ {} }]) end, "share memory")
  end)
end)
