-- Saves an array of padded structs and loads it, against NumPy with the same array on the host. Both save a new file,
-- sync it to disk and remove it, and both load from the page cache.

local ffi = require("ffi")
local gpu = require("perigee")
local goals = require("bench.goals")
local harness = require("bench.harness")
local inputs = require("bench.inputs")
local verify = require("bench.verify")

-- peers/files.py has the same struct, of 32 bytes. The array has 1 GiB on a GPU.
local Particle = ffi.typeof("struct { float position[3]; bool alive; double mass; int32_t id; }")
local INPUT = { name = "large", shape = harness.on_gpu and { 8192, 4096 } or { 512, 512 } }

---@param format string
---@param saving boolean
---@return bench.Trial
local function trial(format, saving)
  local count = inputs.count(INPUT)
  local particles = gpu.zeros({ count }, { dtype = Particle })
  particles:field("id"):copy_from(gpu.range(1, count, { dtype = "int32" }))
  particles:field("mass"):rand_()
  local path = os.tmpname()
  os.remove(path)
  path = ("%s/%s.%s"):format(os.getenv("TMPDIR") or "/tmp", path:match("[^/]*$"), format)
  local function save() gpu.save(path, format == "npy" and particles or { particles = particles }) end
  local function load()
    local loaded = gpu.load(path, { dtype = Particle })
    gpu.sync()
    return format == "npy" and loaded or loaded.particles
  end
  local function check()
    if saving then save() end
    local loaded = load()
    os.remove(path)
    for _, name in ipairs({ "id", "mass" }) do
      verify.equal(loaded:field(name):ne(particles:field(name)):sum(), 0)
    end
  end
  if not saving then save() end
  local function run()
    if saving then
      save()
      os.remove(path)
    else
      load():free()
    end
  end
  return { ours = { calls = 1, run = run }, rounds = 3, warm_up_once = true, check = check }
end

---@type bench.Row[]
local rows = {}
for _, format in ipairs({ "npy", "npz" }) do
  for _, action in ipairs({ "save", "load" }) do
    local operation = ("%s-structs-%s"):format(action, format)
    rows[#rows + 1] = {
      name = operation .. "/" .. INPUT.name,
      bytes = ffi.sizeof(Particle) * inputs.count(INPUT),
      goals = { goals.files },
      peer = inputs.for_peers(INPUT, operation),
      unwarmed = true,
      prepare = function() return trial(format, action == "save") end,
    }
  end
end
return rows
