-- Compiles the built-in kernels with the NVRTC that CUDA_HOME chooses, for one or two cards, with no GPU. A workload
-- runs over the specs' fake driver, so the kernels are those that are planned for such a card.
-- Usage, in the checkout: bin/perigee tools/compile_builtins.lua TARGET [TARGET]
-- If DTYPES lists some names, the first card takes all operations only for those.

local ffi = require("ffi")

ffi.cdef("int setenv(const char *, const char *, int);")

assert(#arg == 1 or #arg == 2, "expected one or two targets, such as sm_60 sm_90")
-- The fake numbers its cards in reverse.
for i, name in ipairs({ "FAKE_OTHER_CARD", "FAKE_CARD" }) do
  ffi.C.setenv(name, assert((arg[i] or arg[1]):match("^sm_(%d+)$"), "expected targets such as sm_60"), 1)
end
ffi.C.setenv("FAKE_ANSWERS", "1", 1)
ffi.C.setenv("FAKE_DRIVER", "99000", 1) -- Newer than any NVRTC.

-- Once it is loaded, it is what the name libcuda.so.1 gives, even on a machine with a real driver.
local driver = os.tmpname()
local built = os.execute([[include=$( (tools/cuda-headers; CUDA_HOME= tools/cuda-headers) | sed -n 1p)
  [ "$include" ] && cc -shared -fPIC -I"$include" -Wl,-soname,libcuda.so.1 \
    spec/backend/cuda/fake_driver.c -o ]] .. driver)
-- A library that is collected is closed, so this one is kept.
package.loaded.fake_driver = (built == 0 or built == true) and ffi.load(driver)
os.remove(driver)
assert(package.loaded.fake_driver, "the fake driver did not build; it needs the CUDA toolkit's headers")

package.cpath = package.cpath .. ";build/release/test/?.so" -- The library with the test hooks.
local gpu = require("perigee")
local C = require("perigee.clib")
local workload = dofile("tools/builtin_workload.lua")

--- These reach all that the templates do differently on a newer card, so the second card takes only them.
local ON_SECOND_CARD = { float16 = true, bfloat16 = true }

local on_first_card = os.getenv("DTYPES") and {}
for name in (os.getenv("DTYPES") or ""):gmatch("%S+") do on_first_card[name] = true end

local failed = 0

---@param target string
---@param message string
local function fail(target, message)
  failed = failed + 1
  print(("For %s: %s\n"):format(target, message))
end

---@return string[]
local function sources()
  local all = {}
  while C.perix_builtin_source(#all) ~= nil do all[#all + 1] = ffi.string(C.perix_builtin_source(#all)) end
  return all
end

-- cuBLAS and cuSOLVER need a real driver, so the CPU brings about the kernels that run before and after them.
gpu.set_device("cpu")
workload.around_libraries()
gpu.sync()
local around_libraries = sources()
-- Only a GPU multiplies 16-bit floats as they are.
for _, source in ipairs(sources()) do
  for _, half in ipairs(source:find("restore_all<f32>") and { "<f16>", "<bf16>" } or {}) do
    around_libraries[#around_libraries + 1] = source:gsub("<f32>", half)
  end
end

for i, target in ipairs(arg) do
  for _, source in ipairs(around_libraries) do
    if C.perix_compile_check("cuda", target, source) ~= 0 then
      fail(target, source .. "\n" .. ffi.string(C.peri_last_error()))
    end
  end
  gpu.set_device("cuda:" .. i - 1)
  workload.on_card(function(use, ...)
    local ok, message = pcall(use, ...)
    if not ok then fail(target, message) end
  end, i == 2 and ON_SECOND_CARD or on_first_card)
end

-- A family of kernels that the workload forgets would go unchecked, so every header must have been included.
local unseen = {}
local listing = assert(io.popen("cd kernels/perigee/detail && ls */*.cuh"))
for header in listing:lines() do unseen[header] = not header:find("^port/") or nil end
-- These, like those of port/, are for users' kernels. The workload's kernel in Lua is compiled when it is launched.
unseen["common/layout_probe.cuh"], unseen["lua/threads.cuh"], unseen["lua/random.cuh"] = nil, nil, nil
unseen["sparse/product.cuh"], unseen["signal/correlate.cuh"] = nil, nil -- So are these modules.
listing:close()

---@param source string
local function see_includes(source)
  for header in source:gmatch("#include [^\n]-([%w_]+/[%w_]+%.cuh)") do
    if unseen[header] then
      unseen[header] = nil
      local file = assert(io.open("kernels/perigee/detail/" .. header))
      see_includes(file:read("*a"))
      file:close()
    end
  end
end

local compiled = table.concat(sources())
see_includes(compiled)
for header in pairs(unseen) do fail("any card", "the workload uses no kernel of " .. header) end

-- So must each kernel that C names, in a call or in a table beside its header.
local planners = assert(io.popen("cat src/codegen/*.c src/schedule/*.c src/ops/*/*.c"))
local code = planners:read("*a")
planners:close()
for _, pattern in ipairs({ 'builtin_get%([^";]*"([%w_]+)"', '{"([%w_]+)", "[%w_/]+%.cuh"' }) do
  for name in code:gmatch(pattern) do
    if not compiled:find("%s" .. name .. "%(") then fail("any card", "the workload never uses " .. name) end
  end
end

local nvrtc = require("perigee.cli.info")():match("nvrtc +(%S+)")
print(("%d built-in kernels under NVRTC %s for %s: %d failures"):format(#sources(), nvrtc, table.concat(arg, " and "),
  failed))
os.exit(failed == 0 and 0 or 1)
