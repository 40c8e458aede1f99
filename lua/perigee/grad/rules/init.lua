-- The table of gradient rules, by the public function's name. Each rule is written with public operations, so a sweep
-- fuses like any other code, and can itself be differentiated.
--
-- A cotangent is that of the plain transpose, as in JAX. So a holomorphic function has one rule for real and complex
-- numbers, and only the functions that cross between the two need to know.

---@class perigee.GradRule
--- Given which operands are wanted, the result's cotangent, the result and the arguments, it lists the operands'
--- cotangents, which may still be broadcast and promoted. For several results, the second and the third are lists.
---@field backward (fun(wanted: table<integer, true>, g: any, y: any, ...: any): table)?
---@field operands (fun(...: any): any[])? Lists the operands, if they are not the arguments themselves.
---@field reads_operands boolean? Otherwise it gets only the specs of those that are floats.
---@field reads_result boolean? Likewise.
---@field is_constant boolean? Its results are piecewise constant.
---@field is_elementwise boolean?
---@field is_reduction boolean? With one argument, it gives a Lua number.
---@field writes boolean? To its first argument, whose new values are then the result.
---@field refusal string? Why it has no gradient.

---@type table<string, perigee.GradRule>
local rules = {}

for _, family in ipairs({
  require("perigee.grad.rules.elementwise"), require("perigee.grad.rules.fourier"),
  require("perigee.grad.rules.linalg"), require("perigee.grad.rules.movement"),
  require("perigee.grad.rules.reductions"),
}) do
  for name, rule in pairs(family) do rules[name] = rule end
end

---@param names string
---@param rule perigee.GradRule
local function define(names, rule)
  for name in names:gmatch("%S+") do rules[name] = rule end
end

define("all allclose any argmax argmin argsort count_nonzero empty_like equal findfirst isclose nonzero numel "
  .. "ones_like searchsorted size zeros_like", { is_constant = true })
define("free keep", { is_constant = true })
define("add_ divide_ fill_ multiply_ rand_ randint_ randn_ subtract_", { writes = true })

rules.full_like = { is_constant = true, operands = function(like) return { like } end }

define("adapt copy_to export host imshow item plot save texture to_dlpack tostring totable unsafe_ptr", {
  refusal = "the value depends on the differentiated argument, and the gradient cannot follow it there; "
    .. "pass it through gpu.stop_gradient first, or return it as a further result",
})
define("accumulate reduce", {
  refusal = "an operator of your own has no gradient; give the call one with gpu.custom_vjp",
})
define("field view", { refusal = "the gradient cannot follow a value's bytes; use astype, or gpu.stop_gradient" })

return rules
