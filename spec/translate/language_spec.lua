-- The Lua that a kernel may be written in, and what is refused.
-- luacheck: ignore 143 241

local bit = require("bit")
local gpu = require("perigee")
local translated = require("spec.translate.support")

local thread = gpu.thread
local both, fails, refuses = translated.both, translated.fails, translated.refuses

describe("numbers in a kernel", function()
  it("are LuaJIT's while they are whole, past 2^24, 2^31 and 2^53", function()
    local got = both(function(out, offset, m)
      local i, state, power = thread.index() + offset, 1, 1
      for _ = 1, 50 do state, power = (state * 1103515245 + 12345) % 2 ^ 31, power * 3 end
      out[thread.index()] = {
        i - offset, i * i % m, math.floor(i / 3) % m, -i % 7, i % -7, state % m, power % m,
        3 ^ (5 * (i - offset) + 28) % m,
        (2 ^ 53 + i) - 2 ^ 53 - offset, bit.band(i * 2 ^ 20, 0xff000000) / 2 ^ 24,
        math.floor(math.sqrt(i * i - 1)) - offset,
      }
    end, 3, { 3, 11 }, nil, 2 ^ 25, 1009)
    assert.equal(3, got[3][1])
  end)

  it("are float32 unless an array is float64 or the option says so", function()
    local function third(out, x) out[1] = (x[1] / 3) * 2 ^ 30 - 357913941 end
    local out, x = gpu.zeros(1), gpu.ones(1)
    gpu.kernel(third):launch({ over = 1 }, out, x)
    assert.equal(0, out[1])
    assert.near(1 / 3, both(third, 1, 1, { float = "float64", rtol = 1e-6 }, x)[1], 1e-6)
    assert.near(1 / 3, both(third, 1, 1, { rtol = 1e-6 }, x:astype("float64"))[1], 1e-6)
    local half = gpu.array({ 1025 }):astype("float16")
    assert.equal(1, both(function(a, h) a[1] = h[1] * h[1] - 2 ^ 20 - 2048 end, 1, 1, nil, half)[1])
  end)

  it("have all of math, which gives what LuaJIT's does", function()
    local function all(out, a)
      local x, m = a[thread.index()], math
      local fraction, exponent = m.frexp(x)
      out[thread.index()] = {
        m.abs(x), m.acos(x / 9), m.asin(x / 9), m.atan(x), m.atan2(x, 2), m.ceil(x), m.cos(x), m.cosh(x), m.deg(x),
        m.exp(x),
        m.floor(x), m.fmod(x, 2), fraction, exponent, m.ldexp(x, 3), m.log(x), m.log(x, 3), m.log10(x), m.max(x, 0, 1),
        m.min(0 / 0, x), m.pow(x, 3), m.rad(x), m.sin(x), m.sinh(x), m.sqrt(x), m.tan(x), m.tanh(x), x % 0.75, x ^ -2,
        2 ^ x, m.min(x, m.huge) * m.pi, m.modf(x),
      }
    end
    both(all, 3, { 3, 33 }, { rtol = 2e-6 }, gpu.array({ 0.3, -2.5, 7 }))
    both(all, 3, { 3, 33 }, { rtol = 1e-13, dtype = "float64" }, gpu.array({ 1, -2, 7 }, { dtype = "int32" }))
  end)

  it("are exact where a root or a logarithm of a fraction goes on to floor", function()
    assert.same({ 13, 4607 }, both(function(out, n, k)
      out[{}] = { math.floor(math.log(n * 0.5) / math.log(2) + 1e-12), math.floor(math.sqrt(2 * k + 0.25) - 0.5) }
    end, 1, 2, { dtype = "int32" }, 16384, 10619135))
  end)

  it("count a loop's turns as LuaJIT does", function()
    assert.same({ 11, 4, 3, 0 }, both(function(out, step, a)
      for _ = 0, 1, 0.1 do out[1] = out[1] + 1 end
      for _ = 10, 1, step do out[2] = out[2] + 1 end
      for _ = 1, a[1] do out[3] = out[3] + 1 end
      for _ = 1, 0 / 0 do out[4] = 1 end
    end, 1, 4, nil, -3, gpu.array({ 3.5 })))
  end)
end)

describe("a kernel's tables and functions", function()
  it("keep Lua's rules for references", function()
    both(function(out)
      local i = thread.index()
      local current, other, grid = { n = 1 }, { n = 2 }, { { 1, 2 }, { 3, 4 } }
      local alias = current
      for _ = 1, 2 do alias.n = alias.n * 3 end
      for k = 1, i do
        current, other = other, current
        current.n, grid[k % 2 + 1][i % 2 + 1] = current.n + k, k
      end
      local found = nil
      if i > 1 then found = other end
      if found then found.n = -found.n end
      out[i] = { current.n, other.n, grid[1][1], grid[1][2], unpack(grid[2]) }
    end, 4, { 4, 6 })
  end)

  it("may have metatables, and pick a method at run time", function()
    local Circle, Square, Sum = {}, {}, {}
    Circle.__index, Square.__index, Sum.__index = Circle, Square, Sum
    function Circle:area() return 3 * self.r ^ 2 end
    function Square:area() return self.side ^ 2 end
    function Sum.__add(a, b) return setmetatable({ total = a.total + b:area() }, Sum) end
    function Sum.__lt(a, b) return a.total < b.total end
    function Sum:__call(k) return self.total * k end
    local shapes = {
      setmetatable({ r = 1 }, Circle), setmetatable({ side = 4 }, Square), setmetatable({ r = 2 }, Circle),
    }
    assert.same({ 62, 16, 1 }, both(function(out)
      local sum, largest = setmetatable({ total = 0 }, Sum), nil
      for _, shape in ipairs(shapes) do
        sum = sum + shape
        if not largest or shape:area() > largest:area() then largest = shape end
      end
      out[{}] = { sum(2), largest:area(), (largest == shapes[2] and sum <= sum + largest) and 1 or 0 }
    end, 1, 3))
  end)

  it("may be local closures, iterators, or take any number of values", function()
    local function below(limit, k) if k < limit then return k + 1, k * k end end
    local function count(...) return select("#", ...), ... end
    both(function(out)
      local i, total = thread.index(), 0
      local function add(x) total = total + x * i end
      local f = i % 2 == 0 and math.max or function(x, y) return x - y + total end
      for k, square in below, i, 0 do add(k + square) end
      local function finish(...) out[i] = { total, f(1, 2), count(...) } end
      return finish(i, 9)
    end, 3, { 3, 5 })
  end)

  it("give the results of a tail call that branches", function()
    local function inside(x, low, high) return x >= low and x <= high end
    local function is_middle(x) return inside(x, 2, 4) end
    local function parts(x) return math.modf(x) end
    assert.same({ 0, 0.5, 0.75, 0, 0 }, both(function(out)
      if is_middle(thread.index()) then out[thread.index()] = select(2, parts(thread.index() / 4)) end
    end, 5, 5))
  end)

  it("may call themselves as far as constants say", function()
    local function times(n, f) for k = 1, n do f(k) end end
    local function halves(x, depth) return depth > 3 and x or halves(x / 2, depth + 1) + halves(x + 1, depth + 1) end
    local Tree = {}
    function Tree:new(fields)
      self.__index = self
      return setmetatable(fields, self)
    end
    function Tree:nearest(x)
      return self.at and math.abs(x - self.at) or math.min(self[1]:nearest(x), self[2]:nearest(x))
    end
    local tree = Tree:new({ Tree:new({ Tree:new({ at = 1 }), Tree:new({ at = 9 }) }), Tree:new({ at = 4 }) })
    both(function(out)
      local i, sum = thread.index(), 0
      times(3, function(a) times(i, function(b) sum = sum + a * b end) end)
      out[i] = { sum, halves(i, 1), Tree:new({ tree, Tree:new({ at = 6 }) }):nearest(i) }
    end, 6, { 6, 3 })
  end)

  it("may be sorted and stacked in a local list", function()
    both(function(out)
      local i = thread.index()
      local list = { { key = 5, at = thread.vec(1, 0) }, { key = i, at = thread.vec(2, 0) }, { key = 2, at = false } }
      for _ = 1, 2 do
        for k = 1, 2 do
          if list[k].key > list[k + 1].key then list[k], list[k + 1] = list[k + 1], list[k] end
        end
      end
      local ring = { n = 0 }
      ring.next = ring
      local stack, top, sum = { ring, ring, ring, ring, ring, ring, ring }, 1, 0
      stack[1] = { n = i }
      while top > 0 do
        local entry = stack[top]
        top, sum = top - 1, sum + entry.n + (entry.next and 100 or 0)
        for less = 1, entry.n > 1 and 2 or 0 do stack[top + 1], top = { n = entry.n - less }, top + 1 end
      end
      out[i] = { list[1].key, list[2].key, list[3].key, list[2].at and list[2].at.x or -1, sum }
    end, 6, { 6, 5 })
  end)

  it("take keys that vary as Lua does, with gaps, below 1, through __index, and as names", function()
    local survives, weights, point = { [2] = true, [3] = true }, { [-1] = 1, [0] = 2, 4 }, { x = 1, y = 20, z = 300 }
    local inherits = setmetatable({ 9 }, { __index = { 5, 6, 7 } })
    local Squares = { __index = function(_, k) return k * k end }
    local squares = setmetatable({ [2] = 0 }, Squares)
    local function run(out)
      local i, sum, own = thread.index(), 0, { x = 0, y = 0, z = 0 }
      for k, name in ipairs({ "x", "y", "z" }) do own[name], sum = k, sum + point[name] * weights[k - 2] end
      out[i] = { survives[i] and 1 or 0, inherits[i] or -1, squares[i], setmetatable({ 8 }, Squares)[i], sum, own.y }
    end
    assert.same({ 0, -1, 16, 16, 1241, 2 }, both(run, 4, { 4, 6 })[4])
    local kernel, out = gpu.kernel(run), gpu.zeros({ 4, 6 })
    local graph = gpu.graph(function() kernel:launch({ over = 4 }, out) end)
    for _, launch in ipairs({ graph, graph, function() kernel:launch({ over = 4 }, out) end }) do
      for _, lives in ipairs({ 0, 1 }) do
        survives[4] = lives == 1 or nil
        launch()
        assert.equal(lives, out[4][1])
      end
    end
  end)

  it("may leave out what a flag of the host's rules out", function()
    local kernel, out = gpu.kernel(function(a, p) a[1] = p.is_masked and p.mask[1] or 7 end), gpu.zeros(1)
    kernel:launch({ over = 1 }, out, { is_masked = false })
    assert.equal(7, out[1])
    assert.error_matches(function() kernel:launch({ over = 1 }, out, { is_masked = true }) end, "cannot index 'p.mask'")
    kernel:launch({ over = 1 }, out, { is_masked = true, mask = gpu.ones(1) })
    assert.equal(1, out[1])
  end)

  it("raise at the line of an assertion, an error, or a nil that is used", function()
    local a = gpu.zeros(4)
    fails(function()
      assert(thread.index() < 4, "too far")
    end, "too far", 1)
    fails(function() if thread.index() == 2 then error("100% wrong") end end, "100% wrong", 0)
    fails(function(out) out[1] = ({ 1, 2, 3 })[thread.index()] + 1 end, "cannot do arithmetic on nil", 0, a)
    fails(function(out, list) out[1] = list[thread.index()] end, "outside list, which has the indices 1 to 3", 0, a,
      { 1, 2, 3 })
    fails(function() local t = { 1, 2, 3 } t[thread.index()] = 0 end, "cannot grow", 0)
  end)
end)

describe("a kernel is refused, at its line, for", function()
  it("strings", function()
    refuses(function(a) a[1] = #("x" .. a[1]) end, "no strings")
    refuses(function(a, p) a[1] = p.mode == "wrap" and 1 or 0 end, "cannot compare 'p.mode'", 0, { mode = "wrap" })
    refuses(function(a) a[1] = ("x"):len() end, "no strings")
    refuses(function(a) a[1] = tostring(a[1]) end, "tostring cannot be used")
  end)

  it("recursion, and a closure that escapes", function()
    local function factorial(n) return n < 2 and 1 or n * factorial(n - 1) end
    refuses(function(a) a[1] = factorial(a[1]) end, "write a loop", -1)
    local function fibonacci(n) return n < 2 and n or fibonacci(n - 1) + fibonacci(n - 2) end
    refuses(function(a) a[1] = fibonacci(a[1]) end, "write a loop", -1)
    local function adder(k) return function(x) return x + k end end
    refuses(function(a) a[1] = adder(1)(2) end, "outlives the variables")
    refuses(function(a)
      local f = math.abs
      for k = 1, 2 do a[k], f = f(k), function() return k end end
    end, "outlives the variables", 2)
  end)

  it("a table that grows, or that may be another", function()
    refuses(function(a) local t = {} for k = 1, #a do t[k] = k end end, "cannot grow")
    refuses(function(a) local t = { 1 } for k = 1, #a do t[#t + 1] = k end end, "cannot grow")
    refuses(function() table.insert({}, 1) end, "cannot grow")
    refuses(function(a)
      local list = nil
      for _ = 1, #a do list = { rest = list } end
    end, "shape of a table", 2)
    refuses(function(a)
      local first, second = { 1 }, { 2 }
      local chosen = a[1] > 0 and first or second
      chosen[1] = 3
      a[1] = first[1] + second[1]
    end, "two names", 3)
    refuses(function(a)
      local list, entry = { { 0 }, { 0 } }, { 1 }
      list[thread.index() % 2 + 1] = entry
      entry[1] = 2
      a[1] = list[1][1]
    end, "an index that varies", 3)
  end)

  it("a write to what is the host's", function()
    local total, state = 0, { n = 0 }
    refuses(function(a) total = total + a[1] end, "atomic_add")
    refuses(function() state.n = 1 end, "'state' is the host's")
    refuses(function() LEAKED = 1 end, "the global 'LEAKED'") -- luacheck: ignore 111
  end)

  it("what only the host can do", function()
    refuses(function(a) a[1] = math.random() end, "gpu.thread.random")
    refuses(function(a) a[1] = os.time() end, "os.time cannot be used")
    refuses(function(a) a[1] = a:sum() end, "but not 'sum'")
    refuses(function(a) a[1] = gpu.sqrt(a[1]) end, "gpu.sqrt cannot be used")
    refuses(function(a) a[1] = a * 2 end, "index it")
    refuses(function(a) for _ in pairs({ a }) do a[1] = 1 end end, "use ipairs")
    refuses(function(a) a[{ { 1, 2 } }] = 0 end, "an index in a kernel must be a number")
    refuses(function(a, b) a[1] = b[0] end, "gpu.wrap", 0, require("ffi").new("float[?]", 2))
    refuses(function(a) a[1] = 2ULL ^ 63 end, "tonumber")
  end)

  it("a mistake that Lua would raise", function()
    refuses(function(a, p) a[1] = p.dtt * 2 end, "'p.dtt', which is nil; did you mean 'dt'?", 0, { dt = 1 })
    refuses(function(a, b) a[1] = b[1] end, "cannot index 'b', which is nil")
    refuses(function(a) a[1][1] = 0 end, "cannot index a number")
    refuses(function(a) a[{ 1, 1 }] = 0 end, "2 indices for 'a'")
    refuses(function(a) a[1] = true end, "must be a number, not a boolean")
    refuses(function(a) a[1] = math.sine(1) end, "did you mean 'sin'")
  end)

  it("more than it can hold", function()
    local list = {}
    for n = 1, 300 do list[n] = n end
    refuses(function(a) a[1] = list[thread.index()] end, "at most 256 elements")
    local levels = { function(x) return x + 1 end }
    for n = 2, 30 do
      local inner = levels[n - 1]
      levels[n] = function(x) return inner(inner(x)) end
    end
    local top = levels[30]
    assert.error_matches(function() gpu.kernel(function(a) a[1] = top(a[1]) end):launch({ over = 1 }, gpu.zeros(1)) end,
      "too large")
  end)
end)
