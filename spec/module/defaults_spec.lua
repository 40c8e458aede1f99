-- Arguments that are left out, inherited, or given as an array with no dimensions.

local gpu = require("perigee")
local raises = require("spec.support").raises

local ONE = { threads = 1 }

describe("a table of parameters", function()
  local module = gpu.module([[
    enum class Mode { slow, fast = -2 };
    struct Wind { float speed = 7; float turn; };
    struct Params {
      int n;
      float dt = 0.5f, drag = 0;
      float3 gravity = {0, -10, 0};
      Wind wind;
      const float *mask = nullptr;
      Mode mode = Mode::fast;
      int sign : 3;
      bool on = true;
      __device__ Params() : sign(-3) {}
    };
    __constant__ Wind breeze = {0, 0};
    __global__ void show(float *out, Params p) {
      const float all[] = {float(p.n), p.dt, p.drag, p.gravity.y, p.wind.speed, p.wind.turn, p.mask ? *p.mask : -1,
                           float(int(p.mode)), float(p.sign), float(p.on)};
      for (int i = 0; i < 10; i++) out[i] = all[i];
    }]])
  local show, out = module:kernel("show"), gpu.zeros(10)
  local function seen(params)
    show:launch(ONE, out, params)
    return out:totable()
  end
  local function refuses(params, ...) raises(function() show:launch(ONE, out, params) end, ...) end

  it("may leave out the members that have a default in C++", function()
    local expected = { 3, 0.5, 0, -10, 7, 2, -1, -2, -3, 1 }
    assert.same(expected, seen({ n = 3, wind = { turn = 2 } }))
    assert.same(expected, seen(module:struct("Params", { n = 3, wind = { turn = 2 } })))
    assert.same({ 3, 1, 0, -10, 4, 2, -1, 0, -3, 0 },
      seen({ n = 3, dt = 1, wind = { 4, 2 }, mode = "slow", on = false }))
    assert.same({ 7, 1 }, module:global("breeze", { turn = 1 }):reshape(1):view("float32"):totable())
  end)

  it("still needs the others, and refuses a misspelt key", function()
    refuses({ wind = { turn = 2 } }, "needs the field 'n'")
    refuses({ n = 1, wind = {} }, "needs the field 'turn'")
    refuses({ n = 1 }, "needs the field 'wind'")
    refuses({ n = 1, wind = { turn = 2 }, dtt = 1 }, "no field 'dtt'; did you mean 'dt'?")
    local base = { n = 1, wind = { turn = 2 }, gravty = { 0, 0, 0 } }
    refuses(setmetatable({}, { __index = base }), "no field 'gravty'; did you mean 'gravity'?")
    refuses({ n = 1, wind = setmetatable({ turn = 1 }, { __index = { 4, 2 } }) }, "inherits fields only by name")
  end)

  it("cannot leave out a member whose default is computed from one that it gives", function()
    local grid = gpu.kernel([[
      struct Other { float cells, dt = cells; };
      struct Grid { int low, high, cells = 10, per = 100 / (high - low); float step{1.f / cells}, dt = 2; };
      __global__ void grid(float *out, Grid g) { out[0] = g.step, out[1] = g.dt; }]])
    grid:launch(ONE, out, { low = 0, high = 5, per = 20 })
    assert.same({ 0.1, 2 }, { tonumber(("%.6g"):format(out[1])), out[2] })
    grid:launch(ONE, out, { low = 0, high = 5, per = 20, cells = 4, step = 0.25 })
    raises(function() grid:launch(ONE, out, { low = 0, high = 5, per = 20, cells = 4 }) end,
      "needs the field 'step' too, as its default is computed from 'cells'")
    raises(function() grid:launch(ONE, out, { low = 0, high = 5 }) end, "needs the field 'per' too")
  end)

  it("may inherit through __index, even an array that nothing else holds", function()
    local base = { n = 1, dt = 4, wind = { turn = 2 }, title = "calm" }
    local middle = setmetatable({ n = 2 }, { __index = base })
    assert.same({ 2, 8 }, { unpack(seen(setmetatable({ dt = 8 }, { __index = middle })), 1, 2) })
    assert.equal(5, seen(setmetatable({}, { __index = function(_, key)
      collectgarbage()
      return key == "mask" and gpu.full(1, 5) or base[key]
    end }))[7])
  end)

  it("may give an array with no dimensions for a number, in a graph too", function()
    local total = gpu.ones(4):sum({})
    local function step()
      total:add_(1)
      show:launch(ONE, out, { n = total:astype("int32"), dt = total, wind = { 1, 2 }, on = total:lt(6) })
    end
    local graph = gpu.graph(step)
    for round, call in ipairs({ step, graph, graph, graph }) do
      call()
      assert.same({ 4 + round, 4 + round, round == 1 and 1 or 0 }, { out[1], out[2], out[10] })
    end
    refuses({ n = total / 3, wind = { 1, 2 } }, "expected an integer", "got 2.66")
    refuses({ n = gpu.ones(2), wind = { 1, 2 } }, "got an array")
  end)
end)

describe("a kernel's default arguments", function()
  local module = gpu.module([[
    namespace tools {
    constexpr int usual = 5;
    template <class T> __global__ void __launch_bounds__(32) fill(T *out, T value = T(usual) / 2, int2 at = {0, 1},
                                                                  const T *more = nullptr) {
      out[at.y] = value + (more ? *more : 0);
    }
    }
    __global__ void bare(float *out, int n) { out[0] = n; }]])

  it("stand for the arguments that are left out, in a graph too", function()
    local fill, out = module:kernel("tools::fill<double>"), gpu.zeros(3, { dtype = "float64" })
    local graph = gpu.graph(function() fill:launch(ONE, out) end)
    for _ = 1, 2 do
      out:fill_(0)
      graph()
      assert.same({ 0, 2.5, 0 }, out:totable())
    end
    fill:launch(ONE, out, 7, { 0, 2 })
    assert.same({ 0, 2.5, 7 }, out:totable())
  end)

  it("do not hide an argument that is missing", function()
    raises(function() module:kernel("bare"):launch(ONE, gpu.zeros(1)) end, "expected 2 arguments (out, n)", "got 1")
    raises(function() module:kernel("tools::fill<double>"):launch(ONE) end, "argument 1 (out)", "got nil")
  end)
end)

describe("a vector type", function()
  local module = gpu.module([[
    __global__ void swap(float2 *p) { p[threadIdx.x] = make_float2(p[threadIdx.x].y, p[threadIdx.x].x); }
    __global__ void lift(perigee::view<float3, 1> v) { v[threadIdx.x].z += v.shape(0); }]])

  it("takes a flat array for a pointer", function()
    local flat = gpu.array({ 1, 2, 3, 4 })
    module:kernel("swap"):launch({ threads = 2 }, flat)
    assert.same({ 2, 1, 4, 3 }, flat:totable())
    raises(function() module:kernel("swap"):launch(ONE, gpu.zeros(3)) end, "a multiple of that")
    raises(function() module:kernel("swap"):launch(ONE, gpu.zeros({ 2, 3 })) end, "last dimensions hold 2")
  end)

  it("takes a last dimension for a view", function()
    local wide = gpu.zeros({ 2, 5 })
    module:kernel("lift"):launch({ threads = 2 }, wide[{ {}, { 2, 4 } }])
    assert.same({ 0, 0, 0, 2, 0 }, wide[2]:totable())
    raises(function() module:kernel("lift"):launch(ONE, wide[{ {}, { 1, 5, 2 } }]) end, "3 adjacent elements")
    raises(function() module:kernel("lift"):launch(ONE, wide) end, "3 adjacent elements")
  end)
end)
