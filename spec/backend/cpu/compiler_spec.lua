local gpu = require("perigee")
local support = require("spec.support")

local function value_of(source, options)
  local out = gpu.zeros({ 1 }, { dtype = "float64" })
  gpu.kernel(source, options):launch({ grid = 1, block = 1 }, out)
  return out[1]
end

local ADD_IN_A_CHILD = "print((gpu.ones({ 3 }) + 1):sum())"

describe("the CPU's compiler #cpu", function()
  local refusals = {
    { "inline PTX", 'unsigned lane; asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));' },
    { "gathers of textures", "*out = tex2Dgather<float4>(0, 1, 2).x;" },
    { "surfaces", "surf2Dwrite(1, 0, 0, 0);" },
    { "wmma", "using namespace nvcuda::wmma;", "#include <mma.h>" },
    { "dynamic parallelism", "k<<<1, 1>>>(out);" },
  }
  for _, case in ipairs(refusals) do
    it("refuses " .. case[1] .. " by name, at its line", function()
      support.with_folder(function(folder)
        local source = ("%s\n__global__ void k(double* out) {\n%s\n}"):format(case[3] or "", case[2])
        local path = support.write(folder .. "/refused.cu", source)
        support.raises(function() gpu.module(path) end, case[1] .. " ", "cannot run on the CPU", "refused.cu:3")
      end)
    end)
  end

  it("passes over those features in comments, strings and inactive branches", function()
    local source = [[
      __global__ void k(double* out) { // asm("trap;") and tex2Dgather
      #ifdef __PERIGEE_CPU__
        *out = sizeof("wmma");
      #else
        asm("trap;");
      #endif
      }]]
    assert.equal(5, value_of(source))
  end)

  it("refuses what the GPU's compiler would", function()
    local greedy = "__global__ void k(char* out) { __shared__ char s[49153]; s[*out] = 1; *out = s[out[1]]; }"
    support.raises(function() gpu.kernel(greedy) end, "too much shared data", "49153")
    support.raises(function() gpu.kernel("#include <pwd.h>\n__global__ void k() {}") end, "pwd.h")
    support.raises(function() gpu.kernel("__device__ int gone(); __global__ void k() { gone(); }") end, "gone()")
  end)

  it("finds a header only through the include folders", function()
    local source = '#include "kernels/cpu/abi.h"\n__global__ void k(double* out) { *out = 1; }'
    support.raises(function() gpu.kernel(source) end, "kernels/cpu/abi.h")
    assert.equal(1, value_of(source, { include = "." }))
  end)

  it("finds a header of Perigee's that only the user's header names", function()
    support.with_folder(function(folder)
      support.write(folder .. "/mine.cuh", '#include "perigee/detail/sort/args.h"\n')
      local source = '#include "mine.cuh"\n__global__ void k(double* out) { *out = 1; }'
      assert.equal(1, value_of(source, { include = folder }))
    end)
  end)

  it("takes NVRTC's options, and keeps the user's macros out of its prelude", function()
    local source = [[
      #include <cuda_fp16.h>
      __global__ void k(double* out) {
      #ifndef GONE
        assert(false);
        *out = block + value(2) + (__cplusplus > 201703L);
      #endif
      }]]
    local flags = { "-DGONE", "-UGONE", "--define-macro=value(x)=10*x", "-DNDEBUG", "-Dblock=300", "--std=c++20",
      "--use_fast_math", "-lineinfo", "--maxrregcount=32", "-arch=sm_90" }
    assert.equal(321, value_of(source, { flags = flags }))
    support.raises(function() gpu.kernel(source, { flags = "-funroll-loops" }) end, "-funroll-loops", "does not know")
    support.raises(function() gpu.kernel(source, { flags = "--fmad=maybe" }) end, "--fmad=maybe", "bad value")
  end)

  it("rounds a product before adding to it", function()
    local source = "__global__ void k(double* out) { const double x = *out + 1 + 0x1p-30; *out = x * x - 1; }"
    assert.equal(2 ^ -29, value_of(source))
  end)

  it("refuses PTX", function()
    local ptx = ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry k() { ret; }\n"
    support.raises(function() gpu.kernel(ptx, { signature = "void k()" }):launch({ threads = 1 }) end, "PTX")
  end)

  it("leaves nothing in the temporary folder, whether it succeeds or fails", function()
    support.with_folder(function(folder)
      local temporary = folder .. "/with a space"
      support.shell("mkdir " .. support.quote(temporary))
      local code = ADD_IN_A_CHILD .. "; print((pcall(gpu.kernel, '__global__ void k() { oops; }')))"
      assert.equal("6\nfalse\n", (support.run(code, { TMPDIR = temporary, PERIGEE_CACHE_DIR = folder .. "/cache" })))
      assert.equal("", (support.shell("ls -A " .. support.quote(temporary))))
    end)
  end)

  it("clears away the folder of a build that was killed, and no other", function()
    support.with_folder(function(folder)
      local temporary = folder .. "/temporary"
      local function listing() return (support.shell("ls " .. support.quote(temporary))) end
      local script = support.write(folder .. "/add.lua", 'local gpu = require("perigee") ' .. ADD_IN_A_CHILD)
      local function build(compiler)
        local variables = { CXX = compiler, TMPDIR = temporary, PERIGEE_CACHE_DIR = folder }
        return (support.shell(support.command(script, variables) .. "; true"))
      end
      support.shell("mkdir -p " .. support.quote(temporary .. "/perigee-master"))
      build("sh " .. support.write(folder .. "/killing", '[ "$1" = -c ] && kill -KILL $PPID || exec c++ "$@"'))
      assert.matches("perigee%-%x+%-", listing())
      -- A second build starts while this one's folder is in use.
      local inner = support.write(folder .. "/inner.lua", 'pcall(require("perigee").module, "not C++;")')
      local nested = support.command(inner, { CXX = false, TMPDIR = temporary })
      assert.equal("6\n", build("sh " .. support.write(folder .. "/nesting", nested .. '; exec c++ "$@"')))
      assert.equal("perigee-master\n", listing())
    end)
  end)

  it("runs with no PATH, or with one that lacks the assembler", function()
    local compiler = support.shell("command -v c++"):gsub("\n", "")
    for _, change in ipairs({ 'unsetenv("PATH")', 'setenv("PATH", "/nowhere", 1)' }) do
      support.with_folder(function(folder)
        local declare = 'ffi.cdef("int unsetenv(const char*); int setenv(const char*, const char*, int);") ffi.C.'
        local variables = { CXX = change:find("nowhere") and compiler or false, PERIGEE_CACHE_DIR = folder }
        assert.equal("6\n", (support.run(declare .. change .. ADD_IN_A_CHILD, variables)))
      end)
    end
  end)

  it("is the one that CXX names", function()
    support.with_folder(function(folder)
      local script = support.write(folder .. "/logging", ('echo "$1" >> %s/log; exec c++ "$@"'):format(folder))
      assert.equal("6\n", (support.run(ADD_IN_A_CHILD, { CXX = "sh " .. script, PERIGEE_CACHE_DIR = folder })))
      assert.equal("--version\n-c\n-shared\n", (support.shell("cat " .. folder .. "/log")))
      assert.matches("CXX names the C++ compiler", support.run(ADD_IN_A_CHILD, { CXX = folder .. "/absent" }), 1, true)
    end)
  end)
end)
