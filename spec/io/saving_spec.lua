local ffi = require("ffi")
local files = require("spec.io.support")
local gpu = require("perigee")
local support = require("spec.support")

local FORMATS = { "npy", "npz", "safetensors", "png" }

local function save(path, format, array)
  gpu.save(path, (format == "npy" or format == "png") and array or { a = array }, { format = format })
end

local function load(path, options)
  local value = gpu.load(path, options)
  return type(value) == "table" and value.a or value
end

describe("the formats that are written", function()
  local at = files.scratch()

  -- What users have stored must open for ever, so these bytes are never to be edited.
  local NPY = "\147NUMPY\1\0\118\0{'descr': '<u2', 'fortran_order': False, 'shape': (2, 3), }" .. (" "):rep(58) .. "\n"
    .. "\1\0\2\0\3\0\4\0\5\0\6\0"
  local SAFETENSORS = "\136\0\0\0\0\0\0\0" .. '{"__metadata__":{"k":"v"},'
    .. '"a":{"dtype":"U16","shape":[2,3],"data_offsets":[0,12]},"A":{"dtype":"I8","shape":[],"data_offsets":[12,13]}}'
    .. " \1\0\2\0\3\0\4\0\5\0\6\0\7"
  local function unhex(hex) return (hex:gsub("..", function(pair) return string.char(tonumber(pair, 16)) end)) end
  local NPZ = unhex("504b03040a000000000000002100e966a35c8c0000008c00000005000000612e6e7079") .. NPY
    .. unhex("504b01023f030a000000000000002100e966a35c8c0000008c000000050000000000000000000000b681000000"
    .. "00612e6e7079504b0506000000000100010033000000af0000000000")
  local PNG = unhex("89504e470d0a1a0a0000000d4948445200000003000000021000000000e88fe5850000001149444154785e6364"
    .. "6004411606661005000069000e1f49989b0000000049454e44ae426082")

  local function written(name, value, options)
    gpu.save(at(name), value, options)
    return support.read(at(name))
  end

  it("keep their bytes", function()
    local a = support.counting({ 2, 3 }, "uint16")
    assert.equal(NPY, written("a.npy", a))
    local both = { a = a, A = gpu.array(7, { dtype = "int8" }) }
    assert.equal(SAFETENSORS, written("a.safetensors", both, { metadata = { k = "v" } }))
    -- The libraries choose the rest: ZIP's version numbers and attributes, and how the pixels are deflated.
    assert.equal(NPZ:sub(7, 35 + #NPY), written("a.npz", { a = a }):sub(7, 35 + #NPY))
    assert.equal(PNG:sub(1, 33), written("a.png", a):sub(1, 33))
  end)

  it("still open", function()
    for _, bytes in ipairs({ NPY, SAFETENSORS, NPZ, PNG }) do
      local a = load(support.write(at("old"), bytes))
      assert.same({ "uint16", { { 1, 2, 3 }, { 4, 5, 6 } } }, { a.dtype, a:totable() })
    end
  end)
end)

describe("saving and loading", function()
  local at = files.scratch()

  it("move an array of several chunks", function()
    local count = 4099 * 4201
    local bytes = ffi.new("uint8_t[?]", count)
    for i = 0, count - 1 do bytes[i] = i % 251 end
    local expected = ffi.string(bytes, count)
    for _, format in ipairs(FORMATS) do
      save(at("large"), format, files.from_bytes(expected, "uint8", format == "npy" and { 1, count } or { 4099, 4201 }))
      assert.is_true(expected == files.bytes_of(load(at("large"))), format)
    end
  end)

  it("move strided views and Fortran order in chunks", function()
    local a = gpu.range(1, 2 * 2100 * 2000, { dtype = "int32" }):reshape({ 2, 2100, 2000 })
    gpu.save(at("a.npy"), a)
    local header = "{'descr': '<i4', 'fortran_order': True, 'shape': (2000, 2100, 2)}"
    local reversed = gpu.load(support.write(at("f.npy"), files.npy(header, support.read(at("a.npy")):sub(129))))
    assert.equal(a[{ 2, 2099, 7 }], reversed[{ 7, 2099, 2 }])
    gpu.save(at("b.npy"), reversed:permute({ 3, 2, 1 }))
    assert.is_true(support.read(at("a.npy")) == support.read(at("b.npy")))
  end)

  it("save a result that is pending, and load it where and as asked", function()
    gpu.save(at("a.NPY"), support.counting({ 3 }) + 1)
    for _, memory in ipairs(support.MEMORY_KINDS) do
      local a = gpu.load(at("a.NPY"), { memory = memory, dtype = "int32", device = support.device })
      assert.same({ memory, "int32", { 2, 3, 4 } }, { a.memory, a.dtype, a:totable() })
    end
  end)

  it("refuse wrong arguments", function()
    local a, freed = gpu.empty({ 2 }), gpu.empty({ 2 })
    freed:free()
    local function refused(name, value, options, cause)
      support.raises(function() gpu.save(at("wrong/" .. name), value, options) end, cause)
    end
    files.shell("mkdir " .. at("wrong"))
    refused("a.jpg", a, nil, "ends in .npy, .npz, .safetensors, .png, .csv or .tsv")
    refused("a", a, { format = "np" }, "unknown format 'np'")
    refused("a.npy", a, { compress = true }, "'compress' does not apply to .npy")
    refused("a.npy", { a = a }, nil, "expected an array, got a table")
    refused("a.npy", gpu.empty({ 2 }, { dtype = "bfloat16" }), nil, "no bfloat16; use .safetensors")
    refused("a.npy", gpu.empty({ 2 }, { dtype = ffi.typeof("struct { int *x; }") }), nil, "'x' is a pointer")
    refused("a.safetensors", { a = gpu.empty({ 2 }, { dtype = "complex128" }) }, nil, "'a': .safetensors has no")
    refused("a.safetensors", { __metadata__ = a }, nil, "reserved")
    refused("a.safetensors", { a = a }, { metadata = { epoch = 7 } }, "'epoch' must be a string, got 7")
    refused("a.safetensors", { a = a }, { metadata = { k = "\255" } }, "UTF-8")
    for _, name in ipairs({ "a.npz", "a.safetensors" }) do
      refused(name, a, nil, "a table of named arrays")
      refused(name, { [true] = a }, nil, "a key must be a string or an integer, got true")
      refused(name, { a = print }, nil, "'a': expected an array, a table")
      refused(name, { a = freed }, nil, "freed")
    end
    refused("a.safetensors", {}, { metadata = { ["a\0"] = "" } }, "zero byte")
    for text in ("\255 \xc1\xbf \xe0\x9f\xbf \xed\xbf\xbf \xf5\x80\x80\x80 \xe2\xc3\xa9\x82\xac"):gmatch("%S+") do
      refused("a.safetensors", {}, { metadata = { [text] = "" } }, "UTF-8")
    end
    assert.equal("", files.shell("ls -A " .. at("wrong")))
    support.raises(function() gpu.save(a, "a.npy") end, "expected a path first, got an array")
    gpu.save(at("a.npy"), a)
    support.raises(function() gpu.load(at("a.npy"), { names = { "a" } }) end, "it holds one array")
  end)

  it("refuse to be recorded", function()
    local a = gpu.empty({ 2 })
    gpu.save(at("a.npy"), a)
    assert.error_matches(function() gpu.graph(gpu.load)(at("a.npy")) end, "load cannot be traced")
    assert.error_matches(function() gpu.graph(gpu.save)(at("a.npy"), a) end, "save cannot be traced")
  end)

  it("leak nothing, whichever allocation fails #cpu", function()
    local output, code = support.run(([[
      local C, path = require("perigee.clib"), %q
      local a = gpu.array({ { 1, 2 }, { 3, 4 } })
      ffi.cdef("int fcntl(int, int, ...);")
      local function count_files()
        local F_GETFD, count = 1, 0
        for descriptor = 0, 255 do count = count + (ffi.C.fcntl(descriptor, F_GETFD) >= 0 and 1 or 0) end
        return count
      end
      local structs = gpu.zeros({ 2 }, { dtype = ffi.typeof("struct { bool on; struct { int x; } inner; }") })
      local nested = { a = a, b = { structs, "text" } }
      for format, value in pairs({ npy = a, png = a, npz = nested, safetensors = { a = a, b = { a, 1 } } }) do
        local function attempt(granted)
          C.perix_heap_refuse(granted, 1000)
          local ok, problem = pcall(gpu.scope, function()
            gpu.save(path, value, { format = format })
            gpu.load(path)
          end)
          local refusals = C.perix_heap_refuse(0, 0)
          assert(ok or refusals > 0 and problem:find("out of memory"), problem)
          gpu.reclaim()
          collectgarbage()
          return refusals > 0
        end
        attempt(1000)
        local blocks, open, granted = C.perix_heap_blocks(), count_files(), 0
        while attempt(granted) do granted = granted + 1 end
        assert(granted > 3, format .. " made too few allocations to fail")
        assert(C.perix_heap_blocks() == blocks, format .. " leaks memory")
        assert(count_files() == open, format .. " leaks descriptors")
      end]]):format(at("starved")))
    assert.equal(0, code, output)
  end)
end)

describe("a save", function()
  local at = files.scratch()
  local a = support.counting({ 3 })

  it("leaves the old file, and nothing else, when the disk takes no more", function()
    files.shell(("mkdir %s && cd %s && printf old > file && chmod 640 file"):format(at("full"), at("full")))
    local script = support.write(at("script.lua"), ([[
      local gpu, ffi = require("perigee"), require("ffi")
      ffi.cdef("int setrlimit(int, const uint64_t *); void *signal(int, intptr_t);")
      local RLIMIT_FSIZE, SIGXFSZ, SIG_IGN = 1, 25, 1
      -- The small one fails only when the stream is flushed.
      for _, side in ipairs({ 20, 300 }) do
        local bytes = ffi.new("uint8_t[?]", side * side)
        for i = 0, side * side - 1 do bytes[i] = math.random(0, 255) end
        local a = gpu.array(bytes):reshape({ side, side })
        ffi.C.signal(SIGXFSZ, SIG_IGN)
        ffi.C.setrlimit(RLIMIT_FSIZE, ffi.new("uint64_t[2]", 200))
        for format, value in pairs({ npy = a, png = a, npz = { a = a }, safetensors = { a = a } }) do
          print(pcall(gpu.save, %q, value, { format = format }))
        end
      end]]):format(at("full/file")))
    local output = files.shell(support.command(script))
    assert.equal(8, select(2, output:gsub("false[^\n]*File too large", "")), output)
    assert.equal("file\n640\nold", files.shell(("cd %s; ls -A; stat -c %%a file; cat file"):format(at("full"))))
  end)

  it("replaces a file whole, so that its readers keep the old one", function()
    local reader = assert(io.open(support.write(at("a.npy"), "old")))
    gpu.save(at("a.npy"), a)
    assert.equal("old", reader:read("*a"))
    reader:close()
    assert.same({ 1, 2, 3 }, gpu.load(at("a.npy")):totable())
  end)

  it("keeps a file's permissions, and gives a new one the usual ones", function()
    local function mode(name) return files.shell("stat -c %a " .. at(name)) end
    gpu.save(at("new.npy"), a)
    support.write(at("usual"), "")
    assert.equal(mode("usual"), mode("new.npy"))
    files.shell("chmod 604 " .. at("new.npy"))
    gpu.save(at("new.npy"), a)
    assert.equal("604\n", mode("new.npy"))
  end)

  it("writes through symbolic links, even to a file that does not exist yet", function()
    files.shell("cd " .. at("") .. "; mkdir d; ln -s d/second first.npy; ln -s real d/second; ln -s loop.npy loop.npy")
    for count = 1, 2 do
      gpu.save(at("first.npy"), support.counting({ count }))
      assert.equal(count, #gpu.load(at("d/real")))
    end
    assert.equal("d/second\n", files.shell("readlink " .. at("first.npy")))
    support.raises(function() gpu.save(at("loop.npy"), a) end, "symbolic links")
  end)

  it("takes the longest name that a folder can hold", function()
    local path = at(("n"):rep(251) .. ".npy")
    gpu.save(path, a)
    assert.equal(3, #gpu.load(path))
  end)

  it("refuses a missing folder, and a target that is no file", function()
    support.raises(function() gpu.save(at("none/a.npy"), a) end, "the folder " .. at("none/") .. " does not exist")
    files.shell(("mkdir %s; mkfifo %s"):format(at("folder.npy"), at("pipe.npy")))
    support.raises(function() gpu.save(at("folder.npy"), a) end, "it is a folder")
    support.raises(function() gpu.save(at("pipe.npy"), a) end, "not a regular file")
  end)

  it("refuses a read-only file", function()
    files.shell(("chmod 777 %s; printf old > %s; chmod 444 %s"):format(at(""), at("kept.npy"), at("kept.npy")))
    -- Nothing is read-only to root, so the child gives that up.
    local output = support.run(([[
      local a, folder = gpu.empty({ 1 }), %q
      gpu.save(folder .. "other.npy", a)
      ffi.cdef("int setfsuid(int);")
      ffi.C.setfsuid(65534)
      gpu.save(folder .. "kept.npy", a)]]):format(at("")))
    assert.matches("kept.npy: Permission denied", output)
    assert.equal("old", support.read(at("kept.npy")))
  end)
end)
