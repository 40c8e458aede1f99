-- Writes random Lua functions that a kernel may call. Whole numbers grow past 2^53 and become NaN, and must match
-- LuaJIT's exactly. Floats stay small and steer nothing, so that their rounding stays small too.

local generator = {}

local CONSTANTS = { 0, 1, 2, 3, 7, -1, -5, 255, 1000, 65537, 2 ^ 24 + 1, 2 ^ 31 - 1, -2 ^ 31, 2 ^ 32, 2 ^ 53 - 1 }
local WHOLES, FLOATS = { "a", "b", "c", "d" }, { "x", "y" }

local PROLOGUE = [[
local bit, vec, up, list, shapes = ...
local function divide(m, n) if n == 0 then return 0, m end return math.floor(m / n), m % n end
local function first_even(...)
  for _, each in ipairs({ ... }) do
    if each % 2 == 0 then return each end
  end
end
local function even_of(m, n) if m > n then return first_even(m, n) end return divide(m, n) end
local function pair(m, n) return { low = math.min(m, n), high = math.max(m, n) } end
return function(i, wholes, floats, p, n)
  local a, b, c, d, x, y = i, wholes[i], n, 0, floats[i], 0.25
  local t, r, v, maybe, flag = { 1, i, 3 }, pair(i, 5), vec(x, 1), nil, false
  local spans, sparse = { pair(1, 2), pair(i, 3), pair(n, i) }, { [-1] = 4, [2] = i }
  local function bump(by) d = d + by return d end
]]
local EPILOGUE = [[
  return a, b, c, d, t[1], t[2], t[3], r.low, r.high, maybe or -1, flag and 1 or 0, x, y, v.x, v.y
end]]
generator.WHOLE_RESULTS, generator.RESULTS = 11, 15

function generator.write(seed)
  local state, counters, labels = seed * 7919 + 1, {}, 0
  local function random(n)
    state = state * 48271 % 2147483647
    return math.floor(state / 7) % n + 1
  end
  local function pick(options) return options[random(#options)] end

  local makers = {}
  -- Each $word is replaced by what its maker gives.
  local function expand(template, depth)
    return (template:gsub("%$(%a+)", function(word) return makers[word](depth - 1) end))
  end

  function makers.constant() return ("(%.0f)"):format(pick(CONSTANTS)) end
  function makers.variable() return pick(WHOLES) end
  function makers.real() return pick(FLOATS) end
  function makers.factor()
    return pick({ makers.constant(), "i", "n", "p.big", "wholes[i]", "up.step", "(#wholes)", counters[#counters]
      or "i" })
  end
  function makers.small(depth) return expand("bit.band($whole, 3)", depth) end
  function makers.slot(depth) return expand("bit.band($whole, 255) % 3 + 1", depth) end

  -- Adding 0 to a divisor drops the sign of a zero, which a kernel does not keep.
  function makers.whole(depth)
    if depth <= 0 then return pick({ makers.variable(), makers.variable(), makers.factor(), "r.high", "t[2]" }) end
    return expand(pick({
      "($whole + $whole)", "($whole - $whole)", "($whole * $factor)", "($whole * $whole % 1000003)",
      "($whole % $factor)",
      "($whole % 17)", "math.floor($whole / ($factor + 0))", "math.ceil($whole / 3)", "math.floor($whole * 0.75)",
      "(- $whole)", "math.abs($whole)", "math.min($whole, $whole)", "math.max($whole, $whole, $constant)",
      "($factor ^ $small)", "(2 ^ bit.band($whole, 63))", "bit.bxor($whole, $whole)", "bit.bor($whole, 8, $whole)",
      "bit.rshift($whole, $whole)", "bit.lshift($whole, 5)", "bit.arshift($whole, $small)", "bit.rol($whole, $whole)",
      "bit.ror($whole, 3)", "bit.bnot(bit.bswap($whole))", "($test and $whole or $whole)", "(maybe or $whole)",
      "t[$slot]", "(t[$small] or 9)", "list[$slot]", "shapes[$slot].size", "wholes[bit.band($whole, 7) + 1]",
      "(divide($whole, $factor))", "select(2, divide($whole, 5))", "(first_even($whole, $whole) or 1)",
      "pair($whole, $whole).low", "math.fmod($whole, 11)", "(math.modf($whole / 4))", "math.floor(floats[i] * 64)",
      "(even_of($whole, $whole) or 2)", "spans[$slot].high", "(sparse[$small - 1] or 3)",
      "math.floor(math.sqrt(math.abs($whole) + 0.25))", "$variable", "$factor",
    }), depth)
  end

  function makers.float(depth)
    if depth <= 0 then return pick({ "x", "y", "floats[i]", "p.rate", "0.3", "v.y" }) end
    return expand(pick({
      "($float + $float) / 2", "($float - $float) * 0.5", "$float * $float", "math.sin($float)", "math.tanh($float)",
      "$small / 4 * $float", "(i / #floats)", "math.min($float, $float)", "math.abs($float)", "($test and $float or 1)",
      "(1 / math.sqrt(1 + $float ^ 2))", "v:dot(v) / 4", "math.exp(-math.abs($float))", "shapes[$slot].weight",
    }):gsub(".+", "(%0)"), depth)
  end

  function makers.test(depth)
    if depth <= 0 then
      return expand(pick({ "($variable < $factor)", "flag", "p.on", "(floats[i] > 0.5)", "maybe" }), 0)
    end
    return expand(pick({
      "($whole < $whole)", "($whole >= $whole)", "($whole <= $constant)", "($whole % 2 == 0)", "($whole ~= $whole)",
      "($test and $test)", "($test or $test)", "(not $test)", "(maybe ~= nil)", "($whole / 7 > $whole)",
    }), depth)
  end

  local function with_counter(template, depth)
    counters[#counters + 1], labels = "k" .. #counters + 1, labels + 1
    local text = expand(template:gsub("K", counters[#counters]):gsub("LABEL", "label" .. labels), depth)
    counters[#counters] = nil
    return text
  end

  local LOOPS = {
    "for K = 1, $small do $body end", "for K = $small, -1, -2 do $body end", "for K = 1, n do $body end",
    "for K, each in ipairs(list) do $variable = $variable + each $body end",
    "for K, shape in ipairs(shapes) do if shape.size > $whole then r = pair(shape.size, K) end $body end",
    "do local K = 0 while K < 3 and $test do K = K + 1 $body end end",
    "do local K = 0 repeat K = K + 1 $body until K > 2 or $test end",
    "for K = 1, 4 do if $test then break end $body end",
    "for K = 1, 3 do if $test then goto LABEL end do $body end ::LABEL:: end",
    "do local K = 0 ::LABEL:: K = K + 1 do $body end if K < 3 and $test then goto LABEL end end",
    "do local K = 0 if $test then goto LABELb end ::LABEL:: a = a + 1 ::LABELb::"
      .. " K = K + 1 if K < 3 then goto LABEL end end",
  }
  local BRANCHES = { "if $test then $body end", "if $test then $body elseif $test then $body else $body end" }
  local SIMPLE = {
    "$variable = $whole", "$variable = $whole", "$variable = $whole", "a, b = b, $whole", "$real = $float",
    "c, d = divide($whole, $factor)", "t[$slot] = $whole", "t[1], t[3] = t[3], t[1]", "r = pair($whole, $whole)",
    "r.low = $whole", "maybe = $test and $whole or nil", "flag = not not $test", "bump($whole)",
    "spans[$slot] = pair($whole, $whole)", "spans[1], spans[$slot] = spans[$slot], spans[2]",
    "v = (v + vec($float, $float)) * 0.5",
  }

  function makers.body(depth)
    local lines = {}
    for n = 1, random(3) do
      local kind = depth > 0 and random(4) or 1
      lines[n] = kind <= 2 and expand(pick(SIMPLE), random(3) + 1)
        or kind == 3 and expand(pick(BRANCHES), depth)
          or with_counter(pick(LOOPS):gsub("%$small", "bit.band(a, 3)"), depth)
    end
    return "\n" .. table.concat(lines, ";\n") .. ";\n"
  end

  return PROLOGUE .. makers.body(3) .. makers.body(3) .. makers.body(2) .. EPILOGUE
end

return generator
