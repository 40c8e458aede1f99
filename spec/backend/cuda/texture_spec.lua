-- What the CUDA back end asks of the driver for a texture, and what NVRTC makes of the kernels that take one.

local fake = require("spec.backend.cuda.fake")

if not fake.available then return end

local PRELUDE = 'ffi.cdef("int fake_texture_parts; char fake_texture[128]; uint8_t *fake_texels;")\n'

describe("a texture, over a fake driver #cpu", function()
  local run = fake.runner()

  it("is described to the driver, and filled", function()
    assert.equal(table.concat({
      "array 3x0x0 format 1*4 address 011 filter 1 flags 2\t12",
      "array 3x4x0 format 1*1 address 311 filter 0 flags 1\t12",
      "array 1x2x3 format 1*2 address 222 filter 0 flags 3\t12",
      "linear 12 format 1*1 address 111 filter 0 flags 1\t12",
      "array 3x1x0 format 32*1 address 111 filter 0 flags 0\n",
    }, "\n"), run(PRELUDE .. [[
      local a = gpu.array({ 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12 }, { dtype = "uint8" })
      local function show(shape, options)
        local _ = gpu.texture(a:reshape(shape), options)
        print(ffi.string(fake.fake_texture), fake.fake_texels[11])
      end
      show({ 3, 4 }, { channels = 4, to_float = true, filter = "linear", address = "wrap", normalized = true })
      show({ 4, 3 }, { address = { "border", "clamp" } })
      show({ 3, 2, 1, 2 }, { channels = 2, address = "mirror", normalized = true })
      show({ 12 }, { fetch = true })
      gpu.texture(gpu.empty({ 1, 3 }))
      print(ffi.string(fake.fake_texture))]]))
  end)

  it("is passed as its object, to kernels in CUDA and in Lua on its own card", function()
    assert.matches("^true\n.*expected a texture.*\n.*%(p.t%): the texture is on cuda:1 but.*\ntrue\n$", run([[
      local t, out = gpu.texture(gpu.empty({ 2, 2 })), gpu.empty(1)
      local look = gpu.kernel("struct P { cudaTextureObject_t t; }; __global__ void look(cudaTextureObject_t, P p) {}")
      look:launch({ threads = 1 }, t, { t = t })
      print(fake.fake_first_parameter == t._object)
      print(pcall(look.launch, look, { threads = 1 }, 1, { t = t }))
      local far = gpu.texture(gpu.empty({ 2, 2 }, { device = "cuda:1" }))
      print(pcall(look.launch, look, { threads = 1 }, t, { t = far }))
      local line = gpu.texture(gpu.empty({ 2, 2 }, { dtype = "int8" }), { channels = 2, filter = "point" })
      local volume = gpu.texture(gpu.empty({ 1, 1, 1, 4 }, { dtype = "uint8" }), { channels = 4 })
      local in_lua = gpu.kernel(function() out[1] = t:sample(line:sample(1)) + volume:sample(1, 2, 3) end)
      print(pcall(in_lua.launch, in_lua, { over = 1 }))]]))
  end)

  it("is destroyed once: after its last use, or with its device", function()
    assert.equal("2\n0\nfalse\t0\n0\n0\n", run(PRELUDE .. [[
      local slow, t = gpu.kernel("__global__ void slow(cudaTextureObject_t) {}"), gpu.texture(gpu.empty({ 2, 2 }))
      slow:launch({ threads = 1 }, t)
      t:free()
      print(fake.fake_texture_parts)
      gpu.sync()
      print(fake.fake_texture_parts)
      local a = gpu.empty({ 64, 64 })
      fake.fake_largest = 1
      print(pcall(gpu.texture, a), fake.fake_texture_parts)
      fake.fake_largest = 0
      t = gpu.texture(gpu.empty({ 2, 2 }))
      gpu.reset_device()
      print(fake.fake_texture_parts)
      t:free()
      gpu.sync()
      print(fake.fake_texture_parts)]]))
  end)
end)
