-- Solves Poisson's equation on the unit square, with zero on its edges, as a sparse system by conjugate gradients.
-- Usage: poisson.lua [POINTS ALONG A SIDE] [PICTURE.png]

local gpu, sparse = require("perigee"), require("perigee.sparse")

gpu.set_dtype("float64")

local n = tonumber(arg[1]) or 255
local h = 1 / (n + 1)

-- The five-point stencil. The last point of a row is no neighbour of the next row's first.
local beside = gpu.where((gpu.range(1, n * n - 1) % n):eq(0), 0, -gpu.ones(1))
local laplacian = sparse.diags({ -1, beside, 4, beside, -1 }, { -n, -1, 0, 1, n }, { n * n, n * n }) / (h * h)

-- The source is chosen so that the solution is known.
local x, y = gpu.meshgrid(gpu.linspace(h, 1 - h, n), gpu.linspace(h, 1 - h, n))
local wave = (2 * math.pi * y):sin()
local exact = x * (1 - x) * x:exp() * wave
local source = x * (x + 3) * x:exp() * wave + (2 * math.pi) ^ 2 * exact

local start = gpu.clock()
local solution, report = sparse.cg(laplacian, source:reshape(-1), { rtol = 1e-8 })
solution = solution:reshape({ n, n })
print(tostring(laplacian))
print(("%d iterations in %.2f s, largest error %.1e"):format(report.iterations, gpu.clock() - start,
  (solution - exact):abs():max()))

gpu.imshow(solution:flip(1), { colormap = "diverging", extent = { 0, 1, 0, 1 }, title = "Potential", path = arg[2] })
