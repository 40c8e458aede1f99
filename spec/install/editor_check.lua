local sandbox = require("spec.install.sandbox")
local support = require("spec.support")

local OPENING = 'local gpu = require("perigee"); local a = gpu.zeros({ 2, 3 })\n'

-- One to a line, each with the kind of complaint that it must draw.
local MISTAKES = {
  { "gpu.zeroes(3)", "undefined-field" },
  { "a:reshap({ 6 })", "undefined-field" },
  { "print(((2 * a - 1) ^ 2):exp():summ())", "undefined-field" },
  { "gpu.stream():synch()", "undefined-field" },
  { "print(a._storage)", "undefined-field" },
  { 'gpu.zeros("three")', "param-type-mismatch" },
  { 'a:sort():unsqueeze("one")', "param-type-mismatch" },
  { 'gpu.rand(3, { memory = "pinned" })', "assign-type-mismatch" },
  { "a:exp(a)", "redundant-parameter" },
  { "a:add()", "missing-parameter" },
  { 'require("perigee.nn").conv3d(a, a)', "undefined-field" },
  { 'require("perigee.nn").conv2d(a)', "missing-parameter" },
  { 'require("perigee.optim").sgd(a, { rate = "fast" })', "assign-type-mismatch" },
}

local RIGHT = [[
local b = ((2 * a - 1) ^ 2):exp() / -a % 3
b[{ 1, {} }], b[b:gt(0)] = a[1], 0
print(#b, b.shape[1], b:sum() + 1, b:sum({ dims = 1 }):sqrt(), "b is " .. b, gpu.where(b:lt(1), 0, b):t())
local replay = gpu.graph(function() b:add_(1) end)
replay()
b:copy_from({ { 1, 2, 3 }, { 4, 5, 6 } }):take({ -2, 1 })
print(gpu.eye(3, { memory = "host" }):host()[0], gpu.range(1, 5, { dtype = "int32" }):eval():topk(2))
local nn = require("perigee.nn")
print(nn.max_pool2d(nn.conv2d(a, a, nil, { stride = { 2, 1 } }), 2):sum(), nn.attention(a, a, a, { causal = true }))
require("perigee.optim").adamw({ a }, { rate = 0.1 }):step({ b })
]]

-- What the reference's rows call each kind of object.
local OBJECTS = [[
local m, s, e, g, graph = gpu.module(""), gpu.stream(), gpu.event(), gpu.generator(), gpu.graph(print)
local k, dist = m:kernel("k"), require("perigee.dist")
local in_lua, t = gpu.kernel(function() end), gpu.texture(a, { filter = "linear" })
local nn, optim = require("perigee.nn"), require("perigee.optim")
local optimiser, sparse = optim.adamw({ a }), require("perigee.sparse")
local csr = sparse.from_dense(a)
]]

local function every_name()
  local lines = {}
  for line in io.lines("docs/reference.md") do
    local name = line:match("^| %[`(%l[%w_.:]+)")
    lines[#lines + 1] = name and ("print(%s)"):format((name:gsub("^k:source", "in_lua:source"):gsub(":", ".")))
    lines[#lines + 1] = name and name:find("^a:") and ("print(gpu.%s)"):format(name:sub(3)) or nil
  end
  assert.is_true(#lines > 200)
  return table.concat(lines, "\n")
end

describe("lua-language-server, with the installed types", function()
  local box = sandbox.new()
  local found = {}

  local function complaints(pattern, others)
    local list = {}
    for _, complaint in ipairs(found) do
      if (complaint:find(pattern) == nil) == (others == true) then list[#list + 1] = complaint end
    end
    return list
  end

  lazy_setup(function()
    box.run('$CHECKOUT/tools/install all $CHECKOUT/build/release ~/usr ~/usr/lib ""')
    box.run("mkdir project && cp -r usr/share/perigee/examples project")
    local settings = '{ "runtime.version": "LuaJIT", "workspace.library": ["%s/usr/share/lua/5.1/perigee/types"] }'
    support.write(box.path .. "/project/.luarc.json", settings:format(box.path))
    support.write(box.path .. "/project/names.lua", OPENING .. OBJECTS .. every_name())
    support.write(box.path .. "/project/right.lua", OPENING .. RIGHT)
    local lines = {}
    for i, mistake in ipairs(MISTAKES) do lines[i] = mistake[1] end
    support.write(box.path .. "/project/wrong.lua", OPENING .. table.concat(lines, "\n"))

    local output = support.shell("tools/check-types " .. box.path .. "/project") .. "\n"
    for complaint in output:gmatch("[%w_/]+%.lua:%d+:%d+ %[.-%([%l-]+%)\n") do found[#found + 1] = complaint end
    assert.is_true(#found > 0, output)
  end)

  it("knows every name in the reference, and finds no fault with right programs", function()
    assert.same({}, complaints("^wrong.lua", true))
  end)

  for i, mistake in ipairs(MISTAKES) do
    it("flags " .. mistake[1], function()
      assert.matches(mistake[2], table.concat(complaints("^wrong.lua:" .. i + 1 .. ":")), 1, true)
    end)
  end

  it("has a type for every parameter", function()
    local untyped, text = {}, box.run("cat usr/share/lua/5.1/perigee/types/*")
    for comments, name, parameters in text:gmatch("(.-)\nfunction (%S-)(%b())") do
      for parameter in parameters:gmatch("[%w_.]+") do
        if not comments:find("@param " .. parameter, 1, true) then untyped[#untyped + 1] = name .. ": " .. parameter end
      end
    end
    assert.same({}, untyped)
  end)
end)
