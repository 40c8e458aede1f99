-- The reused C values that carry arguments in and results out, so that a call allocates nothing for them.

local ffi = require("ffi")

local cells = {}

---@type any
local all = ffi.new([[struct {
  peri_array_spec spec;
  perix_cut cuts[PERI_MAX_RANK];
  perix_scalar scalars[PERIX_MOST_OPERANDS];
  const peri_array *operands[PERIX_MOST_OPERANDS];
  int64_t word[2];
  int32_t ints[2];
  bool flag[1];
}]])

cells.spec = all.spec
cells.shape = all.spec.shape
cells.cuts = all.cuts
cells.scalars = all.scalars
cells.operands = all.operands
cells.word = all.word
cells.int = all.ints
cells.flag = all.flag

--- Runs `fn` between two tries of a call. It collects, and a user's finalizer may use the cells meanwhile.
---@param fn function
function cells.preserving(fn)
  local saved = ffi.string(all, ffi.sizeof(all))
  fn()
  ffi.copy(all, saved, #saved)
end

return cells
