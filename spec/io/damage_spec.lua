local ffi = require("ffi")
local C = require("perigee.clib")
local files = require("spec.io.support")
local gpu = require("perigee")
local support = require("spec.support")

describe("gpu.load", function()
  local at = files.scratch()

  local function load(bytes, options) return gpu.load(support.write(at("file"), bytes), options) end

  local function refused(bytes, ...)
    local path, causes = support.write(at("file"), bytes), { ... }
    local message = support.raises(function() gpu.load(path) end, "load: " .. path .. ": ", unpack(causes))
    assert.is_true(files.refused_early(path), message)
  end

  local function npy(shape, data)
    return files.npy(("{'descr': '<f4', 'fortran_order': False, 'shape': %s}"):format(shape), data)
  end

  local function tensor(name, shape, offsets, dtype)
    return ('"%s":{"dtype":"%s","shape":%s,"data_offsets":%s}'):format(name, dtype or "U8", shape, offsets)
  end

  local function tensors(data, ...) return files.safetensors("{" .. table.concat({ ... }, ",") .. "}", data) end

  it("says what is wrong with the path", function()
    support.raises(function() gpu.load(at("none.npy")) end, "none.npy: No such file")
    support.raises(function() gpu.load(at("")) end, "it is a folder")
    files.shell("mkfifo " .. at("pipe"))
    support.raises(function() gpu.load(at("pipe")) end, "not a regular file")
    support.raises(function() gpu.load("a\0b") end, "expected a path")
    support.raises(function() gpu.load() end, "expected a path first, got nil")
  end)

  it("refuses other kinds of file", function()
    refused("", "it is empty")
    refused("1,2,3\n4,5,6\n", "not an .npy, .npz, .safetensors, PNG or JPEG file")
    refused("version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer")
    refused("\31\139\8\0", "gzip")
    gpu.save(at("book.npz"), { ["[Content_Types].xml"] = gpu.empty({ 0 }) })
    refused(support.read(at("book.npz")):gsub("\147NUMPY", "<?xml "), "save a sheet of it as CSV")
  end)

  it("refuses a file of any format that is cut anywhere", function()
    local a = support.counting({ 2, 3 }, "uint8")
    for format, value in pairs({ npy = a, png = a, npz = { a = a }, safetensors = { a = a } }) do
      gpu.save(at("whole"), value, { format = format })
      local whole = support.read(at("whole"))
      for length = 0, #whole - 1 do refused(whole:sub(1, length)) end
    end
  end)

  it("refuses an .npy header that lies", function()
    refused("\147NUMPY\2\0\255\255\255\255", "claims a header of 4294967295 bytes, and has 12 in all")
    refused("\147NUMPY\2\0" .. files.little(2 ^ 21, 4) .. (" "):rep(2 ^ 21), "the limit is 1048576")
    refused("\147NUMPY\4\0\0\0\0\0", "got 4.0")
    refused(npy("(1000000, 1000000)", "1234"), "cut short", "takes 4000000000000 bytes, and 4 follow")
    refused(npy("(1,)", "12345"), "holds more than its array")
    refused(npy("(4294967296, 4294967296)"), "overflows")
    refused(npy("(0, 4294967296, 4294967296)"), "overflows")
    assert.error_matches(function() load(npy("(0, 576460752303423488)")) end, "too large")
    refused(npy("(18446744073709551617,)", "1234"), "overflows")
    refused(npy("(-1,)"), "expected an extent of 0 or more at character 52")
    refused(npy("(1 1)", "1234"), "expected ',' or ')'")
    refused(npy("(1,), 'shape': (1,)", "1234"), "'shape' twice")
    refused(npy("(1,), 'other': 1", "1234"), "unknown key 'other'")
    refused(npy("(1,)} {", "1234"), "expected the end")
    refused(files.npy("{'descr': '<f4', 'shape': ()}", "1234"), "lacks 'fortran_order'")
    refused(files.npy("{'descr': '<f4"), "the end of a string")
  end)

  it("reads .npy headers as other writers spell them", function()
    local header = '{ u"shape" : ( 2L , 1L , ) ,\n"fortran_order":False,"descr":"=u1"}'
    assert.same({ { 1 }, { 2 } }, load(files.npy(header, "\1\2")):totable())
  end)

  it("takes any byte but 0 as true", function()
    assert.equal("\0\1\1", files.bytes_of(load(tensors("\0\1\200", tensor("a", "[3]", "[0,3]", "BOOL"))).a))
  end)

  it("refuses a safetensors header that lies", function()
    local a = tensor("a", "[2]", "[0,2]")
    refused(("\255"):rep(8) .. "{}", "header of 18446744073709551615 bytes")
    refused(tensors("12", a, a), "duplicate object key")
    refused(tensors("123", a, tensor("b", "[2]", "[1,3]")), "'b' overlaps 'a'")
    refused(tensors("1234", a, tensor("b", "[1]", "[3,4]")), "1 bytes before 'b' belong to no array")
    refused(tensors("123", a), "1 bytes at its end")
    refused(tensors("1", a), "'a': the file is cut short")
    refused(tensors("12", tensor("a", "[2]", "[2,0]")), "begins at 2 and ends at 0")
    refused(tensors("12", tensor("a", "[3]", "[0,2]")), "takes 3 bytes, and its offsets span 2")
    refused(tensors("", tensor("a", "[4294967296,4294967296]", "[0,0]")), "overflows")
    refused(tensors("", tensor("a", "[18446744073709551616]", "[0,0]")), "too big")
    refused(tensors("12", tensor("a", "[-2,-1]", "[0,2]")), "as its shape")
    refused(tensors("12", tensor("a", "[2.5]", "[0,2]")), "as its shape")
    refused(tensors("12", tensor("a", "[2]", "[0]")), "as its data_offsets")
    refused(tensors("", '"a":1'), "as its dtype")
    refused(tensors("", '"__metadata__":{"epoch":7}'), "a string as the metadata's 'epoch'")
    refused(tensors("", '"a":' .. ("["):rep(100000)), "depth")
  end)

  it("reads safetensors headers as other writers spell them, with any character in a string", function()
    local long = ('}\\"'):rep(9000)
    local notes = (' "__metadata__" : { "a\\u0000" : "\\u0000b" ,\n"long":"%s" } '):format(long)
    local arrays, metadata = load(tensors("\7", notes, tensor("x\\u0000y", "[ ]", "[0,1]")))
    assert.same({ 7, { ["a\0"] = "\0b", long = ('}"'):rep(9000) } }, { arrays["x\0y"]:item(), metadata })
    assert.same({ {}, {} }, { load(tensors("", '"__metadata__":null')) })
    for _, header in ipairs({ "{", "{,}", '{"__metadata__":{},}', '{"__metadata__":nil}', "{1:2}", "{} x", '{"a' }) do
      refused(files.safetensors(header), "its header is damaged")
    end
  end)

  it("refuses a safetensors entry that would be costly to parse", function()
    refused(tensors("", '"a":{"x":[' .. ("{},"):rep(30000) .. "0]}"), "'a': its description has more than 65536 bytes")
  end)

  it("says that memory ran out, whichever allocation fails", function()
    local a = support.counting({ 2, 3 }, "uint8")
    for format, value in pairs({ npy = a, png = a, npz = { a = a }, safetensors = { a = a } }) do
      local path, file = at("sound"), ffi.new("perix_file *[1]")
      gpu.save(path, value, { format = format })
      for granted = 0, math.huge do
        C.perix_heap_refuse(granted, 1)
        local code = C.perix_file_open(file, path, true, nil)
        local failures = C.perix_heap_refuse(0, 0)
        assert.equal(failures == 0 and 0 or C.PERI_OUT_OF_MEMORY, code, format)
        if code == 0 then break end
      end
      C.perix_file_close(file[0])
    end
  end)

  it("narrows to the dtype that is asked for", function()
    gpu.save(at("wide.npy"), gpu.array({ 300, -1 }, { dtype = "int32" }))
    assert.same({ 44, 255 }, gpu.load(at("wide.npy"), { dtype = "uint8" }):totable())
  end)

  it("refuses a safetensors header over the limit without reading it", function()
    support.write(at("sparse"), files.little(100000008, 8) .. "{")
    files.shell("truncate -s 100000016 " .. at("sparse"))
    support.raises(function() gpu.load(at("sparse")) end, "the limit is 100000000")
  end)

  it("loads the arrays that are named, beside one that it cannot", function()
    local bytes = tensors("\1\2", tensor("small", "[1]", "[1,2]", "F8_E4M3"), tensor("bias", "[]", "[0,1]"))
    refused(bytes, "'small': cannot load the dtype 'F8_E4M3'")
    local arrays = load(bytes, { names = { "bias" } })
    assert.same({ 1 }, { arrays.bias:item(), arrays.small })
    support.raises(function() gpu.load(at("file"), { names = { "bais" } }) end, "no array 'bais'; did you mean 'bias'")
    support.raises(function() gpu.load(at("file"), { names = { bias = true } }) end, "a list of strings")
  end)

  it("is not misled by a safetensors length that looks like another format's magic", function()
    local length = 0xffd8ff
    assert.same({}, (load(files.little(length, 8) .. "{}" .. (" "):rep(length - 2))))
  end)
end)
