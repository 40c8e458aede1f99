local support = require("spec.support")

-- Pipes lines into the REPL; gives its output and exit status.
local function repl(...)
  local path = support.write(os.tmpname(), table.concat({ ... }, "\n"))
  local output, status = support.shell("timeout 300 bin/perigee < " .. support.quote(path))
  os.remove(path)
  return output, status
end

local function prints(expected, ...) assert.same({ expected, 0 }, { repl(...) }) end

describe("the REPL, fed from a pipe,", function()
  it("prints the values of expressions, and nothing else", function()
    prints("3\n1\tnil\tx\n4\n5\nnil\nside\n", "1 + 2", '1, nil, "x" -- why', "=4", "return 5", "x = 6", "", "y",
      "x + 1;", 'print("side");')
  end)

  it("prints arrays as print does, each on its own lines", function()
    local shown = tostring(support.counting({ 2, 2 }))
    prints(("%s\n%s\n7\n"):format(shown, shown), "a = gpu.array({ { 1, 2 }, { 3, 4 } })", "a", "a, 7")
  end)

  it("prints tables in order, within bounds", function()
    prints('{ 2, 3 }\n{ 1, [5] = true, a = { "x\\n" }, ["b c"] = {} }\n{ t = <cycle> }\n{ { { { {...} } } } }\n',
      "gpu.empty({ 2, 3 }).shape", '{ 1, ["b c"] = {}, a = { "x\\n" }, [5] = true }', "t = {}; t.t = t", "t",
      "{ { { { { 1 } } } } }")
    assert.matches("^{\n  anchors = 0,\n.*\n  launches = 0,\n.*\n}\n$", (repl("gpu.stats()")))
    local long = repl("t = {} for i = 1, 1000 do t[i] = i end", "t")
    assert.matches("^{\n  1, 2, 3, .* 200,%s+%.%.%. 800 more,\n}\n$", long)
  end)

  it("waits for the rest of a block, a string or an expression", function()
    prints("3\na\nb\n5\n", "function f(x)", "  return x + 1", "end", "f(2)", "[[a", "b]]", "2 +", "3")
  end)

  it("keeps outermost locals for the session, apart from the globals", function()
    prints("1\t2\tnil\tnil\n3\tnil\n120\nnil\tnil\n", "local a, b = 1, 2 local c", "a, b, c, _G.a", "c = 3", "c, _G.c",
      "local function fact(n) local m = n; return m < 2 and 1 or m * fact(m - 1) end", "fact(5)",
      "do local inner = 1 end", "inner, m")
    prints("1\t{ 2 }\nnil\t9\n", "local print = print", "local type, table = 1", "type, gpu.empty(2).shape",
      "g = 9", "local g", "g, _G.g")
  end)

  it("leaves strings, comments and dumped functions as they were written", function()
    prints('local x do "end"\tdo ]] goto a\n3\n', [==['local x do "end"', [=[do ]] goto a]=] --[[ do ]]]==],
      "load(string.dump(function() for i = 1, 3 do n = i end return n end))()")
  end)

  it("traces a graph through its globals and locals", function()
    prints("nil\n2\t2\n", "local n = 0", "x = gpu.zeros(1)", "g = gpu.graph(function() x, n = x + 1, n + 1 end)",
      'g() return gpu.explain(g):match("plainly.*")', "x[1], n")
  end)

  it("keeps the last value that it showed as _, unless the program has its own", function()
    prints("3\n6\t7\nnil\n6\tnil\nfalse\nfalse\n5\nmine\n", "1 + 2", "_ * 2, 7", "nil", "8;", "for _ = 1, 2 do end",
      "_, _G._", "false", "_", "_ = 'mine'", "5", "_")
  end)

  it("goes on setting _ after a declaration has used it to discard a value", function()
    prints("1\t2\n5\n5\n", "local _, b, _ = 1, 2, 1", "_, b", "5", "_")
  end)

  it("has help, which a global of that name hides", function()
    local output = repl("help", "help('topk')", "_G.help", "help = 4", "help")
    assert.matches("^help%(%) lists every name.-\na:topk%(.*\nnil\n4\n$", output)
  end)

  it("still compiles loops", function()
    prints("true\n", "jit.flush() for i = 1, 1e4 do end", 'require("jit.util").traceinfo(1).linktype == "loop"')
  end)

  it("reports each error at its line, goes on, and fails in the end", function()
    local output, status = repl("function f()", "  gpu.zeros('x')", "end", "f()", "1 + * 2", "x = = 1", "if ) then",
      "error({ code = 7 })", "error()", "42", "for i = 1, 2 do")
    assert.matches("^stdin:2: zeros: [^\n]*\n  at stdin:2 in f\n  at stdin:1\n", output)
    assert.matches("near '%*'\n[^\n]*near '='\n[^\n]*near '%)'\n{ code = 7 }\nnil\n42\n[^\n]*'end' expected", output)
    assert.equal(1, status)
  end)

  it("shows a kernel's error under the entry that queued it, and a fault once", function()
    local output = repl("a = gpu.range(1, 4):take({ 0 }):eval()", "1", "gpu.ones(2):sum()",
      'gpu.kernel("__global__ void stop() { __trap(); }"):launch({ threads = 1 })', "3", "4")
    assert.matches("^[^\n]*index 0[^\n]*\n1\n2\n[^\n]*reset_device[^\n]*\n3\n4\n$", output)
  end)

  it("survives a stack overflow and a value that cannot be shown", function()
    local output = repl("function f() return 1 + f() end", "f()", "bad = setmetatable({}, { __tostring = error })",
      "bad", "error(bad)", "42")
    assert.matches("stack overflow.*\n42\n$", output)
  end)

  it("ends at SIGINT", function()
    local output, status = repl('ffi = require("ffi"); ffi.cdef("int raise(int);")', "ffi.C.raise(2) print(1)", "2")
    assert.same({ "\ninterrupted\n", 130 }, { output, status })
  end)
end)

describe("completion", function()
  local function offers(expected, setup, ...)
    local lines = { setup, 'local complete = require("perigee.cli.complete")' }
    for _, typed in ipairs({ ... }) do lines[#lines + 1] = ("table.concat(complete(%q), ' ')"):format(typed) end
    prints(table.concat(expected, "\n") .. "\n", unpack(lines))
  end

  it("offers globals, locals, keywords and fields", function()
    offers({ "whale while whim", "zeros zeros_like", "one only", "only", "deep", "upper" },
      "whale = 'x'; local whim = { one = 1, only = print, _own = 2, ['a b'] = 3, { k = { deep = 1 } } }", "x = 1 .. wh",
      "f(gpu.zer", "whim.", "whim:", "whim[1]['k'].", "whale:up")
  end)

  it("offers an array's methods, and after a dot its properties too", function()
    offers({ "", "shape", "reshape", "reshape", "reshape" }, "t = { a = gpu.empty(0) }; t.a:free()", "t.a:sha",
      "t.a.sha", "t.a:resh", "t.a[1]:resh", "gpu.ones(3):resh")
  end)

  it("offers help, and the fields of the last value", function()
    offers({ "{ field = 1 }", "field", "help" }, "{ field = 1 }", "_.f", "hel")
  end)

  it("offers file names inside quotes, as they must be written there", function()
    support.with_folder(function(folder)
      support.shell("mkdir " .. support.quote(folder .. "/it's"))
      for _, name in ipairs({ "a b.csv", "a\27.png", ".hidden", "it's/x\\y" }) do
        support.write(folder .. "/" .. name, "")
      end
      offers({ "a b.csv a\\027.png it's/", "a b.csv", ".hidden", "it\\'s/", "x\\\\y", "", "" }, "",
        'gpu.load("' .. folder .. "/", "'" .. folder .. "/a ", "'" .. folder .. "/.h", "'" .. folder .. "/i",
        "'" .. folder .. "/it\\'s/", "'" .. folder .. "/none/", "'" .. folder .. "\\0/")
    end)
  end)

  it("follows __index tables, but runs no code", function()
    offers({ "done", "", "", "", "" },
      "s = gpu.stream(); trap = setmetatable({}, { __index = os.exit, __call = os.exit })", "s:do", "trap.x.",
      "trap().x.zz", "'gpu.ze", "-- gpu.ze")
  end)
end)
