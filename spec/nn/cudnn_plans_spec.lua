local fake = require("spec.backend.cuda.fake")
local support = require("spec.support")

local PRELUDE = [[
  ffi.cdef("int fake_descriptors, fake_plans, fake_runs, fake_engine; char *fake_addresses[16];")
  local library = ffi.load(%q)
  local cudnn = require("perigee.nn.cudnn")
  local how = { stride = { 1, 1 }, padding = { 0, 0 }, dilation = { 1, 1 }, groups = 1 }
  local function convolve(n) return cudnn.convolve(gpu.empty({ n, 2, 4, 4 }), gpu.empty({ 3, 2, 3, 3 }), how) end
]]

describe("a plan of cuDNN's, over a fake library,", function()
  if not fake.available then return pending("it needs the CUDA toolkit") end
  local run_on_driver, folder = fake.runner(), nil

  lazy_setup(function()
    folder = support.shell("mktemp -d"):gsub("\n", "")
    local build = "cc -shared -fPIC -Wl,-soname,libcudnn.so.9 spec/nn/fake_cudnn.c -o DIR/libcudnn.so.9"
      .. " && ln -s libcudnn.so.9 DIR/libcudnn_graph.so.9 && mkdir DIR/blas"
      .. " && ln -s ../libcudnn.so.9 DIR/blas/libcublasLt.so.99"
    assert.same({ "", 0 }, { support.shell((build:gsub("DIR", folder))) })
  end)
  lazy_teardown(function() support.shell("rm -r " .. folder) end)

  local function run(code, env)
    env = env or {}
    env.LD_LIBRARY_PATH = env.LD_LIBRARY_PATH or folder .. "/blas"
    return run_on_driver(PRELUDE:format(folder .. "/libcudnn.so.9") .. code, env)
  end

  it("takes the first engine that is deterministic, precise enough and of bounded workspace, once", function()
    assert.equal("3\t1\n2\t2\n", run([[
      for _, tf32 in ipairs({ false, true }) do
        how.tf32 = tf32
        for _ = 1, 3 do convolve(1) end
        print(library.fake_engine, library.fake_plans)
      end
    ]]))
  end)

  it("is not made, and nothing fails, if cuDNN is broken or lacks cuBLASLt", function()
    assert.equal("\n", run("print(convolve(1))", { FAKE_CUDNN_BROKEN = "1" }))
    assert.equal("\n", run("print(convolve(1))", { LD_LIBRARY_PATH = folder }))
  end)

  it("is freed when it is evicted or its device is reset", function()
    assert.equal("true\n0\n1\n", run([[
      convolve(1)
      local each = library.fake_descriptors
      for batch = 2, 1000 do convolve(batch) gpu.sync() end
      print(library.fake_descriptors < 600 * each)
      gpu.reset_device()
      print(library.fake_descriptors)
      convolve(1)
      print(library.fake_descriptors / each)
    ]]))
  end)

  it("outlives the cache in a graph, which gives it each call's addresses", function()
    assert.equal("true\ntrue\n", run([[
      require("perigee.graph.tracer").define(cudnn.convolve, function(tracer, ...)
        return require("perigee.graph.primitives").call(tracer, { fn = cudnn.convolve, name = "convolve" }, ...)
      end)
      local graph, w = gpu.graph(function(x, w) return cudnn.convolve(x, w, how) end), gpu.empty({ 3, 2, 3, 3 })
      for _, x in ipairs({ gpu.empty({ 1, 2, 2048, 2048 }), gpu.empty({ 1, 2, 2048, 2048 }) }) do
        graph(x, w)
        local replayed = library.fake_addresses[0]
        cudnn.convolve(x, w, how)
        print(replayed == library.fake_addresses[0])
        for batch = 1, 600 do convolve(batch) gpu.sync() end
      end
    ]]))
  end)

  it("serves each part of attention's backward pass, whose scores take at most 256 MiB", function()
    assert.equal("1\t1\n2\t1\n6\t1\n0\t0\n", run([[
      for _, shape in ipairs({ { 8, 12, 512 }, { 6, 2, 4096 }, { 2, 3, 8192 }, { 1, 1, 12000 } }) do
        local b, h, length = unpack(shape)
        local q, stats = gpu.empty({ b, h, length, 8 }, { dtype = "float16" }), gpu.empty({ b, h, length, 1 })
        library.fake_runs, library.fake_plans = 0, 0
        cudnn.attend_backward(q, q, q, q, q, stats, { scale = 1 })
        print(library.fake_runs, library.fake_plans)
      end
    ]]))
  end)
end)
