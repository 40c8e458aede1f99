local ffi = require("ffi")
local files = require("spec.io.support")
local gpu = require("perigee")
local support = require("spec.support")

for _, format in ipairs({ "npz", "safetensors" }) do
  describe("a table in ." .. format, function()
    local at = files.scratch()

    local function again(value, options)
      gpu.save(at("t." .. format), value)
      return gpu.load(at("t." .. format), options)
    end

    it("keeps numbers, strings, booleans and the tables around them", function()
      local value = {
        numbers = { 0.1, 2 ^ 53, -1 / 0, 5e-324 }, mixed = { 1, "two", false, { {} }, true }, empty = {}, n = 3,
        holes = { [-2] = 1, [0] = 2, [1] = 3, [2 ^ 53] = 4 }, "first",
        strings = { "", "\0", "a\0\255\n", "é", ("x"):rep(70000) },
      }
      assert.same(value, (again(value)))
      assert.same({ 1, 2 }, (again({ 1, 2 })))
      local back = again({ nan = 0 / 0, zero = -1 / math.huge, low = -2LL ^ 63, high = 0ULL - 1 })
      assert.same({ true, -1 / 0 }, { back.nan ~= back.nan, 1 / back.zero })
      assert.equal("-9223372036854775808LL 18446744073709551615ULL", tostring(back.low) .. " " .. tostring(back.high))
    end)

    it("keeps every key apart", function()
      local value = { a = { b = "nested" }, "integer" }
      local keys = "a/b a%2Fb % %25 1 01 -0 . .. / \\ é \255 \0 \t \n x x.npy __perigee__ __metadata__ "
      for key in keys:gmatch("(.-) ") do value[key] = key end
      value[""], value.__MACOSX = { [""] = 1 }, { x = 1 }
      assert.same(value, (again(value)))
    end)

    it("keeps shared tables and cycles", function()
      local shared, list = { x = gpu.array({ 1 }) }, { 1, 2 }
      local value = { a = { shared, list }, b = shared, c = list }
      shared.root, value.self = value, value
      local back = again(value)
      assert.is_true(back.self == back and back.b.root == back and back.a[1] == back.b and back.a[2] == back.c)
      assert.equal(1, again(value, { names = { "a" } }).a[1].x[1])
      assert.equal("int8", again(value, { dtype = { a = "int8" } }).b.x.dtype)
    end)

    it("gives equal files for equal values", function()
      local first, second = { nan = 0 / 0 }, { nan = -(0 / 0) }
      for i = 1, 20 do first["k" .. i], second["k" .. 21 - i] = { i }, { 21 - i } end
      again(first)
      local bytes = support.read(at("t." .. format))
      again(second)
      assert.is_true(bytes == support.read(at("t." .. format)))
    end)

    it("stays flat if it has only arrays under names", function()
      local a = gpu.array({ 1 })
      local back = again({ ["a/b"] = a, ["1"] = a, ["%2F"] = a, __perigee__ = a })
      assert.same({ 1, 1, 1, 1 }, { back["a/b"][1], back["1"][1], back["%2F"][1], back.__perigee__[1] })
      assert.is_nil(support.read(at("t." .. format)):find("perigee tables"))
    end)

    it("gives the values that are named", function()
      local value = { step = 1, model = { { w = 2, b = 3 }, { w = 4 } }, ["a/b"] = false }
      local back = again(value, { names = { "model/1/w", "a/b" } })
      assert.same({ model = { { w = 2 } }, ["a/b"] = false }, back)
      assert.same({ model = value.model }, (again(value, { names = { "model/1/w", "model", "model/2" } })))
      support.raises(function() gpu.load(at("t." .. format), { names = { "modl" } }) end, "did you mean 'model'")
    end)

    it("refuses what it cannot hold, and says where", function()
      local deep, wide = { "end" }, {}
      for _ = 1, 63 do deep = { deep } end
      assert.same(deep, (again(deep)))
      for i = 1, 250001 do wide[i] = true end
      for value, cause in pairs({
        [{ a = { print } }] = "'a/1': expected an array, a table, a number, a string or a boolean, got a function",
        [{ a = ffi.new("int[1]") }] = "'a': expected an array",
        [{ a = ffi.typeof("int64_t") }] = "'a': expected an array",
        [{ a = { [1.5] = 1 } }] = "'a': a key must be a string or an integer, got 1.5",
        [{ deep }] = "tables nest at most 64 deep",
        [wide] = "at most 250000 values",
      }) do
        support.raises(function() gpu.save(at("no." .. format), value) end, cause)
      end
    end)
  end)
end

describe("a nested table", function()
  local at = files.scratch()

  lazy_setup(function()
    local state = { step = 12, done = false, seed = 2ULL ^ 63 + 1, losses = { 0.5, 0.25 }, note = "warm", blank = "",
      layers = { { weight = gpu.array({ 1, 2 }) } } }
    gpu.save(at("state.npz"), state)
    gpu.save(at("state.safetensors"), state, { metadata = { k = "v" } })
    files.python("tables.py", at(""))
  end)

  it("opens as it was first written", function()
    local index = "perigee tables 1\\nnumber\\ta/%31\\nsame\\tb\\ta\\ntable\\ta/1\\n"
    local header = '{"__metadata__":{"__perigee__":"' .. index .. '"},'
      .. '"a/%31":{"dtype":"F64","shape":[],"data_offsets":[0,8]}}'
    local back = gpu.load(support.write(at("old"), files.safetensors(header, "\0\0\0\0\0\0\0\64")))
    assert.same({ a = { {}, ["1"] = 2 }, b = back.a }, back)
  end)

  it("can be changed with NumPy", function()
    local back = gpu.load(at("edited.npz"))
    assert.same({ 13, "warm", 1, 2 }, { back.step, back.note, back.layers[1].bias[1], back.layers[1].weight[2] })
    local losses = gpu.load(at("payload.npz")).losses
    assert.same({ "nan", "nan" }, { tostring(losses[1]), tostring(losses[2]) })
  end)

  it("is not seen in a flat file", function()
    local back = gpu.load(at("flat.npz"))
    assert.same({ 1, 1, 1, 7 }, { back["a/b"][1], back["a/1"][1], back["a.b%2F"][1], back.step:item() })
    assert.equal("uint8", back.__perigee__.dtype)
  end)

  it("keeps its index out of the metadata", function()
    assert.same({ k = "v" }, select(2, gpu.load(at("state.safetensors"))))
    support.raises(function() gpu.save(at("no.safetensors"), {}, { metadata = { __perigee__ = "" } }) end, "reserved")
  end)

  it("is refused if its index does not fit the file", function()
    for name, cause in pairs({
      retyped = "'step': the file's index lists it as number",
      swapped = "little-endian float64",
      clash = "'step/x' takes the place of another value",
      misnamed = "'layers//x' is not the name of a place",
      later = "version 2",
      missing = "its index lists 'lost'",
      dangling = "its index gives 'x' as 'y'",
      garbled = "its index is damaged",
    }) do
      support.raises(function() gpu.load(at(name .. ".npz")) end, cause)
    end
  end)

  it("takes one dtype for the arrays of its sort, or a table of dtypes", function()
    local Point, path = ffi.typeof("struct { float x, y; }"), at("mixed.npz")
    local a = gpu.zeros({ 2 })
    gpu.save(path, { points = gpu.zeros({ 2 }, { dtype = Point }), model = { a, a }, step = 0.1 })
    local function summary(dtype)
      local back = gpu.load(path, { dtype = dtype })
      return { back.points.dtype == Point, back.model[1].dtype, back.model[2].dtype, back.step }
    end
    assert.same({ true, "float32", "float32", 0.1 }, summary(Point))
    assert.same({ false, "int8", "int8", 0.1 }, summary("int8"))
    assert.same({ true, "int8", "int8", 0.1 }, summary({ points = Point, model = "int8" }))
    assert.same({ false, "float32", "int8", 0.1 }, summary({ model = { [2] = "int8" } }))
    for dtype, cause in pairs({
      [{ point = Point }] = "the key 'point', which the file lacks; did you mean 'points'?",
      [{ step = "int8" }] = "'step': it is not an array",
      [{ model = Point }] = "there is no array of structs",
      [{ points = "int8" }] = "'points': it holds structs",
      [{ model = "float" }] = "unknown dtype 'float'",
      [ffi.typeof("struct { float x; }")] = "'points': its structs do not match",
    }) do
      support.raises(function() gpu.load(path, { dtype = dtype }) end, cause)
    end
  end)

  it("converts only real floats with the option 'float', and yields to a table of dtypes", function()
    local Point = ffi.typeof("struct { float x, y; }")
    local function one(value, dtype) return gpu.array({ value }, { dtype = dtype }) end
    for _, path in ipairs({ at("net.npz"), at("net.safetensors") }) do
      gpu.save(path, {
        layers = { one(1 + 2 ^ -10), one(3) }, count = one(1001, "int64"), mask = one(true), z = one(1, "complex64"),
        rate = 0.1,
      })
      local net = gpu.load(path, { float = "bfloat16" })
      assert.same({ "bfloat16", 1, "int64", 1001, "bool", "complex64", 0.1 },
        { net.layers[1].dtype, net.layers[1][1], net.count.dtype, net.count[1], net.mask.dtype, net.z.dtype, net.rate })
      net = gpu.load(path, { float = "bfloat16", dtype = { layers = { "float32" } } })
      assert.same({ 1 + 2 ^ -10, "bfloat16" }, { net.layers[1][1], net.layers[2].dtype })
    end
    gpu.save(at("points.npz"), { points = gpu.zeros({ 2 }, { dtype = Point }), a = one(3) })
    local mixed = gpu.load(at("points.npz"), { dtype = Point, float = "bfloat16" })
    assert.same({ true, "bfloat16" }, { mixed.points.dtype == Point, mixed.a.dtype })
    for stored, loaded in pairs({ float32 = "bfloat16", uint8 = "uint8" }) do
      gpu.save(at("one.npy"), one(3, stored))
      assert.equal(loaded, gpu.load(at("one.npy"), { float = "bfloat16" }).dtype)
    end
    support.raises(function() gpu.load(at("one.npy"), { float = "int8" }) end, "'float' takes float16", "got int8")
    support.raises(function() gpu.load(at("one.npy"), { float = "float16", dtype = "int8" }) end, "give only one")
  end)
end)
