-- DLPack's structs, nested as the standard has them, and tensors whose deleter counts its calls.

local ffi = require("ffi")

local tensors = {}

tensors.DECLARATION = [[
struct DLManagedTensorVersioned {
  struct { uint32_t major, minor; } version;
  void *manager_ctx;
  void (*deleter)(struct DLManagedTensorVersioned *);
  uint64_t flags;
  struct {
    void *data;
    struct { int32_t device_type, device_id; } device;
    int32_t ndim;
    struct { uint8_t code, bits; uint16_t lanes; } dtype;
    int64_t *shape, *strides;
    uint64_t byte_offset;
  } dl_tensor;
};]]
if not pcall(ffi.new, "struct DLManagedTensorVersioned") then ffi.cdef(tensors.DECLARATION) end

-- By address. Never emptied, so that a second call of a deleter is counted too.
local made = {}

local function key(pointer) return tonumber(ffi.cast("uintptr_t", pointer)) end

local deleter = ffi.cast("void (*)(struct DLManagedTensorVersioned *)", function(pointer)
  local self = made[key(pointer)]
  self.deleted = self.deleted + 1
  if self.on_delete then self.on_delete() end
end)

-- A float32 tensor on the CPU over the values 0 to 15. `pointer` is the tensor and `view` its dl_tensor.
function tensors.new(shape, strides)
  local self = { deleted = 0, values = ffi.new("float[16]"), struct = ffi.new("struct DLManagedTensorVersioned[1]") }
  for i = 0, 15 do self.values[i] = i end
  self.shape, self.strides = ffi.new("int64_t[9]", shape), strides and ffi.new("int64_t[9]", strides)
  self.pointer, self.view = self.struct + 0, self.struct[0].dl_tensor
  self.pointer.version, self.pointer.deleter = { 1, 3 }, deleter
  self.view.data, self.view.device, self.view.dtype = self.values, { 1, 0 }, { 2, 32, 1 }
  self.view.ndim, self.view.shape, self.view.strides = #shape, #shape > 0 and self.shape or nil, self.strides
  made[key(self.pointer)] = self
  return self
end

-- The shape or the strides of a tensor, as a list.
function tensors.list(tensor, member)
  local list = {}
  for d = 1, tensor.dl_tensor.ndim do list[d] = tonumber(tensor.dl_tensor[member][d - 1]) end
  return list
end

return tensors
