local cases = require("spec.grad.cases")
local check = require("spec.grad.check")
local dispatch = require("perigee.dispatch")
local gpu = require("perigee")
local rules = require("perigee.grad.rules")
local support = require("spec.support")

describe("the gradient", function()
  local names = {}
  for name in pairs(cases) do names[#names + 1] = name end
  table.sort(names)
  for _, name in ipairs(names) do
    for i, case in ipairs(cases[name]) do
      it(("of %s agrees with finite differences, in case %d%s"):format(name, i, case.wide and " #gpu" or ""),
        function() check.gradient(unpack(case)) end)
    end
  end

  it("of a gradient agrees with them too", function()
    local function second(name, i)
      local case = cases[name][i]
      local y = case[1](check.array(case[2]), case[3] and check.array(case[3], 2))
      local pullback = check.pullback(case[1], y.shape)
      check.gradient(function(...) return pullback({ ... })[1] end, unpack(case, 2))
    end
    second("divide", 1)
    second("a Lua function", 1)
    second("multiply_", 1)
    second("softmax", 1)
  end)

  it("of a product is right where elements are zero", function()
    local x = gpu.array({ { 2, 0, 3 }, { 0, 5, 0 } }, { dtype = "float64" })
    assert.same({ { 0, 6, 0 }, { 0, 0, 0 } }, gpu.grad(function(a) return a:prod(2):sum() end)(x):totable())
    assert.same({ { 1, 8, 0 }, { 6, 0, 0 } }, gpu.grad(function(a) return a:cumprod(2):sum() end)(x):totable())
  end)

  it("is shared among equal extremes", function()
    local x = gpu.array({ 1, 3, 3 }, { dtype = "float64" })
    assert.same({ 0, 0.5, 0.5 }, gpu.grad(gpu.max)(x):totable())
  end)
end)

describe("each public function", function()
  -- These take no array, or only one whose elements they do not read.
  local TAKE_NO_VALUES = "buffer cdef clock default_generator devices elementwise empty event eye fftfreq from_dlpack "
    .. "full generator help import kernel linspace load module ones pointer_info rand randint randn range reclaim "
    .. "reset_device rfftfreq seed set_device set_dtype stats stream sync tostruct unsafe_wrap with_data wrap zeros"

  it("has a rule that is checked above, or a reason to have none", function()
    local excused, lacking = {}, {}
    for name in TAKE_NO_VALUES:gmatch("%S+") do excused[name] = true end
    for name, fn in pairs(gpu) do
      local rule = rules[name] or {}
      local is_settled = cases[name] or not rule.backward
        and (rule.is_constant or rule.refusal or rule.writes or excused[name] or dispatch.transparent[fn])
      lacking[#lacking + 1] = type(fn) == "function" and not is_settled and name or nil
    end
    for name, rule in pairs(rules) do lacking[#lacking + 1] = rule.backward and not cases[name] and name or nil end
    assert.same({}, lacking)
  end)

  it("that has a reason says so, at the caller's line", function()
    local x = gpu.ones(2)
    for name, rule in pairs(rules) do
      if rule.refusal then
        support.raises(function() gpu.grad(function(a) local _ = gpu[name](a) end)(x) end, name .. ": " .. rule.refusal)
      end
    end
  end)
end)
