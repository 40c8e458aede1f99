-- Finding a toolkit in each layout that it comes in, and refusing a card that it cannot serve.

local fake = require("spec.backend.cuda.fake")
local support = require("spec.support")

if not fake.available then return end

local WHEELS = "lib/python3.12/site-packages/nvidia/"

-- Each has NVRTC's file, the folders of the headers for kernels and for the build, and what CUDA_HOME may be.
local LAYOUTS = {
  NVIDIA = { nvrtc = "lib64/libnvrtc.so.13", kernels = { "include", "include/cccl" }, build = { "include" } },
  Ubuntu = {
    nvrtc = "lib/x86_64-linux-gnu/libnvrtc.so.12",
    kernels = { "include" },
    build = { "include" },
    homes = { "lib/cuda" },
  },
  conda = {
    nvrtc = "targets/x86_64-linux/lib/libnvrtc.so.12",
    link = "lib/libnvrtc.so.12",
    kernels = { "targets/x86_64-linux/include" },
    build = { "targets/x86_64-linux/include" },
  },
  ["pip 12"] = {
    nvrtc = WHEELS .. "cuda_nvrtc/lib/libnvrtc.so.12",
    kernels = { WHEELS .. "cuda_runtime/include", WHEELS .. "cuda_cccl/include" },
    build = { WHEELS .. "cuda_runtime/include", WHEELS .. "cuda_nvrtc/include" },
    homes = { WHEELS .. "..", WHEELS, WHEELS .. "cuda_nvrtc", WHEELS .. "cuda_runtime" },
  },
  ["pip 13"] = {
    nvrtc = WHEELS .. "cu13/lib/libnvrtc.so.13",
    kernels = { WHEELS .. "cu13/include", WHEELS .. "cu13/include/cccl" },
    build = { WHEELS .. "cu13/include" },
    homes = { WHEELS, WHEELS .. "cu13" },
  },
}

describe("a CUDA toolkit #cpu", function()
  local run = fake.runner()
  local scratch

  local function shell(format, ...)
    local words = {}
    for i, word in ipairs({ ... }) do words[i] = support.quote(word) end
    local output, status = support.shell(format:format(unpack(words)))
    assert.equal(0, status, output)
    return output
  end

  local function put(from, to) shell("install -D -T %s %s", from, to) end

  -- The name has what a pattern of file names would take for its own.
  local function home_of(name) return scratch .. "/" .. name .. " [a,b]{*}/" end

  lazy_setup(function()
    scratch = shell("realpath $(mktemp -d)"):gsub("\n", "")
    for name, option in pairs({ ["12"] = "-DMAJOR=12", ["13"] = "-DMAJOR=13", teller = "-UMAJOR" }) do
      shell("cc -shared -fPIC spec/backend/cuda/fake_library.c %s -o %s", option, scratch .. "/" .. name)
    end
    for name, layout in pairs(LAYOUTS) do
      local home = home_of(name)
      put(scratch .. "/" .. layout.nvrtc:sub(-2), home .. layout.nvrtc)
      for _, folder in ipairs(layout.kernels) do shell("mkdir -p %s", home .. folder) end
      for _, folder in ipairs(layout.homes or {}) do shell("mkdir -p %s", home .. folder) end
      put("/dev/null", home .. layout.kernels[1] .. "/cuda_fp16.h")
      put("/dev/null", home .. layout.build[1] .. "/cuda.h")
      put("/dev/null", home .. layout.build[#layout.build] .. "/nvrtc.h")
      if layout.link then shell("cd %s && mkdir lib && ln -sr %s %s", home, layout.nvrtc, layout.link) end
    end
  end)

  lazy_teardown(function() shell("rm -r %s", scratch) end)

  local function lines(label, home, folders)
    return label .. home .. table.concat(folders, "\n" .. label .. home) .. "\n"
  end

  for name, layout in pairs(LAYOUTS) do
    it("is found, with its headers, in the layout of " .. name, function()
      local home, folder = home_of(name), layout.nvrtc:match("(.*)/")
      local expected = lines("toolkit ", home, { folder }) .. lines("headers ", home, layout.kernels)
      local function found(env)
        local report = run('io.write(require("perigee.cli.info")())', env):gsub("\n  (%a+) +", "\n%1 ")
        return report:match("toolkit .*\nheaders [^\n]*\n")
      end
      for _, below in ipairs({ "", unpack(layout.homes or {}) }) do
        assert.equal(expected, found({ CUDA_HOME = home .. below }))
        assert.equal(lines("", home, layout.build), shell("CUDA_HOME=%s tools/cuda-headers", home .. below))
      end
      assert.equal(expected, found({ CUDA_HOME = false, LD_LIBRARY_PATH = home .. folder }))
    end)
  end

  local MATMUL = "gpu.empty({ 64, 64 }):matmul(gpu.empty({ 64, 64 }))"
  local FFT = 'gpu.empty(64, { dtype = "complex64" }):fft()'
  local CONVOLVE = 'local a, ones = gpu.empty({ 1, 1, 3, 3 }), { 1, 1 }; require("perigee.nn.cudnn")'
    .. ".convolve(a, a, { stride = ones, padding = ones, dilation = ones, groups = 1 })"

  it("gives its own libraries, though newer ones are on the library path", function()
    for _, newer in ipairs({ "libcublas.so.13", "libcufft.so.12" }) do
      put(scratch .. "/teller", scratch .. "/newer/" .. newer)
    end
    for _, case in ipairs({
      { "Ubuntu", "lib/x86_64-linux-gnu/libcublas.so.12", MATMUL },
      { "conda", "lib/libcufft.so.11", FFT },
      { "pip 12", WHEELS .. "cublas/lib/libcublas.so.12", MATMUL },
      { "pip 12", WHEELS .. "cufft/lib/libcufft.so.11", FFT },
      { "pip 12", WHEELS .. "cudnn/lib/libcudnn.so.9", CONVOLVE },
      { "pip 13", WHEELS .. "cudnn/lib/libcudnn.so.9", CONVOLVE },
    }) do
      local home = home_of(case[1])
      put(scratch .. "/teller", home .. case[2])
      assert.equal(home .. case[2], run(case[3], { CUDA_HOME = home, LD_LIBRARY_PATH = scratch .. "/newer" }))
    end
  end)

  it("takes a library that it lacks from the first folder on the library path that has any version", function()
    put(scratch .. "/teller", scratch .. "/first/libcublas.so.12")
    put(scratch .. "/teller", scratch .. "/second/libcublas.so.13")
    local env = { CUDA_HOME = home_of("NVIDIA"), LD_LIBRARY_PATH = ("%s/first:%s/second"):format(scratch, scratch) }
    env.FAKE_DRIVER = "13000"
    assert.equal(scratch .. "/first/libcublas.so.12", run(MATMUL, env))
  end)

  it("says so if the host has no room for a library, and loads it once there is", function()
    local home = home_of("pip 13")
    local library = home .. WHEELS .. "cu13/lib/libcublas.so.13"
    shell("cc -shared -fPIC -DROOM=0x40000000 spec/backend/cuda/fake_library.c -o %s", library)
    local output = run([[
      ffi.cdef("int getrlimit(int, uint64_t *); int setrlimit(int, const uint64_t *);")
      local RLIMIT_AS, limits, a = 9, ffi.new("uint64_t[2]"), gpu.empty({ 64, 64 })
      local pages = io.open("/proc/self/statm"):read("*n")
      ffi.C.getrlimit(RLIMIT_AS, limits)
      ffi.C.setrlimit(RLIMIT_AS, ffi.new("uint64_t[2]", pages * 4096 + 2 ^ 29, limits[1]))
      print(pcall(a.matmul, a, a))
      io.flush()
      ffi.C.setrlimit(RLIMIT_AS, limits)
      a:matmul(a)]], { CUDA_HOME = home, FAKE_DRIVER = "13000" })
    assert.matches("^false[^\n]*out of memory: the host cannot load cuBLAS", output)
    assert.equal(library, output:match("[^\n]*$"))
  end)

  local function open(card, layout)
    return run([[
      for _, name in ipairs({ "cuda:0", "cuda:1" }) do
        local ok, result = pcall(gpu.empty, 1, { device = name })
        print(ok and result.device or result)
      end]], { CUDA_HOME = home_of(layout), FAKE_CARD = card, FAKE_DRIVER = "13000" })
  end

  it("serves the least card of its version", function()
    assert.equal("cuda:0\ncuda:1\n", open("60", "Ubuntu"))
    assert.equal("cuda:0\ncuda:1\n", open("75", "NVIDIA"))
  end)

  it("refuses an older card, and goes on with the others", function()
    assert.matches("^cuda:0\n[^\n]*cuda:1 has compute capability 5.2, and Perigee needs 6.0", open("52", "Ubuntu"))
    assert.matches("^cuda:0\n[^\n]*capability 6.1, and CUDA 13 [^\n]*set CUDA_HOME to a CUDA 12", open("61", "NVIDIA"))
  end)
end)
