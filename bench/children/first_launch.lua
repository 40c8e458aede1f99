-- Prints the microseconds from a kernel's function or source to the end of its first launch. Making its arguments has
-- opened the device and the compiler.
-- Usage: first_launch.lua NUMBER lua|cuda

local gpu = require("perigee")
local C = require("perigee.clib")

local twin, language = require("bench.twins.kernels")[tonumber(arg[1])], arg[2]
local launch = twin.setup()
gpu.eval(launch.out, gpu.rand(2):exp())
gpu.sync()

local start, compiles = C.perix_now(), gpu.stats().compiles
gpu.kernel(twin[language]):launch(launch[language][1], launch.out, unpack(launch[language], 2))
gpu.sync()
assert(gpu.stats().compiles > compiles, "the kernel was in the cache")
print(1e6 * (C.perix_now() - start))
