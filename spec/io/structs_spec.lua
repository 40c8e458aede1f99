local ffi = require("ffi")
local files = require("spec.io.support")
local gpu = require("perigee")
local support = require("spec.support")

local function struct(members) return ffi.typeof("struct { " .. members .. " }") end

describe("files of structs", function()
  local at = files.scratch()
  lazy_setup(function() files.python("structs.py", at("")) end)

  local function load(name, dtype) return (gpu.load(at(name .. ".npy"), { dtype = dtype })) end

  local function refused(name, dtype, ...)
    support.raises(function() gpu.load(at(name .. ".npy"), { dtype = dtype }) end, "load: ", ...)
  end

  local function write(descr, shape, data)
    local header = ("{'descr': %s, 'fortran_order': False, 'shape': %s}"):format(descr, shape or "(0,)")
    support.write(at("made.npy"), "\147NUMPY\3\0" .. files.little(#header, 4) .. header .. (data or ""))
    return "made"
  end

  local function saved(array)
    gpu.save(at("saved.npy"), array)
    return support.read(at("saved.npy"))
  end

  it("keep their bytes", function()
    local a = files.from_bytes("\7junk\0\0\0ab\0?", struct("bool on; int id; char tag[3];"), {})
    local header = "{'descr': [('on', '|b1'), ('', '|V3'), ('id', '<i4'), ('tag', '|S3'), ('', '|V1')], "
      .. "'fortran_order': False, 'shape': (), }"
    assert.equal(files.npy(header .. (" "):rep(181 - #header) .. "\n", "\1\0\0\0k\0\0\0ab\0\0"), saved(a))
  end)

  it("load with the file's layout, and give one type for one layout", function()
    local a = load("packed")
    assert.same({ 13, 3, -4, "ab" }, { ffi.sizeof(a.dtype), a[2].kind, a[2].mass, ffi.string(a[1].name) })
    assert.is_true(a.dtype == load("swapped").dtype)
    assert.equal(files.bytes_of(a), files.bytes_of(load("swapped")))
    assert.equal(-4, load("selected")[2].mass)
    assert.same({ 1, 3, 2 }, load("twofold"):field("v").shape)
    local sparse = load("sparse")
    assert.same({ 100000, 7, 8 }, { ffi.offsetof(sparse.dtype, "b"), sparse[1].a, sparse[1].b })
    assert.equal(2, sparse.dtype(1, 2).b)
  end)

  it("load packed or big-endian members into an aligned type", function()
    local Aligned = struct("uint8_t kind; double mass; char name[4];")
    for _, name in ipairs({ "packed", "swapped" }) do
      local a = load(name, Aligned)
      assert.is_true(a.dtype == Aligned)
      assert.same({ { 2.5, -4 }, "cdef" }, { a:field("mass"):totable(), ffi.string(a[2].name, 4) })
    end
  end)

  it("load Fortran order, and save any view", function()
    local a = load("fortran")
    assert.same({ 2, 6, 12 }, { a[{ 1, 2 }].id, a[{ 2, 3 }].z.re, a[{ 2, 3 }].z.im })
    saved(a:t())
    assert.same({ { 1, 4 }, { 2, 5 }, { 3, 6 } }, load("saved"):field("id"):totable())
  end)

  it("take any text as a name", function()
    for name, wanted in pairs({
      latin = { ["é"] = 1, int = 2, ["a'\"\\\n; }*/ $"] = 3, t = 4 },
      unicode = { ["速さ"] = 1, ["\u{200b}\u{e0001}"] = 2 },
    }) do
      local a = load(name)
      saved(a)
      assert.is_true(a.dtype == load("saved").dtype)
      for key, value in pairs(wanted) do assert.same({ value, value }, { a[1][key], a:field(key)[1] }) end
    end
    local a = load("latin")
    gpu.kernel(function(rows) rows[1]["a'\"\\\n; }*/ $"] = rows[1].int + 7 end):launch({ grid = 1, block = 1 }, a)
    assert.equal(9, a[1]["a'\"\\\n; }*/ $"])
  end)

  it("keep strings and numbers of one byte apart", function()
    assert.matches("[('v', '|i1', (2,)), ('c', '|S1'), ('s', '|S2')]", saved(load("bytes")), 1, true)
    local a = load("bytes", struct("int8_t v[2]; char c; uint8_t s[2];"))
    assert.same({ -2, 120, 122 }, { a[1].v[1], a[1].c, a[1].s[1] })
  end)

  it("give the bits of a float16 only to a type that asks for them", function()
    refused("half", nil, "member 'h' is a float16", "uint16_t")
    refused("half", struct("float h;"), "member 'h' is float16 in the file, and float32 in the dtype")
    assert.equal(0x3c00, load("half", struct("uint16_t h;"))[1].h)
  end)

  it("take any byte but 0 as true", function()
    assert.equal("\1\200", files.bytes_of(load(write("[('a', '|b1'), ('b', '|u1')]", "()", "\200\200"))))
  end)

  it("name the member in which a dtype differs", function()
    for members, cause in pairs({
      ["uint8_t kind; float mass; char name[4];"] = "member 'mass' is float64 in the file, and float32 in the dtype",
      ["int8_t kind; double mass; char name[4];"] = "member 'kind' is uint8 in the file, and int8 in the dtype",
      ["uint8_t kind; double mass; char name[5];"] = "member 'name' is char[4] in the file, and char[5] in the dtype",
      ["uint8_t kind; double mas; char name[4];"] = "the file has no member 'mas'; did you mean 'mass'?",
      ["uint8_t kind; double mass;"] = "the dtype has no member 'name'",
      ["double mass; uint8_t kind; char name[4];"] = "member 'kind' comes before 'mass' in the file",
      ["uint8_t kind; struct { double v; } mass; char name[4];"] = "'mass' is float64 in the file, and struct in",
      ["uint8_t kind; double *mass; char name[4];"] = "member 'mass' is a pointer",
    }) do
      refused("packed", struct(members), cause)
    end
    refused(write("[('p', [('x', '<f4')], (2,))]"), struct("struct { int x; } p[2];"), "member 'p.x' is float32")
    refused("packed", "float32", "it holds structs, which cannot be loaded as float32")
    refused(write("'<f4'"), struct("float x;"), "it holds plain numbers")
  end)

  it("name the member that cannot be saved", function()
    for members, cause in pairs({
      ["int id; struct { float *data[2]; } inner[2];"] = "member 'inner.data' is a pointer",
      ["void (*call)(void);"] = "member 'call' is a pointer",
      ["union { int i; float f; } either;"] = "member 'either' is a union",
      ["union { int i; float f; };"] = "member 'f' shares its bytes with 'i'",
      ["int flags : 3;"] = "member 'flags' is a bit-field",
      ["long double wide;"] = "member 'wide' is a 16-byte number",
      ["int n; float rest[0];"] = "member 'rest' has no bytes",
      ["char big[16777217];"] = "at most 16777216 bytes",
    }) do
      local a = gpu.empty({ 0 }, { dtype = struct(members) })
      support.raises(function() gpu.save(at("no.npz"), { x = { a } }) end, "'x/1': ", cause)
    end
    local union = gpu.empty({ 1 }, { dtype = ffi.typeof("union { int i; }") })
    support.raises(function() gpu.save(at("no.npy"), union) end, "the struct is a union")
    local a = load("packed")
    support.raises(function() gpu.save(at("no.safetensors"), { a = a }) end, "'a': .safetensors has no struct")
  end)

  it("name the member that cannot be loaded", function()
    refused("text", nil, "member 'inner.label': cannot load the dtype '<U3' (strings)")
    refused("date", nil, "member 'when'", "dates")
    refused("opaque", nil, "member 'blob'", "untyped bytes")
    refused("hollow", nil, "member 'none': it has no bytes")
    for descr, cause in pairs({
      ["[]"] = "no members",
      ["[('', '<f4')]"] = "a member has no name",
      ["[('a', '<f4'), ('a', '<f4')]"] = "member 'a' appears twice",
      ["[('a\\x00', '<f4')]"] = "has an escape",
      ["[('\255', '<f4')]"] = "not UTF-8",
      ["[('a', '<f4') ('b', '<f4')]"] = "expected ',' or ']'",
      ["[('a', __import__('os'))]"] = "expected a string",
      ["[('a', '<f4', (4294967296, 4294967296))]"] = "at most 16777216 bytes",
      ["[('a', '|S999999999999999999')]"] = "at most 16777216 bytes",
      ["[('a', '<f4', (1, 1, 1, 1, 1, 1, 1, 1, 1))]"] = "at most 8 dimensions",
      [("[('a', "):rep(33) .. "'<f4'" .. (")]"):rep(33)] = "nest at most 32 deep",
      ["[" .. ("('a', '<f4'), "):rep(2049) .. "]"] = "at most 2048 members",
    }) do
      refused(write(descr), nil, cause)
    end
    refused(write("[('a', '<f4')]", "(2,)", "1234"), nil, "cut short")
  end)

  it("hold a struct at each limit, compressed too", function()
    local members = {}
    for i = 1, 2048 do members[i] = ("('a_rather_long_name_%d', '<f4')"):format(i) end
    for descr, size in pairs({
      ["[" .. table.concat(members, ", ") .. "]"] = 8192,
      [("[('a', "):rep(32) .. "'<f4'" .. (")]"):rep(32)] = 4,
      ["[('a', '|u1'), ('', '|V16777214'), ('b', '|u1')]"] = 2 ^ 24,
    }) do
      local a = load(write(descr, "(1,)", ("\0"):rep(size)))
      gpu.save(at("limit.npz"), { a = a }, { compress = true })
      assert.is_true(gpu.load(at("limit.npz")).a.dtype == a.dtype)
    end
  end)

  it("move several chunks, from a layout of another size", function()
    local count = 1500000
    local a = gpu.zeros({ count }, { dtype = struct("int id; bool on __attribute__((aligned(16)));") })
    a:field("id"):copy_from(gpu.range(1, count, { dtype = "int32" }))
    saved(a)
    local b = load("saved", struct("int id; bool on __attribute__((aligned(8)));"))
    assert.is_true(files.bytes_of(a:field("id")) == files.bytes_of(b:field("id")))
  end)

  it("leave the program most of LuaJIT's types, however many layouts they have", function()
    local output, code = support.run(([[
      local path, problem = %q, nil
      for round = 1, 100 do
        local members = {}
        for i = 1, 500 do members[i] = ("('m%%d', '|u1')"):format(i) end
        local header = ("{'descr': [('r%%d', '|u1'), %%s], 'fortran_order': False, 'shape': (0,)}")
          :format(round, table.concat(members, ","))
        local file = assert(io.open(path, "wb"))
        file:write("\147NUMPY\1\0", string.char(#header %% 256, math.floor(#header / 256)), header)
        file:close()
        problem = select(2, pcall(gpu.load, path))
      end
      print(problem, tonumber(ffi.typeof("struct {}")) < 32768)]]):format(at("many.npy")))
    assert.equal(0, code, output)
    assert.matches("give the option 'dtype'\ttrue", output)
  end)
end)
