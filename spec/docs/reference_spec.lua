local gpu = require("perigee")
local support = require("spec.support")

local read = support.read

local function missing_from(set, names)
  local list = {}
  for name in pairs(names) do
    if not set[name] then list[#list + 1] = name end
  end
  table.sort(list)
  return list
end

-- From each name, such as "gpu.zeros", "a:sum" or "k.params", to the page that its row links to.
local function documented()
  local pages = {}
  for name, page in read("docs/reference.md"):gmatch("\n| %[`([%w_.:]+)[^`]*`%]%(([^)#]+)") do
    assert.is_nil(pages[name], name .. " has two rows")
    pages[name] = page
  end
  return pages
end

local function public_names()
  local names, array = { ["gpu._VERSION"] = true }, gpu.zeros(0)
  for name in pairs(gpu) do
    names[(pcall(function() return array[name] end) and "a:" or "gpu.") .. name] = true
  end
  for _, module in ipairs({ "dist", "nn", "optim", "sparse" }) do
    for name in pairs(require("perigee." .. module)) do names[module .. "." .. name] = true end
  end
  for name in pairs(gpu.thread) do names["gpu.thread." .. name] = true end
  for name in pairs(getmetatable(gpu.kernel(function() end)).__index) do names["k:" .. name] = true end
  -- Lua cannot list these two kinds, so they come from the source.
  for name in read("lua/perigee/array/metatable.lua"):match("local getters = (%b{})"):gmatch("\n  (%w+) =") do
    names["a." .. name] = true
  end
  for name in support.shell([[grep -rhoE '"PERIGEE_[A-Z_]+"' src lua]]):gmatch("[%u_]+") do
    names[name] = true
  end

  local module = gpu.module("__global__ void nothing() {}")
  local objects = {
    csr = require("perigee.sparse").from_dense(gpu.empty({ 0, 0 })),
    m = module,
    k = module:kernel("nothing"),
    s = gpu.stream(),
    e = gpu.event(),
    g = gpu.generator(),
    t = gpu.texture(gpu.empty({ 1, 1 })),
    graph = gpu.graph(function() end),
    optimiser = require("perigee.optim").sgd(gpu.empty(0)),
  }
  for prefix, object in pairs(objects) do
    local shared = getmetatable(object).__index
    if prefix == "k" then shared = { attributes = object.attributes, occupancy = object.occupancy } end
    for _, members in ipairs({ object, shared }) do
      for name, value in pairs(members) do
        if not name:find("^_") then names[prefix .. (type(value) == "function" and ":" or ".") .. name] = true end
      end
    end
  end
  -- The row of `rate` stands for all of an optimiser's options.
  names["optimiser.momentum"], names["optimiser.weight_decay"] = nil, nil
  return names
end

describe("the API reference", function()
  it("has a row for every public name", function() assert.same({}, missing_from(documented(), public_names())) end)

  it("has no row for anything else", function() assert.same({}, missing_from(public_names(), documented())) end)

  it("links each name to a page that speaks of it", function()
    local strays = {}
    for name, page in pairs(documented()) do
      if not read("docs/" .. page):find("%f[%w_]" .. name:match("[%w_]+$") .. "%f[^%w_]") then
        strays[#strays + 1] = name .. " in " .. page
      end
    end
    assert.same({}, strays)
  end)

  it("links only to headings that exist", function()
    local broken = {}
    for page, anchor in read("docs/reference.md"):gmatch("%]%(([%w.]+)#([^)]+)%)") do
      local found = false
      for heading in read("docs/" .. page):gmatch("\n#+ ([^\n]+)") do
        found = found or heading:lower():gsub("[^%w -]", ""):gsub(" ", "-") == anchor
      end
      if not found then broken[#broken + 1] = page .. "#" .. anchor end
    end
    assert.same({}, broken)
  end)

  it("has every function that the table of NumPy's names offers", function()
    local offered, known = {}, {}
    for name in pairs(documented()) do known[name:match("[%w_]+$")] = true end
    for cell in read("docs/numpy.md"):match("\n## Names\n(.-)\n## "):gmatch("|([^|\n]*)|\n") do
      for name in cell:gmatch("[.:]([%a_][%w_]*)") do offered[name] = true end
    end
    assert.is_true(offered.argsort)
    assert.same({}, missing_from(known, offered))
  end)
end)
