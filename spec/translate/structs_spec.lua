-- FFI structs in kernels that are written in Lua.

local ffi = require("ffi")
local gpu = require("perigee")
local translated = require("spec.translate.support")

local thread, vec = gpu.thread, gpu.thread.vec
local refuses = translated.refuses

ffi.cdef([[
  struct lua_point { float x, y, z; };
  struct lua_particle { struct lua_point pos, vel; float mass; int hits; int64_t id; bool on; short past[3]; };]])
local Particle = ffi.metatype("struct lua_particle", {
  __index = { energy = function(self) return self.mass * self.vel.x ^ 2 end },
})

local function particles()
  local all = gpu.zeros(4, { dtype = Particle })
  for i = 1, 4 do all[i] = Particle({ i, 0, 0 }, { 1, i, 2 }, i / 2, 0, 2LL ^ 60 + i, i % 2 == 0, { 1, 2, 3 }) end
  return all
end

-- Runs the kernel as it is and under LuaJIT, and gives the former's array once their texts agree.
local function both(fn, threads, make, ...)
  local kernel, compiled, interpreted = gpu.kernel(fn), make(), make()
  kernel:launch({ over = threads }, compiled, ...)
  kernel:launch({ over = threads, interpret = true }, interpreted, ...)
  for i = 1, #compiled do assert.equal(tostring(interpreted[i]), tostring(compiled[i])) end
  return compiled
end

describe("an array of structs in a kernel", function()
  it("has atomics that act on the array, and then show in the snapshot", function()
    local all = both(function(p)
      local own = p[1]
      local pos = own.pos
      p[1].hits = 10
      p[2].hits = thread.atomic_add(own, "hits", 1)
      thread.atomic_add(p[1].pos, "y", 5)
      thread.atomic_add(own, "mass", 1)
      p[3].hits, p[4].hits = own.hits, pos.y
    end, 1, particles)
    assert.same({ 11, 10, 11, 5 }, { all[1].hits, all[2].hits, all[3].hits, all[4].hits })
  end)

  it("does not compare a 64-bit member with what LuaJIT would change", function()
    local all = gpu.zeros(4, { dtype = ffi.typeof("struct { int64_t key; uint64_t size; }") })
    assert.same({ 1 }, translated.both(function(out, n) out[1] = all[1].key < n and 1 or 0 end, 1, 1, nil, 3))
    for _, bound in ipairs({ 0.5, math.huge }) do
      translated.fails(function(p, n) if p[1].key < n then p[2].key = 1 end end, "with tonumber", 0, all, bound)
    end
    translated.fails(function(p) if p[1].size > -1 then p[2].key = 1 end end, "would change -1", 0, all)
  end)

  it("takes a struct whose ctype was given some of its members", function()
    local all = both(function(p) p[1] = Particle({ mass = 5, vel = { y = 2 } }) end, 1, particles)
    assert.same({ 5, 0, 2, 0 }, { all[1].mass, all[1].vel.x, all[1].vel.y, all[1].past[2] })
  end)

  it("has members to read and write, of which { x, y, z } is a vec", function()
    local all = both(function(p, world)
      local own = p[thread.index()]
      own.vel = own.vel + world.gravity * world.dt
      local pos = own.pos
      for _ = 1, 2 do pos = pos + own.vel * world.dt end
      p[thread.index()].pos, own.past[thread.index() % 3] = pos, own.on and -1 or own.past[1]
      own.vel.z, own.mass, own.on = own.vel:dot(vec(1, 0, 0)), own:energy(), not own.on
      thread.atomic_add(p[1], "hits", 0)
    end, 4, particles, ffi.new("struct { struct lua_point gravity; double dt; }", { 0, -2, 0 }, 0.5))
    assert.same({ 3, 1, 1, -1 }, { all[2].pos.x, all[2].pos.y, all[2].vel.z, all[2].past[2] })
  end)

  it("gives snapshots, as on the host, so that elements can be swapped whole", function()
    local all = both(function(p)
      local i = thread.index()
      local before = p[i].pos
      p[i], p[5 - i] = p[5 - i], p[i]
      p[i].mass = before.x
    end, 2, particles)
    assert.same({ 4, 1, "1152921504606846980LL" }, { all[1].pos.x, all[1].mass, tostring(all[1].id) })
  end)

  it("takes tables and new structs, and uses a metatype's operators", function()
    local Pair
    Pair = ffi.metatype("struct { double first; int second; }", {
      __add = function(a, b) return Pair(a.first + b.first, a.second + b.second) end,
    })
    local pairs = both(function(p, step)
      local i = thread.index()
      p[i] = { second = i, first = 0.1 }
      local sum = Pair()
      for _ = 1, i do sum = sum + step + p[i] end
      p[i] = sum
    end, 3, function() return gpu.zeros(3, { dtype = Pair }) end, Pair(1, 10))
    assert.same({ 1.1 + 1 + 0.1, 24 }, { pairs[2].first, pairs[2].second })
  end)

  it("copies what it cannot read, and reaches long and packed members", function()
    local Odd = ffi.typeof([[struct __attribute__((packed)) {
      char tag; double weight; unsigned bits : 3; union { int whole; float part; }; int16_t list[40]; }]])
    local function make()
      local all = gpu.zeros(2, { dtype = Odd })
      all[1].bits, all[1].whole, all[1].weight = 5, 77, 0.25
      return all
    end
    local all = both(function(p)
      local own = p[1]
      for k = 0, 39 do own.list[k] = k * own.weight * 4 end
      p[2] = own
    end, 1, make)
    assert.same({ 5, 77, 39 }, { all[2].bits, all[2].whole, all[2].list[39] })
    refuses(function(a, p) a[1] = p[1].bits end, "the member 'bits'", 0, all)
    translated.fails(function(p) p[1].list[36 + thread.index()] = 1 end, "index 40 is out of range", 0, all)
  end)

  it("refuses a wrong member, and C's arithmetic on 64 bits", function()
    local all = particles()
    refuses(function(a, p) a[1] = p[1].mas end, "did you mean 'mass'", 0, all)
    refuses(function(_, p) p[1].pos = vec(1, 2) end, "the field 'z' is missing", 0, all)
    refuses(function(_, p) p[1].pos = vec(1, 2, 3, 4) end, "has no field 'w'", 0, all)
    refuses(function(a, p) a[1] = p[1].id / 2 end, "tonumber", 0, all)
    translated.fails(function(p) p[1].hits = p[1].mass end, "0.5 does not fit in int32", 0, all)
  end)

  it("may be wrapped FFI memory", function()
    local buffer = ffi.new("struct lua_point[?]", 3)
    local wrapped = gpu.wrap(buffer)
    gpu.kernel(function() wrapped[thread.index()] = vec(1, 2, 3) * thread.index() end):launch({ over = 3 })
    gpu.sync()
    assert.equal(9, buffer[2].z)
  end)
end)
