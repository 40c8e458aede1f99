-- A short program: it prints a sum that is known to be 2,000, and how many kernels it had to compile for that.

local gpu = require("perigee")

local a = gpu.rand(1000)
print((a:ge(0):astype("float32") * 2):sum(), gpu.stats().compiles)
io.stdout:flush()
