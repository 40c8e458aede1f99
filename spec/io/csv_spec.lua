local ffi = require("ffi")
local C = require("perigee.clib")
local files = require("spec.io.support")
local gpu = require("perigee")
local support = require("spec.support")

-- A result as plain Lua. Each array becomes a list with its dtype, and NaN becomes "nan".
local function plain(value)
  if type(value) == "cdata" and not ffi.istype("int64_t", value) then
    local list = plain(value:totable())
    list.dtype = value.dtype
    return list
  elseif type(value) ~= "table" then
    return value ~= value and "nan" or value
  end
  local copy = {}
  for key, inner in pairs(value) do copy[key] = plain(inner) end
  return copy
end

local function floats(...) return { dtype = "float64", ... } end
local function integers(...) return { dtype = "int64", ... } end

describe("CSV", function()
  local at = files.scratch()

  local function load(text, options)
    support.write(at("a.csv"), text)
    return gpu.load(at("a.csv"), options)
  end
  local function gives(expected, text, options) assert.same(expected, plain((load(text, options))), text) end
  local function refused(text, options, ...) support.raises(function() load(text, options) end, ...) end
  local function saved(value, options)
    gpu.save(at("a.csv"), value, options)
    return support.read(at("a.csv"))
  end

  describe("loads", function()
    local CLEAN = "city,n,x\nZürich,1200,1.5\n\"Paris, Nord\",-2,\nRome,3,1234.25\n"
    local TABLE =
      { city = { "Zürich", "Paris, Nord", "Rome" }, n = integers(1200, -2, 3), x = floats(1.5, "nan", 1234.25) }

    it("columns by name, with their order, or a matrix", function()
      gives(TABLE, CLEAN)
      assert.same({ "city", "n", "x" }, select(2, load(CLEAN)))
      gives(integers({ 1, 2 }, { 3, 4 }), "1,2\n3,4")
      gives(floats({ 1, 2.5 }, { "nan", 4 }), "1,2.5,\n,4,\n")
      gives(floats({ 1, 2 }, { 3, 4.125 }), "# made by a program\n  1.0e+00   2\n  3  4.125\n")
      gives({ x = floats(1.5), y = integers(2) }, "# made, by a program\n# x,y\n1.5,2\n")
      gives({ a = floats(), b = floats() }, "a,b\n")
    end)

    it("what spreadsheets save as the clean file", function()
      local german = "city;n;x\nZürich;1.200;1,5\nParis, Nord;-2;\nRome;3;1.234,25\n"
      for _, text in ipairs({
        german,
        "sep=;\r\n" .. german,
        "Report, March;;\n;;\n" .. german .. ";;\n",
        "\239\187\191" .. CLEAN:gsub("\n", "\r\n"),
        (CLEAN:gsub("\n", "\r")),
        (CLEAN:gsub("\n", ",,\n\n")),
        "Report\nDate:,2024-03-01\n\n" .. CLEAN,
        'city\tn\tx\nZürich\t1\226\128\175200\t1,5\nParis, Nord\t\226\136\1462\tNA\nRome\t+3\t1 234,25\n',
        '"city","n","x"\n"Zürich","1,200","1.5"\n"","",""\n"Paris, Nord","-2",""\n"Rome","3","1,234.25"',
        "city | n | x\nZürich | 1'200 | 15e-1\nParis, Nord | -2 | #N/A\nRome | 3 | 1'234.25\n",
      }) do
        gives(TABLE, text)
      end
    end)

    it("UTF-16 by its mark, and other encodings by name", function()
      local latin = CLEAN:gsub("ü", "\252")
      gives(TABLE, "\255\254" .. latin:gsub(".", "%0\0"))
      gives(TABLE, "\254\255" .. latin:gsub(".", "\0%0"))
      gives(TABLE, latin, { encoding = "windows-1252" })
      refused(latin, nil, "line 2: it is not text in UTF-8", 'encoding = "windows-1252"')
      refused(latin:gsub(".", "%0\0"), nil, "line 1: it has a zero byte")
      refused("a\n\195", nil, "line 2: it is not text in UTF-8")
      refused(CLEAN, { encoding = "klingon" }, "unknown encoding 'klingon'")
    end)

    it("characters and line ends that straddle its buffer, and counts their lines", function()
      local text = "name,n\r\n" .. ('"€\r\n€",1\r\n'):rep(40000)
      local names = load(text).name
      assert.equal(("€\r\n€"):rep(40000), table.concat(names))
      refused(text .. "x,y\r\n", nil, 'line 80002, column "n"')
      refused(text .. "x\r\n", nil, "line 80002: expected 2 cells")
    end)

    it("every number correctly rounded", function()
      local cells = { "0.1", "4.9e-324", "1.7976931348623157e308", "9007199254740993.0", "9007199254740993.001", "1e23",
        "0." .. ("3"):rep(60), "2.2250738585072011e-308", "123456789012345678901234567890", "1e-400" }
      for _ = 1, 3000 do
        local spelling = ("%%.%d%s"):format(math.random(0, 20), math.random(2) == 1 and "e" or "f")
        cells[#cells + 1] = spelling:format(math.random() * 10 ^ math.random(-12, 30))
      end
      local got = load("x\n" .. table.concat(cells, "\n")).x:totable()
      for i, cell in ipairs(cells) do assert.equal(tonumber(cell), got[i], cell) end
      gives({ x = floats(math.huge, -math.huge, 1) }, "x\ninf\n-Infinity\n1\n")
    end)

    it("an ambiguous number by what the file shows, even further down", function()
      gives({ x = floats(1234, 0.5) }, "x;\n1.234;\n0,5;\n")
      gives({ x = integers(1234), y = floats(0.5) }, "x\ty\n1,234\t0.5\n")
      gives({ x = floats(1.234), y = integers(2) }, "x,y\n1.234,2\n")
      refused("x;y\n7;1\n1.234;2\n", nil, 'line 3, column "x": "1.234"', 'decimal = ","')
      refused('x,y\n"1,234",2\n', nil, 'decimal = "."')
      refused('x,y\n1.234,"2,5"\n', nil, 'decimal = "."')
      gives({ x = integers(1234), y = integers(2) }, "x;y\n1.234;2\n", { decimal = "," })
      refused("x;y\n1.5;1\n2,5;1\n", nil, 'line 3, column "x": "2,5" does not have')
      refused("100 200\n300 400\n", nil, "line 2", 'delimiter = " "')
      gives(integers({ 1, 2 }, { 300, 400 }), "1 2\n300 400\n")
      gives({ x = integers(1200, 300400) }, "x\n1 200\n300 400\n")
      refused("x\n1,5\n2,5\n", nil, "line 1", 'decimal = ","')
      gives({ x = floats(1.5, 2.5) }, "x\n1,5\n2,5\n", { decimal = "," })
      gives(integers({ 1, 5 }, { 2, 5 }), "x\n1,5\n2,5\n", { delimiter = "," })
    end)

    it("identifiers and long integers with all their digits", function()
      gives({ zip = { "90210", "00501" } }, "zip\n90210\n00501\n")
      gives({ zip = integers(90210, 501) }, "zip\n90210\n00501\n", { dtype = { zip = "int64" } })
      gives({ ip = { "192.168.100.200" }, x = floats(1.234) }, "ip,x\n192.168.100.200,1.234\n")
      local long = "id,n\n9007199254740993,1\n-9223372036854775808,2\n"
      assert.equal(files.little(2ULL ^ 53 + 1, 8) .. files.little(2ULL ^ 63, 8), files.bytes_of(load(long).id))
      refused(long .. ",3\n", nil, 'line 2, column "id": "9007199254740993" would be rounded')
      refused("9007199254740993,0.5\n", nil, "line 1, column 1", "would be rounded")
      refused("id\n9223372036854775808\n", nil, "does not fit")
      assert.equal(("\255"):rep(8), files.bytes_of(load("id\n18446744073709551615\n", { dtype = "uint64" }).id))
      gives({ id = floats(1e20) }, "id\n100000000000000000000\n", { dtype = "float64" })
    end)

    it("text as it is, but not a stray word among numbers", function()
      gives({ a = { "1.50", "NA", "", "x", '5" pipe' }, b = integers(1, 2, 3, 4, 5) },
        'a,b\n1.50,1\nNA,2\n,3\nx,4\n5" pipe,5')
      local text = "t,v\ns,m\n1,2\n3,-\n5,6\n7,8\n"
      refused(text, nil, 'line 2, column "t": "s" is not a number', "'skip'")
      gives({ t = integers(1, 3, 5), v = floats(2, "nan", 6) }, text, { skip = { 6, 2 }, missing = { "-" } })
      gives({ t = { "s", "1", "3", "5", "7" } }, text, { names = { "t" }, dtype = "string" })
      gives({ x = floats(1, "nan", 2) }, 'x\n1\n""\n\n2\n')
      refused("x,y\n1,\n", { dtype = "int64" }, 'line 2, column "y"', "no integer can hold")
    end)

    it("a doubtful first row only as it is told to", function()
      refused("name,2020\na,1\n", nil, "line 1", "header = true")
      gives({ name = { "a" }, ["2020"] = integers(1) }, "name,2020\na,1\n", { header = true })
      gives({ { "name", "a" }, integers(2020, 1) }, "name,2020\na,1\n", { header = false })
      refused(",0,1\n0,1.5,2\n", nil, "line 1", "header = true")
      refused("a,\n1,2\n", nil, "line 1", "skip = 0")
      gives({ a = integers(1), [2] = integers(2) }, "a,\n1,2\n", { skip = 0 })
      refused("name\nDoe, J\nRoe, R\n", nil, "line 1", "skip = 1")
      gives({ a = integers(1), b = integers(2) }, 'x,"y\na,b\n1,2\n', { skip = 1 })
    end)

    it("numbers that may be labels, and a first row with NA, only as it is told to", function()
      local texts = { ",0\n0,1.5\n", "0\n1.5\n2.5\n", "0,1\n1.5,2.0\n2.5,\n", ",0.5,1.5\n1,2,3\n", "a,NA\nb,1\n" }
      for _, text in ipairs(texts) do
        refused(text, nil, "line 1: it may be the header, or a row of data")
      end
      gives({ ["0"] = floats(1.5, 2.5) }, "0\n1.5\n2.5\n", { header = true })
      gives(floats({ 0 }, { 0.5 }, { 1 }), "0\n0.5\n1\n")
      gives(floats({ 0, 0 }, { 0.5, 0.5 }, { 1.5, 1.5 }), "0,0\n0.5,0.5\n1.5,1.5\n")
      gives(floats({ "nan", 1 }, { "nan", 2 }), ",1\n,2\n")
    end)

    it("one column with decimal commas not as two", function()
      refused("1,5\n2\n3,05\n", nil, "line 3: its comma may", 'decimal = ","')
      gives(floats({ 1.5 }, { 2 }, { 3.05 }), "1,5\n2\n3,05\n", { decimal = "," })
      gives(integers({ 2020, 1 }), "2020,01\n", { delimiter = "," })
    end)

    it("R's tables, whose header has no cell above the rows' names", function()
      local expected = { { "r", "s" }, x = floats(1.5, "nan"), y = { "u v", "w" } }
      gives(expected, '"x" "y"\n"r" 1.5 "u v"\n"s" NA "w"\n')
      gives(expected, "x\ty\nr\t1.5\tu v\ns\tNA\tw\n")
      gives({ integers(1), x = integers(5) }, '"x"\n"1" 5\n')
      refused("x,y\nr,1,5\ns,2,5\n", nil, "line 2", "got 3")
    end)

    it("cells between blanks, and asks if they may be one column of text", function()
      for _, text in ipairs({ "1.5 \t2\t 3\n4 5\t6\n", "1,5 2 3\n4 5 6\n", "1.5D+00 0.2d+1 30.D-1\n4 5 6\n" }) do
        gives(floats({ 1.5, 2, 3 }, { 4, 5, 6 }), text)
      end
      gives({ a = { "x\ty" }, b = integers(1) }, 'a\t\tb\n"x\ty"\t1\n', { delimiter = " " })
      gives({ x = integers(1), ["a, b"] = { "c, d" } }, 'x "a, b"\n1 "c, d"\n')
      gives({ x = integers(1), ["a b"] = { 'c "d"' } }, 'x,a b\n1,c "d"\n')
      refused("name x\na 1\nb 2\n", nil, "line 3: its spaces may", 'delimiter = " "')
      refused("Run of today\nBy Ann\nIn Oslo\nx y\n1 2\n3 4\n", nil, "line ")
      refused("1 2\n3 4\nEnd\n", nil, "line 3: expected 2 cells")
      gives({ day = { "1 Jan 2024", "2 Jan 2024" } }, "day\n1 Jan 2024\n2 Jan 2024\n")
    end)

    it("the table below any number of comments, and around the lines that start as it is told", function()
      gives(integers({ 1, 2 }), ("# a: b\n"):rep(300) .. "1 2\n")
      gives({ x = integers(1, 3), y = { "a\n%b", "c" } }, '%,"\nx,y\n1,"a\n%b"\n@ 2,\n3,c\n', { comment = "%@" })
      gives({ x = integers(1) }, "%" .. ("x"):rep(70000) .. "\nx\n1\n", { comment = "%" })
      refused(("a: b\n"):rep(300) .. "x,y\n1,2\n", nil, "line 301", "skip = 300 if the table starts here")
    end)

    it("empty rows as missing numbers, on request", function()
      local KEEP = { keep_empty = true }
      gives({ x = floats(1, "nan", "nan", 3), y = { "a", "", "", "b" } }, "x,y\r\n1,a\r\n,\r\n\r\n3,b\r\n", KEEP)
      gives({ x = floats("nan", 2) }, "x\n\n2", KEEP)
      refused("x\n\n2\n", { keep_empty = true, dtype = "int64" }, 'line 2, column "x": "" is a missing')
    end)

    it("a missing value however it is spelled, but not sodium", function()
      for _, missing in ipairs({ "-999", -999 }) do
        gives({ x = floats("nan", "nan", "nan", 1) }, "x\n-999.00\n-9.99e2\n-999\n1\n", { missing = { missing } })
      end
      assert.equal("int64", load("x\n9007199254740993\n", { missing = { 2 ^ 53 } }).x.dtype)
      gives({ Na = floats(1, "nan") }, "Na\n1\194\160\nna\n")
      gives({ ion = { "Na" }, n = integers(1) }, "ion,n\nNa,1\n")
    end)

    it("TRUE and FALSE as numbers in a column that is given a dtype", function()
      gives({ x = floats(1, 0, "nan") }, "x\nTRUE\nFalse\nNA\n", { dtype = { x = "float64" } })
      gives({ x = { "TRUE" } }, "x\nTRUE\n", { dtype = "float64" })
    end)

    it("a column with no name by position, and no two of one name", function()
      gives({ integers(0, 1), a = integers(5, 6) }, ",a\n0,5\n1,6\n")
      gives({ a = integers(1), b = integers(2), [3] = integers(3) }, "a,b,\n1,2,3\n")
      refused("a,b,a\n1,2,3\n", nil, "columns 1 and 3", "'a'")
      gives({ b = integers(2) }, "a,b,a\n1,2,3\n", { names = { "b" } })
      refused("mass,b\n1,2\n", { names = { "mas" } }, "did you mean 'mass'")
      refused("mass,b\n1,2\n", { dtype = { mas = "int8" } }, "did you mean 'mass'")
    end)

    it("no ragged row or broken quote in silence", function()
      refused("a,b\n1,2\n3\n", nil, "line 3: expected 2 cells as in line 1, got 1", "pad = true")
      gives({ a = integers(1, 3), b = floats(2, "nan") }, "a,b\n1,2\n3\n", { pad = true })
      refused("a,b\n1,2\n3,4,5\n6,7\n", { pad = true }, "line 3", "got 3")
      refused("a,b\n1,2,3\n4,5,6\n", nil, "line 2", "got 3")
      refused('a,b\n1,"x\n2,y\n', nil, "line 2: a quoted cell is never closed")
      refused('a\tb\n1\t"x" y\n', nil, "line 2", "quotes = false")
      gives({ a = integers(1), b = { '"x" y' } }, 'a\tb\n1\t"x" y\n', { quotes = false })
      refused("\n,,\n", nil, "it has no rows")
    end)

    it("no line beyond the limits", function()
      refused("a\n" .. ("x"):rep(2 ^ 24 + 1), { delimiter = "," }, "line 2: it is longer than the limit of 16777216")
      refused(("1,"):rep(1e6 + 1), { delimiter = "," }, "more cells than the limit of 1000000")
    end)

    it("by the file's name or an option, unless the content has a signature", function()
      support.write(at("table"), "12345,78{\n1,2\n")
      assert.equal(2, gpu.load(at("table"), { format = "csv", header = true })["78{"][1])
      gpu.save(at("a.csv"), gpu.array({ 7 }), { format = "npy" })
      assert.equal(7, gpu.load(at("a.csv"))[1])
      support.raises(function() gpu.load(at("a.csv"), { header = true }) end, "'header' does not apply to npy")
      local wrong = { delimiter = ";;", decimal = ";", skip = -1, missing = { true }, format = "xls", comment = "" }
      for option, value in pairs(wrong) do
        refused("1\n", { [option] = value }, "option '" .. option .. "' takes")
      end
    end)

    it("again after any allocation has failed", function()
      for granted = 0, math.huge do
        support.write(at("a.csv"), "a;b;c\n1;1.234;x\ny;0,5;z\n")
        C.perix_heap_refuse(granted, 1)
        local ok, columns = pcall(gpu.load, at("a.csv"))
        local failures = C.perix_heap_refuse(0, 0)
        assert(ok, columns)
        assert.same({ a = { "1", "y" }, b = floats(1234, 0.5), c = { "x", "z" } }, plain(columns))
        if failures == 0 then break end
      end
    end)

    it("only with libcsv, whose package the error names", function()
      local code = 'require("perigee.clib").perix_dynlib_hide("libcsv") print(pcall(gpu.load, %q))'
      assert.matches("install [^\n]*libcsv3", (support.run(code:format(support.write(at("a.csv"), "1\n")))))
    end)
  end)

  describe("saves", function()
    it("columns in the order that is given, or loaded, or sorted", function()
      local columns = { b = gpu.array({ 0.1, 2 }), a = { 1, 2 }, c = { "x", 'y "z"' } }
      assert.equal('a,b,c\n1,0.1,x\n2,2.0,"y ""z"""\n', saved(columns))
      assert.equal("b;a\n0,1;1\n2,0;2\n", saved(columns, { names = { "b", "a" }, decimal = "," }))
      assert.equal("1\t0.1\n2\t2.0\n", saved(columns, { names = { "a", "b" }, format = "tsv", header = false }))
      local loaded = load("z,y,x\n1,2,3\n")
      loaded.y, loaded.a = nil, { 4 }
      assert.equal("z,x,a\n1,3,4\n", saved(loaded))
      assert.equal("-1,2\n", saved(files.from_bytes("\255\2", "int8", { 1, 2 })))
      assert.equal("255\n2\n", saved(files.from_bytes("\255\2", "uint8", { 2 })))
    end)

    it("floats that come back bit for bit, in any dialect", function()
      local numbers = { 1, -0.0, 1.234, 1e-310, 1 / 3, 2 ^ 53, 1e15, 1e21, 1.797e308, math.huge, -math.huge, 100.125 }
      for i = #numbers + 1, 300 do numbers[i] = (math.random() - 0.5) * 10 ^ math.random(-30, 30) end
      for _, options in ipairs({ {}, { format = "tsv" }, { decimal = "," }, { decimal = ",", delimiter = "," } }) do
        for _, list in ipairs({ numbers, { 1.234, 5.678, 9.876 }, { 1, 2, 3 } }) do
          for _, width in ipairs({ 1, 3 }) do
            local bytes = ffi.string(ffi.new("double[?]", #list, list), 8 * #list)
            local back = load(saved(files.from_bytes(bytes, "float64", { #list / width, width }), options))
            assert.same({ "float64", width, bytes }, { back.dtype, back.shape[2], files.bytes_of(back) })
          end
        end
      end
      gives({ x = floats("nan", 1) }, saved({ x = { 0 / 0, 1 } }))
    end)

    it("text that is no formula, and that comes back unchanged", function()
      assert.equal("'@a\n\"'=1+1\"\n'-x\n'007\n''+\n'tis\n", saved({ ["@a"] = { "=1+1", "-x", "007", "'+", "'tis" } }))
      assert.equal("\239\187\191a\né\n", saved({ a = { "é" } }))
      local pieces = { "", " ", "'", '"', ",", ";", "\t", "|", "\n", "\r", "=", "-", "1", "0", ".", "NA", "é", "# ",
        "#", "x", "sep=", "\239\187\191" }
      local function text()
        local parts = {}
        for i = 1, math.random(0, 3) do parts[i] = pieces[math.random(#pieces)] end
        return table.concat(parts)
      end
      for _ = 1, 60 do
        local columns, rows = {}, math.random(4)
        for _ = 1, math.random(3) do
          local name, list = text(), {}
          for i = 1, rows do list[i] = text() end
          columns[name == "" and "x" or name] = list
        end
        gives(columns, saved(columns, ({ {}, { format = "tsv" }, { delimiter = ";" } })[math.random(3)]))
      end
    end)

    it("nothing that it could not load, and leaves the old file", function()
      support.write(at("a.csv"), "old")
      for message, value in pairs({
        ["'b': it has 1 rows, and 'a' has 2"] = { a = { 1, 2 }, b = { 1 } },
        ["all strings or all numbers"] = { a = { 1, "x" } },
        ["has no item 2"] = { a = { 1, nil, 3 } },
        ["must be UTF-8"] = { a = { "\255" } },
        ["expected an array or a list"] = { a = 1 },
        ["rows or columns"] = { { 1, 2 }, { 3, 4 } },
        ["no cells"] = {},
        ["expected 1 dimension"] = { a = gpu.empty({ 1, 1 }) },
        ["1 or 2 dimensions"] = gpu.empty({ 1, 1, 1 }),
        ["cannot hold complex64"] = gpu.empty({ 1 }, { dtype = "complex64" }),
        ["line 2 would be longer"] = { a = { ("x"):rep(2 ^ 24) } },
      }) do
        support.raises(function() gpu.save(at("a.csv"), value) end, message)
      end
      assert.equal("old", support.read(at("a.csv")))
      assert.no.matches("perigee", files.shell("ls -A " .. at("")))
    end)
  end)
end)
