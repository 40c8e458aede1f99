local gpu = require("perigee")
local support = require("spec.support")

local FLOAT64, NAN, RED = { dtype = "float64" }, 0 / 0, "#ff0000"

-- What `draw` saves to the path that it is given, read by `read`.
local function saved(name, read, draw)
  local result
  support.with_folder(function(folder)
    draw(folder .. "/" .. name)
    result = read(folder .. "/" .. name)
  end)
  return result
end

-- Calls a plotting function for a small PNG, and gives its rows of pixels.
local function pixels(fn, data, options)
  return saved("a.png", function(path) return gpu.load(path):totable() end, function(path)
    options.path, options.size = path, { 400, 300 }
    fn(data, options)
  end)
end

local function svg(fn, data, options)
  return saved("a.svg", support.read, function(path)
    options.path = path
    fn(data, options)
  end)
end

local function texts(drawing)
  local found = {}
  for text in drawing:gmatch("<text>(.-)</text>") do
    found[#found + 1] = text:gsub("&lt;", "<"):gsub("&gt;", ">"):gsub("&amp;", "&")
  end
  return "|" .. table.concat(found, "|") .. "|"
end

-- For each column of pixels that has red in it, the first and last such row.
local function red_spans(rows)
  local spans = {}
  for i, row in ipairs(rows) do
    for j, pixel in ipairs(row) do
      if pixel[1] - pixel[2] > 60 then spans[j] = { spans[j] and spans[j][1] or i, i } end
    end
  end
  return spans
end

-- Asserts that each red column of one picture has one like it within two pixels in the other, and the other way round.
local function look_alike(one, other)
  local function covers(a, b)
    assert.truthy(next(a))
    for j, span in pairs(a) do
      local top, bottom = math.huge, 0
      for near = j - 2, j + 2 do
        if b[near] then top, bottom = math.min(top, b[near][1]), math.max(bottom, b[near][2]) end
      end
      assert.is_true(top <= span[1] + 2 and bottom >= span[2] - 2, "column " .. j)
    end
  end
  one, other = red_spans(one), red_spans(other)
  covers(one, other)
  covers(other, one)
end

local function red(x, y, options) return pixels(gpu.plot, { { x, y, color = RED } }, options or {}) end

local function list(count, value_at)
  local values = {}
  for i = 1, count do values[i] = value_at(i) end
  return values
end

describe("gpu.plot", function()
  it("draws each series, with its labels and ticks that can be told apart", function()
    local times = { 1700000000, 1700000010, 1700000020 }
    local both = { { times, { 1, 10, 1000 }, label = "one" }, { times, { 2, 3, 4 }, label = "two" } }
    local shown = texts(svg(gpu.plot, both, { logy = true, title = "T", xlabel = "X", ylabel = "Y" }))
    for _, text in ipairs({ "one", "two", "T", "X", "Y", "100", "1000", "1700000010" }) do
      assert.truthy(shown:find("|" .. text .. "|", 1, true), text .. " in " .. shown)
    end
  end)

  it("takes a matrix as a series for each column", function()
    local options = { labels = { "a", "b" } }
    assert.equal(svg(gpu.plot, { { 1, 3, 5 }, { 2, 4, 6 } }, options),
      svg(gpu.plot, support.counting({ 3, 2 }, "float64"), options))
  end)

  it("writes plain text of the given size to a pipe", function()
    local output = support.run('gpu.plot({ 1, 3, 2 }, { size = { 40, 12 }, title = "\\27[2J", ylabel = "height" })')
    assert.matches("height.*%*%*%*.*%+%-+%+", output)
    assert.falsy(output:find("\27", 1, true))
    for line in output:gmatch("[^\n]+") do assert.is_true(#line <= 40) end
  end)

  it("keeps titles, labels and paths as text", function()
    support.with_folder(function(folder)
      local text = [[a "b" 'c' `echo d` @e x_1^2 {/Bold f} \n \\ %s <g> & "1 é; exit \]]
      local name = "|cat > `b` 'c' \"d\"\n.svg"
      local script = support.write(folder .. "/s.lua", ([[local t = %q
        require("perigee").plot({ { { 1, 2 }, label = t } }, { path = %q, xlabel = t, title = t .. "\n" .. t })]])
        :format(text, name))
      local output = support.shell("cd " .. support.quote(folder) .. " && " .. support.command(script))
      assert.equal("", output)
      assert.equal(4, select(2, texts(support.read(folder .. "/" .. name)):gsub(text:gsub("%p", "%%%0"), "")))
    end)
    assert.matches("<text>a]]&gt;</text>", svg(gpu.plot, { 1 }, { title = "a]]>" }))
  end)

  it("keeps the spikes, gaps and lone points of a long line", function()
    local SPECIAL = { [1] = 3, [20011] = 5, [20500] = -4, [45000] = 2 }
    local y = list(60000, function(i) return SPECIAL[i] or i > 40000 and i < 50000 and NAN or 0 end)
    local outline = { 1, 2, 20010, 20011, 20012, 20499, 20500, 20501, 40000, 40001, 45000, 45001, 50000, 60000 }
    local function few(options) return red(outline, list(#outline, function(i) return y[outline[i]] end), options) end
    look_alike(few(), pixels(gpu.plot, { { y, color = RED } }, {}))
    local zoomed = { xrange = { 19000, 46000 }, logx = true }
    look_alike(few(zoomed), pixels(gpu.plot, { { y, color = RED } }, zoomed))
    assert.is_true(#svg(gpu.plot, y, {}) < 100000)
  end)

  it("draws an orbit and a cloud of many points as it does a few", function()
    local X, Y = { 0, 4, 1, NAN, 3 }, { 0, 1, 3, 0, 3 }
    local x, y = list(30000, function(i) return X[i % 5 + 1] end), list(30000, function(i) return Y[i % 5 + 1] end)
    local cut = { yrange = { -1, 2 }, xrange = { 5, -1 } }
    look_alike(red({ 3, 0, 4, 1 }, { 3, 0, 1, 3 }, cut), red(x, y, cut))
    local points = { style = "points" }
    look_alike(red({ unpack(x, 1, 6000) }, { unpack(y, 1, 6000) }, points), red(x, y, points))
  end)

  it("draws the visible part of a segment whose end is far outside", function()
    local options = { yrange = { 0, 1 } }
    look_alike(red({ 1, 1, 3, 3 }, { 0.5, 2, 2, 0.2 }, options), red({ 1, 2, 3 }, { 0.5, 1e200, 0.2 }, options))
  end)

  it("counts a histogram's finite values", function()
    look_alike(red({ 0, 0, 1, 1, 2, 2, 0 }, { 0, 3, 3, 1, 1, 0, 0 }, { yrange = { 0, 4 } }), pixels(gpu.plot,
      { { { 0, 0.5, 0.9, 2, NAN, math.huge }, color = RED } }, { style = "histogram", bins = 2, yrange = { 0, 4 } }))
  end)

  it("counts a value on the last edge, and in bins as narrow as the spacing of doubles", function()
    local options = { style = "histogram", bins = { 0.1, 0.2, 0.3 } }
    assert.equal(svg(gpu.plot, { 0.1, 0.3, 0.3 }, options), svg(gpu.plot, gpu.array({ 0.1, 0.3, 0.3 }), options))
    assert.matches("|2|", texts(svg(gpu.plot, { 1e9, 1e9, 1e9 + 1e-3 }, { style = "histogram", bins = 10000 })))
  end)

  it("takes x as a matrix of one column, which is how a CSV file gives it", function()
    assert.equal(svg(gpu.plot, { { { 1, 2 }, { 5, 3 } } }, {}),
      svg(gpu.plot, { { support.counting({ 2, 1 }, "float64"), { 5, 3 } } }, {}))
  end)

  it("dashes the lines whose colours have been used", function()
    assert.no.matches("dasharray", svg(gpu.plot, support.counting({ 2, 8 }, "float64"), {}))
    assert.matches("dasharray", svg(gpu.plot, support.counting({ 2, 9 }, "float64"), {}))
  end)

  it("refuses bad input at the caller's line", function()
    local y = gpu.array({ 1, 2 }, FLOAT64)
    for message, arguments in pairs({
      ["expected an array or a list of numbers for y, got nil"] = { y, nil, {} },
      ['for x, got a list of text that starts with the string "May"'] = { { "May", "June" }, y },
      ["expected shape {2} for x"] = { { 1, 2, 3 }, y },
      ["expected 1 or 2 dimensions"] = { gpu.empty({ 1, 1, 1 }) },
      ["expected real numbers"] = { gpu.empty(1, { dtype = "complex64" }) },
      ["more than 100 series"] = { gpu.empty({ 1, 101 }) },
      ["has no key 'label'"] = { { y, y, label = "a" } },
      ["series 1: unknown option 'lable'"] = { { { y, lable = "a" } } },
      ["expected a color"] = { { { y, color = "red'" } } },
      ["did you mean 'lines'"] = { y, { style = "line" } },
      ["1 series, but 2 labels"] = { y, { labels = { "a", "b" } } },
      ["no point has a finite x and a finite and positive y"] = { { 0, NAN }, { logy = true } },
      ["must be positive on a log scale"] = { y, { logx = true, xrange = { 0, 1 } } },
      ["must differ"] = { y, { yrange = { 1, 1 } } },
      ["an axis ends at 1e+300"] = { { 1, 1e308 } },
      ["'bins' is for histograms"] = { y, { bins = 3 } },
      ["edge 2 is 1"] = { y, { style = "histogram", bins = { 1, 1 } } },
      ["no x"] = { y, y, { style = "histogram" } },
      ["ends in .png or .svg"] = { y, { path = "a.pdf" } },
      ["in whole characters"] = { y, { size = { 800, 5000 } } },
      ["is not UTF-8"] = { y, { title = "\255" } },
      ["the limit is 1000"] = { y, { title = ("a"):rep(1001) } },
    }) do
      support.raises(function() gpu.plot(unpack(arguments, 1, 3)) end, "plot: ", message)
    end
    support.raises(function() gpu.graph(function() gpu.plot(y) end)() end, "plot cannot be traced")
  end)

  it("names gnuplot's package if that is missing, and leaves the old file after a failure", function()
    support.with_folder(function(folder)
      local path = support.write(folder .. "/old.png", "old")
      local function attempt()
        return (support.run(([[local y = gpu.array({ 1, 2 })
          ffi.cdef("int setenv(const char *, const char *, int);"); ffi.C.setenv("PATH", %q, 1)
          print(pcall(gpu.plot, y, { path = %q }))]]):format(folder, path)))
      end
      assert.matches("plot: gnuplot was not found.* gnuplot%-nox", attempt())
      support.write(folder .. "/gnuplot", "#!/bin/sh\necho half a picture; echo no cairo >&2; exit 1\n")
      support.shell("chmod +x " .. support.quote(folder .. "/gnuplot"))
      assert.matches("plot: gnuplot failed: no cairo", attempt())
      assert.equal("old", support.read(path))
      assert.equal("gnuplot\nold.png\n", (support.shell("ls -A " .. support.quote(folder))))
      support.raises(function() gpu.plot({ 1 }, { path = folder .. "/none/a.png" }) end, "does not exist")
    end)
  end)
end)

describe("gpu.imshow", function()
  local function color_at(rows, down, across) return { unpack(rows[down * #rows][across * #rows[1]], 1, 3) } end
  local function quarters(rows)
    return { color_at(rows, 0.25, 0.3), color_at(rows, 0.25, 0.65),
      color_at(rows, 0.7, 0.3), color_at(rows, 0.7, 0.65) }
  end
  local BLACK, GREY, WHITE = { 0, 0, 0 }, { 128, 128, 128 }, { 255, 255, 255 }

  it("colours a matrix from the top left, whatever the extent, and leaves NaN blank", function()
    local matrix = gpu.array({ { 2, 6 }, { NAN, 4 } }, FLOAT64)
    local colormap = gpu.array({ { 255, 0, 0 }, { 0, 255, 0 }, { 0, 0, 255 } }, { dtype = "uint8" })
    for _, extent in ipairs({ false, { 1, 0, 0, 9 } }) do
      assert.same({ { 255, 0, 0 }, { 0, 0, 255 }, WHITE, { 0, 255, 0 } },
        quarters(pixels(gpu.imshow, matrix, { colormap = colormap, extent = extent or nil })))
    end
    assert.same({ WHITE, BLACK, WHITE, GREY },
      quarters(pixels(gpu.imshow, matrix, { colormap = "gray", range = { 5, 3 } })))
  end)

  it("averages a large matrix, and lets the bar reach its extremes", function()
    local row = list(2801, function(j) return j > 1400 and 0 or j % 2 * 2 end)
    local matrix = gpu.array({ row, row }, FLOAT64)
    local found = quarters(pixels(gpu.imshow, matrix, { colormap = "gray" }))
    assert.near(128, found[1][1], 12)
    assert.same(BLACK, found[4])
    assert.matches("|2|.*volts", texts(svg(gpu.imshow, matrix, { label = "volts" })))
  end)

  it("keeps 0 in the middle of a diverging scale that has one end given", function()
    local matrix = gpu.array({ { -1, 0 }, { 2, 9 } }, FLOAT64)
    local function shown(range) return svg(gpu.imshow, matrix, { colormap = "diverging", range = range }) end
    assert.is_true(shown({ -3, 3 }) == shown({ nil, 3 }) and shown({ -3, 3 }) == shown({ -3 }))
  end)

  it("leaves room for long numbers beside the colour bar", function()
    local matrix = gpu.array({ { 101325, 101325 }, { 101325, 101325.01 } }, FLOAT64)
    for _, row in ipairs(pixels(gpu.imshow, matrix, { extent = { 0, 9, 0, 1 }, label = "Pa" })) do
      for j = #row - 3, #row do assert.equal(255, row[j][1]) end
    end
  end)

  it("shows a picture's own colours", function()
    local picture = gpu.array({ { { 1, 0, 0 }, { 0, 1, 0 } }, { { 0, 0, 1 }, { 0.5, 0.5, 0.5 } } }, FLOAT64)
    assert.same({ { 255, 0, 0 }, { 0, 255, 0 }, { 0, 0, 255 }, GREY },
      quarters(pixels(gpu.imshow, picture, { range = { 0, 1 } })))
  end)

  it("shades characters in a pipe", function()
    local output = support.run('gpu.imshow(gpu.array({ { 0, 1 }, { 1, 0 } }, { dtype = "float64" }))')
    assert.matches("from 0 %(%.%) to 1 %(@%).*|%.+@+|.*|@+%.+|", output)
  end)

  it("refuses bad input at the caller's line", function()
    local matrix = gpu.array({ { NAN, NAN }, { NAN, NAN } }, FLOAT64)
    support.raises(function() gpu.imshow(matrix) end, "imshow: there is nothing to draw")
    support.raises(function() gpu.imshow(gpu.empty({ 3, 8, 8 })) end, "1 to 4 channels, got {3, 8, 8}")
    support.raises(function() gpu.imshow(gpu.empty({ 2, 2, 3 }, { dtype = "int32" })) end, "need the option 'range'")
    support.raises(function() gpu.imshow(gpu.empty({ 2, 2, 3 }), { log = true }) end, "'log' is for a matrix")
    support.raises(function() gpu.imshow(matrix, { extent = { 0, 1 } }) end, "{ left, right, bottom, top }")
    support.raises(function() gpu.imshow(matrix, { colormap = "grey" }) end, "did you mean 'gray'")
  end)
end)
