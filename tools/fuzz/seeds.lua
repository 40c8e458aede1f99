-- Writes the fuzzer's first inputs into the folder that is given: small valid files, and the forms that we only read.

local gpu = require("perigee")

local folder, all = assert(arg[1]), {}

for i, dtype in ipairs({ "bool", "int16", "uint64", "float32", "complex64" }) do
  all[dtype] = gpu.empty(({ {}, { 3 }, { 2, 0 }, { 1, 2, 2 }, { 1, 1, 1, 1, 1, 1, 1, 1 } })[i], { dtype = dtype })
  gpu.save(("%s/%s.npy"):format(folder, dtype), all[dtype])
  gpu.save(("%s/%s.safetensors"):format(folder, dtype), { x = all[dtype] })
end
local Nested = require("ffi").typeof("struct { bool on; struct { short id; char tag[3]; } parts[2]; double x[2][1]; }")
gpu.save(folder .. "/struct.npy", gpu.empty({ 2 }, { dtype = Nested }))
gpu.save(folder .. "/all.safetensors", all, { metadata = { key = "value" } })

for i, header in ipairs({
  [[{u"shape": (2L, 1L), "fortran_order": True, "descr": ">u2"}]],
  [[{'descr': [('a\'', '<i2'), ('b', [('c', '|u1', (2,))])], 'fortran_order': False, 'shape': ()}]],
  [[{'descr': '<f16', 'fortran_order': False, 'shape': (4294967296, 4294967296, 9223372036854775807)}]],
  [[{'descr': [(('t', '\xe9\u20ac'), '|S1'), ('', '|V1'), ('v', ('>i2', (1,)), (1,))], 'fortran_order': True, ]]
    .. "'shape': (1,)}",
  [[{'descr': '|S4', 'fortran_order': False, 'shape': ()}]],
}) do
  local file = assert(io.open(("%s/foreign%d.npy"):format(folder, i), "wb"))
  assert(file:write("\147NUMPY\2\0", string.char(#header, 0, 0, 0), header, "data"))
  assert(file:close())
end

-- The last byte of an input chooses the options for CSV, and a line feed gives the defaults.
for i, text in ipairs({
  "1,2.5e-30,\n-3,NaN,\n",
  '\239\187\191sep=;\r\nTitle;;\r\n\r\nid;"a ""b""\nc";x\r\n007;1.234;\'=1\r\n8;1.234,5;5" pipe\r\n',
  "\255\254a\0\t\0b\0\n\0001\0\t\0002\0\n\0\n",
  "# x y\n9007199254740993  1\n18446744073709551616 -inf\n",
}) do
  local file = assert(io.open(("%s/text%d.csv"):format(folder, i), "wb"))
  assert(file:write(text))
  assert(file:close())
end
