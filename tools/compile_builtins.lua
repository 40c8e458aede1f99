-- Compiles the built-in kernels with NVRTC, which needs no GPU. A workload on the CPU back end brings them about.
-- Usage: PERIGEE_DEVICE=cpu bin/perigee tools/compile_builtins.lua TARGET...

local ffi = require("ffi")
local gpu = require("perigee")
local C = require("perigee.library")

assert(#arg > 0, "expected targets, such as sm_80 sm_90")
assert(gpu.zeros({ 0 }).device:find("^cpu"), "set PERIGEE_DEVICE=cpu")

dofile((arg[0]:gsub("[^/]*$", "builtin_workload.lua", 1)))
gpu.sync()

local passed, failed = 0, 0
local index = 0
while C.perix_builtin_source(index) ~= nil do
  local source = ffi.string(C.perix_builtin_source(index))
  for _, target in ipairs(arg) do
    if C.perix_compile_check("cuda", target, source) == 0 then
      passed = passed + 1
    else
      failed = failed + 1
      print(("%s\ndoes not compile for %s:\n%s\n"):format(source, target, ffi.string(C.peri_last_error())))
    end
  end
  index = index + 1
end

print(("%d built-in kernels for %s: %d compiled, %d did not"):format(index, table.concat(arg, " and "), passed, failed))
os.exit(passed > 0 and failed == 0 and 0 or 1)
