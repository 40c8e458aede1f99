local support = require("spec.support")
local on_terminal = require("spec.support.terminal")

local CTRL_C, CTRL_D, UP, LEFT = "\3", "\4", "\27[A", "\27[D"

local function command(folder, variables)
  local words = "env -u LC_ALL -u LC_CTYPE LANG=C TERM=xterm XDG_STATE_HOME=%s EDITRC=/dev/null %s bin/perigee"
  return words:format(support.quote(folder), variables or "")
end

local function prompt(terminal, pattern)
  local shown = terminal:expect(pattern or "\n> $")
  terminal:await_raw()
  return shown
end

-- Types a line, and gives what is printed before the next prompt.
local function enter(terminal, keys)
  terminal:type(keys .. "\r")
  return prompt(terminal, "\n>>? $"):match("\n(.-)\n?>>? $")
end

-- Every session must end well at Ctrl-D, and leave the terminal as it found it.
local function session_in(folder, fn, variables)
  on_terminal(command(folder, variables), function(terminal)
    assert.matches("^Perigee .*help%(%)", prompt(terminal))
    fn(terminal)
    terminal:type(CTRL_D)
    assert.equal(0, terminal:status())
    assert.equal(terminal.first_modes, terminal:modes())
  end)
end

local function session(fn)
  support.with_folder(function(folder) session_in(folder, fn) end)
end

-- The code calls `started()` once it is where the Ctrl-C is meant to find it.
local function interrupt(terminal, code)
  terminal:type('function started() print("under" .. " way") end ' .. code .. "\r")
  terminal:expect("under way\n")
  terminal:type(CTRL_C)
  return prompt(terminal)
end

describe("the REPL on a terminal", function()
  it("edits lines, by characters of UTF-8 even in the C locale", function()
    session(function(terminal)
      assert.equal("124", enter(terminal, "14" .. LEFT .. "2"))
      assert.equal("23", enter(terminal, "123\1\27[3~"))
      assert.equal("aé日\t6", enter(terminal, '("aé日本\127"), #"aé日"'))
    end)
  end)

  it("reads a block over several lines, and recalls it whole", function()
    session(function(terminal)
      terminal:type("for i = 1, 2 do\r")
      prompt(terminal, "\n>> $")
      enter(terminal, "\tn = (n or 0) + i")
      enter(terminal, "end")
      terminal:type(UP .. "\r")
      prompt(terminal)
      assert.equal("6", enter(terminal, "n"))
    end)
  end)

  it("takes a pasted block as it is, tabs included", function()
    session(function(terminal)
      terminal:type('\27[200~local function f(x)\r\treturn x ..\t"pri\tnt"\rend\rf("é") == "épri\\tnt"\27[201~\r')
      prompt(terminal, "\ntrue\n> $")
      assert.equal("function", enter(terminal, "type(gpu.linsp\t)"))
    end)
  end)

  it("completes names, and lists the choices when there are several", function()
    session(function(terminal)
      enter(terminal, "local matrix = gpu.empt\t({ 2, 3 })")
      assert.equal("{ 2, 3 }\t6", enter(terminal, "matr\t.sha\t, matrix:num\t()"))
      terminal:type("matrix:argm\t")
      terminal:expect("\nargmax +argmin\n.*> matrix:argm$")
      terminal:type(CTRL_C)
      prompt(terminal)
    end)
  end)

  it("completes a file's name, and fits a plot to the terminal", function()
    session(function(terminal)
      assert.equal("docs/streams.md", enter(terminal, '"doc\tstream\t"'))
      assert.is_true(#enter(terminal, "gpu.plot({ 1, 2 })"):match("%+%-+%+") > 100)
    end)
  end)

  it("keeps its history, for this user alone, from one run to the next", function()
    support.with_folder(function(folder)
      session_in(folder, function(terminal)
        enter(terminal, '#"\\n" +')
        enter(terminal, "41")
        enter(terminal, "7")
      end)
      session_in(folder, function(terminal)
        terminal:type(UP .. UP .. "\r")
        prompt(terminal, "\n42\n> $")
      end)
      assert.equal("600\n", (support.shell("stat -c %a " .. folder .. "/perigee/history")))
    end)
  end)

  it("cuts a long history down, and does without one that it cannot write", function()
    support.with_folder(function(folder)
      support.shell(("mkdir %s/perigee; seq 2500 > %s/perigee/history"):format(folder, folder))
      session_in(folder, function(terminal) assert.equal("2500", enter(terminal, UP)) end)
      assert.equal((support.shell("seq 1501 2500")), (support.shell("cat " .. folder .. "/perigee/history")))
      session_in(folder .. "/perigee/history", function(terminal)
        enter(terminal, "5")
        assert.equal("5", enter(terminal, UP))
      end)
    end)
  end)

  it("goes on after an error, and after Ctrl-C at the prompt or in a block", function()
    session(function(terminal)
      enter(terminal, "local kept = 5")
      assert.matches("^stdin:1: zeros: ", enter(terminal, 'gpu.zeros("x")'))
      terminal:type("kept = 6" .. LEFT .. CTRL_C)
      assert.matches("%^C\n> $", prompt(terminal))
      enter(terminal, "do kept = 7")
      terminal:type(CTRL_C)
      prompt(terminal)
      enter(terminal, "do kept = 8")
      terminal:type(CTRL_D)
      assert.matches("'end' expected", prompt(terminal))
      assert.equal("5", enter(terminal, "kept"))
    end)
  end)

  it("stops compiled loops and calls at Ctrl-C", function()
    session(function(terminal)
      for _, code in ipairs({
        "n = 0; while true do n = n + 1; if n == 1e6 then started() end end",
        "n = 0; repeat n = n + 1; if n == 1e6 then started() end until false",
        "n = 0; ::again:: n = n + 1; if n == 1e6 then started() end goto again",
        "function spin(n) if n == 1e6 then started() end return spin(n + 1) end spin(0)",
        "coroutine.wrap(function() started(); for _ = 1, 2 ^ 50 do end end)()",
        "load('for i = 1, 2 ^ 50 do t = {}; if i == 1e5 then started() end end')()",
      }) do
        assert.matches("interrupted", interrupt(terminal, code))
      end
      assert.equal("true", enter(terminal, "n >= 1e6 and jit.status() and true"))
    end)
  end)

  it("lets a program catch one Ctrl-C, but not two", function()
    session(function(terminal)
      terminal:type('while true do print(pcall(function() print("in" .. "side") while true do end end)) end\r')
      terminal:expect("inside\n")
      terminal:type(CTRL_C)
      terminal:expect("false\tinterrupted\ninside\n")
      terminal:type(CTRL_C)
      assert.matches("interrupted", prompt(terminal))
    end)
  end)

  it("leaves no scope, stream or recording open, wherever Ctrl-C comes", function()
    session(function(terminal)
      enter(terminal, "s = gpu.stream(); function work() gpu.scope(gpu.with_stream, s, gpu.graph(type), 1) end")
      for _ = 1, 25 do
        assert.matches("interrupted", interrupt(terminal, "work() started() while true do work() end"))
      end
      assert.equal("0\tnil", enter(terminal, 'require("perigee.scope").open, require("perigee.recording").current'))
      assert.equal("2", enter(terminal, "gpu.array({ 1, 2 })[2]"))
    end)
  end)

  it("stops waiting for a long kernel at Ctrl-C, which then finishes", function()
    session(function(terminal)
      enter(terminal, 'slow, a, s = require("spec.support.slow"), gpu.empty(4), gpu.stream()')
      local announce = [[os.execute("(sleep 0.3; echo under 'way') &"); ]]
      enter(terminal, "slow.hold(s, 1)(); slow.fill(s, a, 4, 0)") -- This compiles them.
      for _, entry in ipairs({ "release = slow.hold(s, 100e9); slow.fill(s, a, 5, 0)", "print(a)" }) do
        assert.matches("interrupted; the work is still queued", interrupt(terminal, announce .. entry))
      end
      -- This one comes inside Perigee, just before the wait.
      enter(terminal, 'ffi = require("ffi"); ffi.cdef("int raise(int);")')
      enter(terminal, [[early = load("ffi.C.raise(2); gpu.sync()", require("perigee.errors").GENERATED)]])
      assert.matches("interrupted; the work is still queued", enter(terminal, "early()"))
      assert.equal("false", enter(terminal, "s:done()"))
      assert.equal("5", enter(terminal, "release() and a[4]"))
    end)
  end)

  it("ends at a Ctrl-C that comes long after one that compiled code from elsewhere has ignored", function()
    support.with_folder(function(folder)
      local script = support.write(folder .. "/deaf.lua", [[
        local C = require("ffi").C
        require("ffi").cdef("int usleep(int); long write(int, const char *, size_t);")
        for i = 1, 2 ^ 50 do C.usleep(100); C.write(1, ".", math.max(0, i % 500 - 498)) end]])
      on_terminal(command(folder), function(terminal)
        prompt(terminal)
        terminal:type(("dofile(%q)\r"):format(script))
        terminal:expect("\n%.%.")
        terminal:type(CTRL_C)
        terminal:expect("%^C%.%.")
        terminal:type(CTRL_C)
        terminal:expect("%^C%.%.")
        os.execute("sleep 5")
        terminal:type(CTRL_C)
        assert.not_equal(0, terminal:status())
        assert.equal(terminal.first_modes, terminal:modes())
      end)
    end)
  end)

  it("restores the terminal when it is killed at the prompt", function()
    support.with_folder(function(folder)
      on_terminal(command(folder), function(terminal)
        prompt(terminal)
        local id = enter(terminal, 'io.open("/proc/self/stat"):read("*n")')
        support.shell("kill " .. assert(tonumber(id)))
        assert.not_equal(0, terminal:status())
        assert.equal(terminal.first_modes, terminal:modes())
      end)
    end)
  end)

  it("names the package to install when libedit is missing, and reads plain lines", function()
    support.with_folder(function(folder)
      local hide = "LUA_INIT=" .. support.quote('require("perigee.clib").perix_dynlib_hide("libedit")')
      on_terminal(command(folder, hide), function(terminal)
        terminal:expect("no line editing: .*install .*libedit2\n> $")
        terminal:type("6 *\r7\r")
        terminal:expect("42\n> $")
        terminal:type('print("under" .. " way") while true do end\r')
        terminal:expect("under way\n")
        terminal:type(CTRL_C)
        terminal:expect("interrupted\n> $")
        terminal:type(CTRL_D)
        assert.equal(0, terminal:status())
      end)
    end)
  end)
end)

describe("stock luajit -i", function()
  it("shows arrays and help, and goes on after an error and after Ctrl-C", function()
    on_terminal((os.getenv("LUAJIT") or "luajit") .. " -i", function(terminal)
      local function answer(line)
        terminal:type(line .. "\r")
        return terminal:expect("\n> $")
      end
      terminal:expect("\n> $")
      answer('gpu = require("perigee"); a = gpu.array({ 41, 42 })')
      assert.matches("41,? +42", answer("=a"))
      assert.matches("a:reshape(shape)", answer("gpu.help(a.reshape)"), 1, true)
      assert.matches("stdin:1: reshape: ", answer("a:reshape({ 3 })"))
      terminal:type('print("under" .. " way") while true do gpu.empty(1) end\r')
      terminal:expect("under way\n")
      terminal:type(CTRL_C)
      terminal:expect("interrupted!.*\n> $")
      assert.matches("\n42\n", answer("=a[2]"))
      terminal:type(CTRL_D)
      assert.equal(0, terminal:status())
    end)
  end)
end)
