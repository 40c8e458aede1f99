local ffi = require("ffi")
local gpu = require("perigee")
local slow = require("spec.support.slow")
local support = require("spec.support")

ffi.cdef([[
void *lifetime_malloc(size_t) __asm__("malloc");
void lifetime_free(void *) __asm__("free");
void *lifetime_mmap(void *, size_t, int, int, int, long) __asm__("mmap");
int lifetime_mprotect(void *, size_t, int) __asm__("mprotect");
int lifetime_munmap(void *, size_t) __asm__("munmap");
]])

local raises = support.raises
local COUNT, BYTES = 1024, 4096
local READ, READ_WRITE, PRIVATE_ANONYMOUS, FIXED = 1, 3, 0x22, 0x10

local function filled(memory, value)
  local floats = ffi.cast("float *", memory)
  for i = 0, COUNT - 1 do floats[i] = value end
  return floats
end

local function map(value, at)
  local flags = PRIVATE_ANONYMOUS + (at and FIXED or 0)
  return filled(ffi.C.lifetime_mmap(at, BYTES, READ_WRITE, flags, -1, 0), value)
end

-- Each makes COUNT floats of `value`, calls `gone` once its owner is collected, and gives a buffer and options to wrap.
local OWNERS = {
  ["an FFI array"] = function(value, gone)
    local buffer = ffi.gc(ffi.new("float[?]", COUNT), gone)
    filled(buffer, value)
    return buffer, {}
  end,
  ["a userdata"] = function(value, gone)
    local floats, owner = filled(ffi.C.lifetime_malloc(BYTES), value), newproxy(true)
    getmetatable(owner).__gc = function() gone(ffi.C.lifetime_free(filled(floats, -1))) end
    return floats, { owner = owner, shape = COUNT }
  end,
  ["malloc memory"] = function(value, gone)
    local floats = filled(ffi.C.lifetime_malloc(BYTES), value)
    return floats, { shape = COUNT, owner = ffi.gc(floats, function(p) gone(ffi.C.lifetime_free(filled(p, -1))) end) }
  end,
  ["mapped memory"] = function(value, gone)
    local floats = ffi.gc(map(value), function(p) gone(ffi.C.lifetime_munmap(p, BYTES)) end)
    return floats, { owner = floats, shape = COUNT }
  end,
  ["memory mapped read-only"] = function(value, gone)
    local floats = ffi.gc(map(value), function(p) gone(ffi.C.lifetime_munmap(p, BYTES)) end)
    assert.equal(0, ffi.C.lifetime_mprotect(floats, BYTES, READ))
    return floats, { owner = floats, shape = COUNT, readonly = true }
  end,
}

-- Runs `queue` behind a hold, collects, and gives what `look` sees then. If a GPU's driver has waited for the hold,
-- nothing is in flight any more, and the result is `otherwise`.
local function while_held(queue, look, otherwise)
  support.settle()
  local stream = gpu.stream()
  local release = slow.hold(stream)
  gpu.with_stream(stream, queue, stream)
  for _ = 1, 2 do
    collectgarbage()
    gpu.stats()
  end
  local seen, held = look(), not stream:done()
  release()
  assert.is_true(held or support.on_gpu)
  return held and seen or otherwise
end

local function assert_rows(rows)
  local table_of_rows = rows:totable()
  for i, row in ipairs(table_of_rows) do assert.same({ i, i }, { row[1], row[COUNT] }) end
end

describe("an owner", function()
  local ROWS = 100 -- Enough for the loops to be compiled.

  support.with_and_without_jit(function(mode)
    for name, make in pairs(OWNERS) do
      it(("that is %s is kept for queued work and let go afterwards, %s"):format(name, mode), function()
        local out, collected = gpu.zeros({ ROWS, COUNT }), 0
        local function gone() collected = collected + 1 end
        assert.equal(0, while_held(function(stream)
          for i = 1, ROWS do
            local buffer, options = make(i, gone)
            options.async = true
            slow.copy(stream, out[i], gpu.wrap(buffer, options), 0)
          end
        end, function() return collected end, 0))
        assert_rows(out)
        jit.flush() -- A trace keeps the closures that it has seen.
        support.settle()
        assert.equal(ROWS, collected)
      end)
    end

    it("that is a string is kept for queued work and let go afterwards, " .. mode, function()
      support.settle()
      local out, before = gpu.zeros({ ROWS, COUNT }), gpu.stats().anchors
      assert.equal(ROWS, while_held(function(stream)
        local floats = ffi.new("float[?]", COUNT)
        for i = 1, ROWS do
          local text = ffi.string(filled(floats, i), BYTES)
          slow.copy(stream, out[i], gpu.wrap(text, { dtype = "float32", async = true }), 0)
        end
      end, function()
        for i = 1, ROWS do assert.equal(BYTES, #string.char(i):rep(BYTES)) end
        return gpu.stats().anchors - before
      end, ROWS))
      assert_rows(out)
      support.settle()
      assert.equal(before, gpu.stats().anchors)
    end)

    it("of an async copy's source or target is kept until the copy is done, " .. mode, function()
      local out, collected = gpu.zeros({ ROWS, COUNT }), 0
      local function gone() collected = collected + 1 end
      assert.equal(0, while_held(function(stream)
        slow.fill(stream, out, 0, 0)
        for i = 1, ROWS do
          out[i]:copy_from((OWNERS["an FFI array"](i, gone)), { async = true })
          out[i]:copy_to((OWNERS["an FFI array"](0, gone)), { async = true })
        end
      end, function() return collected end, 0))
      assert_rows(out)
      support.settle()
      assert.equal(2 * ROWS, collected)
    end)
  end)

  it("cannot be a light userdata", function()
    local upvalue = ffi.new("float[1]")
    local light = debug.upvalueid(function() return upvalue end, 1)
    raises(function() gpu.wrap(upvalue + 0, { owner = light, shape = 1 }) end, "light userdata")
  end)
end)

describe("an array that is dropped in flight", function()
  for _, memory in ipairs(support.MEMORY_KINDS) do
    it(("keeps its bytes in %s memory from the block's next holder"):format(memory), function()
      for _, drop in ipairs({ gpu.free, function() end }) do
        gpu.reclaim()
        local stream, out = gpu.stream(), gpu.zeros(COUNT)
        local function queue()
          local source = gpu.full(COUNT, 5, { memory = memory })
          local address = source:unsafe_ptr()
          slow.copy(stream, out, source)
          drop(source)
          return address
        end
        local address = queue()
        collectgarbage()
        local successor = gpu.full(COUNT, -1, { memory = memory })
        assert.same({ 5, 5, -1 }, { out[1], out[COUNT], successor[1] })
        assert.is_true(successor:unsafe_ptr() == address)
      end
    end)

    it(("cannot write over the next holder of its %s memory"):format(memory), function()
      local dropped = gpu.empty(COUNT, { memory = memory })
      slow.fill(gpu.stream(), dropped, -1)
      dropped:free()
      local successor = gpu.full(COUNT, 3, { memory = memory })
      gpu.sync()
      assert.same({ 3, 3 }, { successor[1], successor[COUNT] })
    end)
  end

  it("is not given back to the driver before its work is done", function()
    local source, out = gpu.full(2 ^ 20, 4), gpu.zeros(COUNT)
    slow.copy(gpu.stream(), out, source)
    source:free()
    gpu.reclaim()
    assert.equal(4, out[COUNT])
  end)

  it("leaves its views and pending expressions whole, and raises when used", function()
    local a = support.counting({ 4 })
    local view, pending = a[{ { 3, 4 } }], a + 1
    a:free()
    a:free()
    gpu.zeros(4):eval()
    assert.same({ { 3, 4 }, { 2, 3, 4, 5 } }, { view:totable(), pending:totable() })
    raises(function() print(a[1]) end, "has been freed")
  end)
end)

describe("unsafe_wrap", function()
  it("is done with the memory once it is freed, so the address can be mapped and wrapped anew", function()
    local address, out = map(0), gpu.zeros(COUNT)
    for turn = 1, 3 do
      local wrapped = gpu.unsafe_wrap(map(turn, address), { shape = COUNT, async = true })
      slow.copy(gpu.stream(), out, wrapped)
      wrapped:free()
      map(-1, address)
      assert.is_nil(gpu.pointer_info(address))
      assert.equal(turn, out[COUNT])
    end
    ffi.C.lifetime_munmap(address, BYTES)
  end)

  it("that was left to the collector does not lead a copy or a wrap to the old pages", function()
    local address = map(1)
    local function sum() return (gpu.unsafe_wrap(address, { shape = COUNT }):sum()) end
    assert.equal(COUNT, sum())
    collectgarbage()
    assert.equal(2, gpu.array(ffi.cast("float (*)[1024]", map(2, address))[0])[COUNT])
    assert.equal(2 * COUNT, sum())
    collectgarbage()
    map(3, address)
    assert.equal(3 * COUNT, sum())
    support.settle()
    ffi.C.lifetime_munmap(address, BYTES)
  end)
end)

describe("a wrap of an array's own memory", function()
  it("is ordered with the array, and keeps its block", function()
    local a = gpu.zeros(COUNT)
    local address = a:unsafe_ptr()
    local tail = gpu.unsafe_wrap(address + 1000, { shape = 24, async = true })
    slow.fill(gpu.stream(), a, 6)
    a:free()
    assert.same({ "device", 6 }, { tail.memory, tail[24] })
    gpu.zeros(COUNT):eval()
    assert.equal(6, tail[1])
    raises(function() gpu.unsafe_wrap(address, { shape = COUNT + 1 }) end, "the allocation ends")
    tail:free()
    raises(function() gpu.unsafe_wrap(address, { shape = 1 }) end, "has been freed")
  end)
end)
