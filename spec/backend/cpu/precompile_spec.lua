local support = require("spec.support")

-- Runs g++, and logs a letter for each optimised step: "P" if it precompiles the prelude, "h" if g++ took a precompiled
-- header, and "-" if it did not. The commands in HOOK come first.
local COMPILER = [[
  eval "${HOOK-}"
  case $* in
    *" -O3 "*c++-header*) printf P >> "$LOG" ;;
    *" -O3 "*) g++ "$@" -H 2> "$TMPDIR/read" || exit
      if grep -q '^! ' "$TMPDIR/read"; then printf h; else printf -; fi >> "$LOG"
      exit ;;
  esac
  exec g++ "$@"]]

-- `put` compiles a kernel that no other call has compiled, and prints the value of the expression in it.
local PROGRAM = [[
  local function put(expression, flags)
    local out = gpu.array({ 1 + 2 ^ -30 }, { dtype = "float64" })
    local source = ("__global__ void k(double* x) { *x = %s; }\n// %s"):format(expression, io.popen("echo $$"):read())
    gpu.kernel(source, { flags = flags }):launch({ grid = 1, block = 1 }, out)
    io.write(out[1], " ")
  end ]]

describe("the precompiled prelude #cpu", function()
  local folder, primed

  local function shell(command)
    local output, code = support.shell("cd " .. support.quote(folder) .. " && " .. command)
    assert.equal(0, code, output)
    return output
  end

  local function command(code, variables)
    variables = variables or {}
    variables.CXX, variables.LOG = "sh " .. folder .. "/compiler", folder .. "/log"
    variables.PERIGEE_CACHE_DIR, variables.TMPDIR = variables.PERIGEE_CACHE_DIR or folder .. "/cache", folder
    local script = support.write(folder .. "/script.lua", 'local gpu = require("perigee") ' .. PROGRAM .. code)
    return support.command(script, variables)
  end

  -- What the code printed, and what the compiler logged.
  local function run(code, variables)
    shell(": > log")
    return { (support.shell(command(code, variables))), support.read(folder .. "/log") }
  end

  -- The cache as it is when the next build will precompile the prelude, and after that build.
  local function start_due() shell("cp -r due cache") end
  local function start_precompiled() shell("cp -r precompiled cache") end

  lazy_setup(function()
    folder = support.shell("mktemp -d"):gsub("\n", "")
    support.write(folder .. "/compiler", COMPILER)
    primed = { run("put(1)"), run("put(2) put(3)") }
    shell("cp -r cache due")
    primed[3] = run("put(4)")
    shell("mv cache precompiled")
  end)
  after_each(function() shell("rm -rf cache") end)
  lazy_teardown(function() shell("rm -rf " .. support.quote(folder)) end)

  it("is made by the fourth build, of whichever process, and serves later ones", function()
    assert.same({ { "1 ", "-" }, { "2 3 ", "--" }, { "4 ", "Ph" } }, primed)
    start_precompiled()
    -- The cast saturates, at 2147483647, by assembler macros that the header has to carry.
    assert.same({ "5 7 ", "hh" }, run("put(5) put('int(*x * 1e10) % 10')"))
  end)

  it("serves any macros and include folders, but not another standard or rounding", function()
    start_precompiled()
    assert.same({ "7 ", "h" }, run("put('block', { '-Dblock=7', '-I.', '--std=c++17', '--fmad=false' })"))
    assert.same({ "202002 ", "-" }, run("put('__cplusplus', '--std=c++20')"))
    assert.same({ "1 ", "-" }, run("put(1, '--fmad=true')"))
  end)

  it("does not serve another compiler", function()
    start_precompiled()
    assert.same({ "1 ", "-" }, run("put(1)", { HOOK = '[ "$1" != --version ] || exec echo g++ 99' }))
  end)

  it("changes no diagnostic", function()
    local code = "print(pcall(put, 'atomicAdd(x)')) print(pcall(put, 'tex2DLod<float>(0, 1, 2, 0)'))"
    local plain = run(code)[1]
    assert.matches("\ncpu/atomics.h:%d+", plain)
    shell("rm -r cache")
    start_precompiled()
    assert.equal(plain, run(code)[1])
  end)

  it("is not used once it is damaged", function()
    start_precompiled()
    shell("for entry in $(find cache -size +1M); do echo spoilt | dd bs=1 seek=900000 conv=notrunc of=$entry; done")
    assert.same({ "1 ", "-" }, run("put(1)"))
  end)

  it("outlasts a cache that is deleted during the build", function()
    start_precompiled()
    local hook = 'case $* in *-O3*) rm -rf "$PERIGEE_CACHE_DIR" ;; esac'
    assert.same({ "1 2 ", "h-" }, run("put(1) put(2)", { HOOK = hook }))
  end)

  it("is not kept if its compiler is killed, and the build goes on", function()
    start_due()
    local hook = [[case $* in *c++-header*) echo part > "$TMPDIR/cpu/prelude.h.gch"; kill -KILL $$ ;; esac]]
    assert.same({ "1 ", "-" }, run("put(1)", { HOOK = hook }))
    assert.same({ "2 ", "-" }, run("put(2)"))
  end)

  it("is done without by a compiler that fails on it", function()
    start_precompiled()
    assert.same({ "1 ", "-" }, run("put(1)", { HOOK = '[ ! -f "$TMPDIR/cpu/prelude.h.gch" ] || exit 1' }))
  end)

  it("serves processes that come to make it at once", function()
    start_due()
    assert.equal("1 1 1 1 ", (support.shell((command("put(1)") .. " & "):rep(4) .. "wait")))
    assert.same({ "2 ", "h" }, run("put(2)"))
  end)

  it("is not made for a cache that is too small or cannot be written", function()
    start_due()
    assert.same({ "1 ", "-" }, run("put(1)", { PERIGEE_CACHE_LIMIT = "32M" }))
    assert.same({ "1 2 3 4 ", "----" }, run("for i = 1, 4 do put(i) end", { PERIGEE_CACHE_DIR = folder .. "/log/c" }))
  end)

  it("counts toward the cache's limit, and is evicted like a kernel", function()
    start_precompiled()
    shell("touch -d '2 days ago' cache/*")
    -- An entry of a 32nd of the limit is sure to trigger an eviction.
    assert.same({ "1 ", "-" }, run("put(1)", { PERIGEE_CACHE_LIMIT = "100K" }))
    assert.equal("", shell("find cache -size +1M"))
  end)
end)
