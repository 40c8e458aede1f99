-- From a CSV file of sea levels to statistics, a spectrum, a fit of the tides and a plot.
-- Usage: tides.lua [FOLDER]. It reads levels.csv there, with the columns "hour" and "level", and writes tides.svg and
-- spectrum.svg. If there is no such file, it first simulates one.

local gpu = require("perigee")

gpu.set_dtype("float64")

local folder, TIDES = arg[1] or ".", 2
local path = folder .. "/levels.csv"

local existing = io.open(path)
if existing then
  existing:close()
else
  gpu.seed(1)
  local hour = gpu.linspace(0, 1439.5, 2880)
  local turns = hour * (2 * math.pi)
  local level = 3 + hour * (0.002 / 24) + 1.2 * (turns / 12.42):cos() + 0.4 * (turns / 12):sin()
  local is_lost = gpu.rand(#hour):lt(0.02)
  gpu.save(path, { hour = hour, level = gpu.where(is_lost, 0 / 0, level + gpu.randn(#hour) * 0.1) })
end

local data = gpu.load(path)
local hour, level = data.hour:astype("float64"), data.level:astype("float64")
local is_known = level:isfinite()
local low, median, high = unpack(level:nanquantile({ 0.05, 0.5, 0.95 }):totable())
print(("%d readings, %d missing; median %.2f m, nine in ten from %.2f to %.2f m"):format(#level,
  #level - is_known:sum(), median, low, high))

-- The spectrum needs even steps, so the gaps are filled in. Padding it finds the peaks more finely.
local hours, levels, padded = hour[is_known], level[is_known], 32 * #hour
local even = gpu.linspace(hour[1], hour[-1], #hour)
local taper = gpu.hann(#hour)
local amplitude = ((even:interp(hours, levels) - levels:mean()) * taper):rfft({ n = padded }):abs() * (2 / taper:sum())
local frequency = gpu.rfftfreq(padded, { d = even[2] - even[1] })
local around = amplitude:pad(1):sliding_windows(3):max(2)
local _, peaks = gpu.where(amplitude:eq(around), amplitude, 0):topk(TIDES)

-- A straight line, and a cosine and a sine for each tide, fitted by least squares.
local angles = hours:outer(frequency[peaks] * (2 * math.pi))
local design = gpu.concat({ gpu.stack({ hours:ones_like(), hours / 24 }, 2), angles:cos(), angles:sin() }, 2)
local fit = design:lstsq(levels)
local model = design:matmul(fit)
print(("the sea rises by %.4f m a day, and the fit misses by %.3f m"):format(fit[2], (model - levels):std()))
for i = 1, TIDES do
  print(("tide %d: %.2f hours, %.2f m"):format(i, 1 / frequency[peaks[i]], fit[{ { 2 + i, -1, TIDES } }]:norm()))
end

local days, is_shown = hours / 24, hours:lt(hour[1] + 24 * 8)
gpu.plot({
  { days[is_shown], levels[is_shown], style = "points", label = "measured" },
  { days[is_shown], model[is_shown], label = "fitted" },
}, { title = "Sea level", xlabel = "day", ylabel = "metres", size = { 900, 360 }, path = folder .. "/tides.svg" })
gpu.plot(frequency * 24, amplitude, {
  xrange = { 0, 4 }, logy = true, xlabel = "cycles a day", ylabel = "metres", path = folder .. "/spectrum.svg",
})
