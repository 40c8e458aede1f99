-- Prices European call options by Monte Carlo, and compares the prices with the Black-Scholes formula.

local gpu = require("perigee")

local device = gpu.zeros(0).device
local PATHS = device:find("^cuda") and 100000000 or 1000000
local SPOT, RATE, VOLATILITY, YEARS = 100, 0.05, 0.2, 1
local MOST_STANDARD_ERRORS = 4

local strikes = gpu.linspace(80, 120, 5)
local discount = math.exp(-RATE * YEARS)
local drift, spread = (RATE - VOLATILITY ^ 2 / 2) * YEARS, VOLATILITY * math.sqrt(YEARS)

gpu.seed(1)
local final = SPOT * (drift + spread * gpu.randn(PATHS)):exp()
-- A row for each strike and a column for each path. It fuses into the reductions, so it is never stored.
local payoffs = discount * (final - strikes:unsqueeze(2)):maximum(0)
local prices, errors = payoffs:mean(2), payoffs:std(2) / math.sqrt(PATHS)

---@param x any
---@return any
local function normal_cdf(x) return (1 + (x / math.sqrt(2)):erf()) / 2 end

local d2 = ((SPOT / strikes):log() + drift) / spread
local formula = SPOT * normal_cdf(d2 + spread) - discount * strikes * normal_cdf(d2)

print(("%d paths on %s"):format(PATHS, device))
print("strike  Monte Carlo  standard error  Black-Scholes")
for i = 1, #strikes do
  print(("%6.0f  %11.4f  %14.4f  %13.4f"):format(strikes[i], prices[i], errors[i], formula[i]))
end
assert((prices - formula):abs():lt(MOST_STANDARD_ERRORS * errors):all(), "the prices disagree with the formula")
