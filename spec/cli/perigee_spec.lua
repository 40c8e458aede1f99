local support = require("spec.support")

local quote = support.quote
local PERIGEE = support.shell("pwd"):gsub("\n", "") .. "/bin/perigee"

-- With no LUA_PATH, only the launcher can make the module findable.
local function perigee(words, prefix)
  return support.shell(("unset LUA_PATH; %s %s %s"):format(prefix or "", quote(PERIGEE), words))
end

describe("bin/perigee", function()
  it("runs a script with its arguments and passes on its exit status", function()
    support.with_folder(function(folder)
      support.write(folder .. "/a script.lua", [[
        print(require("perigee").array({ 1, 2, 3 })[2], #arg, ...)
        os.exit(7)]])
      local output, status = perigee("'a script.lua' 'two words' --help", "cd " .. quote(folder) .. " &&")
      assert.equal("2\t2\ttwo words\t--help\n", output:match("[^\n]*\n$"))
      assert.equal(7, status)
    end)
  end)

  it("works through a symbolic link in another folder", function()
    support.with_folder(function(folder)
      local command = "unset LUA_PATH; cd %s && ln -s %s link && ./link info"
      local output, status = support.shell(command:format(quote(folder), quote(PERIGEE)))
      assert.matches("^Perigee +%d+%.%d+%.%d+\n", output)
      assert.equal(0, status)
    end)
  end)

  it("keeps the user's own module path", function()
    support.with_folder(function(folder)
      support.write(folder .. "/mine.lua", "return 42")
      local script = support.write(folder .. "/main.lua", 'print(require("mine"), type(require("perigee")))')
      assert.equal("42\ttable\n", (perigee(quote(script), "LUA_PATH=" .. quote(folder .. "/?.lua"))))
    end)
  end)

  it("starts a REPL with gpu loaded when it has no arguments", function()
    assert.matches("^42\n", (perigee("", "echo 'print(gpu.array({ 41, 42 })[2])' |")))
  end)

  it("fails on a script that is not there", function()
    local output, status = perigee("no-such-script.lua")
    assert.matches("cannot open no-such-script.lua", output, 1, true)
    assert.equal(1, status)
  end)

  it("shows its usage for --help, and after an unknown option", function()
    local output, status = perigee("--help")
    assert.matches("^Usage: perigee SCRIPT", output)
    assert.equal(0, status)
    output, status = perigee("--frob")
    assert.matches("^perigee: unknown option '%-%-frob'\nUsage:", output)
    assert.equal(2, status)
  end)

  it("says so when there is no LuaJIT", function()
    local output, status = perigee("info", "LUAJIT=no-such-luajit")
    assert.matches("cannot find no-such-luajit", output, 1, true)
    assert.equal(127, status)
  end)
end)

describe("perigee info", function()
  it("shows the versions, the cache folder and the devices", function()
    local output = perigee("info", "PERIGEE_CACHE_DIR=/some/cache PERIGEE_CPU_DEVICES=2 PERIGEE_DEVICE=cpu:1")
    assert.matches("\nLuaJIT +2%.1", output)
    assert.matches("\nKernel cache +/some/cache\n", output)
    assert.matches("\nDefault device +cpu:1\n", output)
    assert.matches("\ncpu back end\n.*\n  cpu:0 [^\n]* GiB, %d+ multiprocessors\n  cpu:1 ", output)
  end)

  it("names the folder that kernels are really cached in", function()
    support.with_folder(function(folder)
      local script = support.write(folder .. "/main.lua", 'require("perigee").rand({ 4 }):totable()')
      local prefix = "unset PERIGEE_CACHE_DIR XDG_CACHE_HOME; HOME=" .. quote(folder)
      assert.equal(0, select(2, perigee(quote(script), prefix)))
      local cache = perigee("info", prefix):match("Kernel cache +([^\n]*)")
      assert.matches("%.kernel\n", (support.shell("ls " .. quote(cache))))
    end)
  end)

  it("says why a back end is unavailable", function()
    local output, status = perigee("info", "CUDA_VISIBLE_DEVICES= PERIGEE_DEVICE=")
    assert.matches("\ncuda back end\n  unavailable +%a+ %a+", output)
    assert.matches("\nDefault device +cpu:0\n", output)
    assert.equal(0, status)
  end)

  it("still reports when PERIGEE_DEVICE is wrong", function()
    local output, status = perigee("info", "PERIGEE_DEVICE=abacus")
    assert.matches("\nDefault device +none: [^\n]*abacus", output)
    assert.equal(0, status)
  end)
end)
