-- A user's suite of several files, under plain busted, which empties package.loaded after each.

local json = require("dkjson")
local support = require("spec.support")

local FILES = {
  a_spec = [[
local gpu = require("perigee")
it("plain", function() assert.equal(2, gpu.array({ 1, 2 })[2]) end)]],
  b_spec = [[
require("perigee.busted")
local model = require("model")
it("close", function() assert.allclose(model.weights(), { 1, 2, 3 }) end)
it("far", function()
  assert.allclose(model.weights(), { 1, 2, 4 })
end)
it("negated", function()
  assert.is_not.allclose(model.weights(), model.weights())
end)]],
  c_spec = [[
local gpu = require("perigee.busted")
local model = require("model")
insulate("", function()
  it("tidy", function() assert.has_no.leaks(model.weights) end)
  it("leaky", function()
    assert.has_no.leaks(model.remember)
  end)
  it("misused", function()
    assert.allclose(gpu.array({ 1 }), "1")
  end)
end)]],
}

local MODEL = [[
local gpu = require("perigee")
local model = {}
function model.weights() return gpu.array({ 1, 2, 3 }) end
function model.remember() model[#model + 1] = model.weights() end
return model]]

describe("a user's busted suite #cpu", function()
  for _, order in ipairs({ "a_spec b_spec c_spec", "c_spec b_spec a_spec" }) do
    it("passes and fails where it should, in the order " .. order, function()
      support.with_folder(function(folder)
        support.write(folder .. "/model.lua", MODEL)
        for name, text in pairs(FILES) do support.write(folder .. "/" .. name .. ".lua", text) end
        local command = "cd %s && busted --lua=%s -o json %s"
        local files = order:gsub("spec", "spec.lua")
        local output, code = support.shell(command:format(folder, os.getenv("LUAJIT") or "luajit", files))
        assert.equal(1, code, output)
        local report, found = assert(json.decode(output), output), {}
        for _, outcome in ipairs({ "successes", "failures", "errors" }) do
          for _, result in ipairs(report[outcome]) do
            found[result.name:match("%w+$")] = outcome .. (result.message and " " .. result.message or "")
          end
        end
        assert.same({
          plain = "successes",
          close = "successes",
          tidy = "successes",
          far = "failures b_spec.lua:5: Expected the values to be close (rtol 1e-05, atol 1e-08), but 1 of 3 differs. "
            .. "The worst is at [3]:\n  actual:   3\n  expected: 4\nThey are 1 apart, and 4e-05 is allowed.",
          negated = "failures b_spec.lua:8: Expected the values not to be close (rtol 1e-05, atol 1e-08), "
            .. "but 0 of 3 differ.",
          leaky = "failures c_spec.lua:6: Expected no leak, but the function left 12 bytes of arrays alive.",
          misused = 'errors c_spec.lua:9: allclose: expected arrays, numbers or tables of them, got the string "1"',
        }, found)
      end)
    end)
  end
end)

local BLAME = [[
local gpu = require("perigee.busted")
local function misindex() gpu.range(1, 4):take({ 0 }):eval() end
it("careless", function()
  misindex()
end)
it("doubly", function() misindex() error("own") end)
it("innocent", function() assert.same({ 2, 2 }, gpu.ones(2) * 2) end)
it("trapping", function() gpu.kernel("__global__ void stop() { __trap(); }"):launch({ threads = 1 }) end)
describe("", function()
  after_each(misindex)
  it("survivor", function() assert.equal(3, gpu.ones(3):sum()) end)
end)
it("different", function()
  assert.same({ name = "a", w = gpu.array({ 1, 2, 3 }) }, { name = "a", w = gpu.array({ 1, 2.0000002, 3 }) })
end)
it("late", function() finally(misindex) end)]]

-- A driver may refuse to reopen a GPU after a fault.
describe("a kernel's error under busted #cpu", function()
  it("fails the block that queued it, and no other", function()
    support.with_folder(function(folder)
      support.write(folder .. "/x_spec.lua", BLAME)
      local command = "cd %s && busted --lua=%s -o json x_spec.lua 2> /dev/null"
      local output = support.shell(command:format(folder, os.getenv("LUAJIT") or "luajit"))
      local report, found = assert(json.decode(output:match("{.*")), output), {}
      for _, outcome in ipairs({ "successes", "failures", "errors" }) do
        for _, result in ipairs(report[outcome]) do found[result.name:match("[%w_]+$")] = result.message or "passes" end
      end
      assert.same({ "passes", "passes" }, { found.innocent, found.survivor })
      assert.matches("^x_spec.lua:3: the work that this block queued has failed: .*index 0", found.careless)
      assert.matches("own$", found.doubly)
      assert.matches("^x_spec.lua:8: the work", found.trapping)
      assert.matches("index 0", found.after_each)
      assert.matches("index 0", found.late)
      assert.matches("^x_spec.lua:14: Expected the values to be the same, but 1 of 3 differs. The worst is at .w%[2%]",
        found.different)
    end)
  end)
end)
