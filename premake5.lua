-- The build of libperigee. It keeps to what premake5 and premake4 share; the root Makefile runs either.

local build = os.getenv("PERIGEE_BUILD_DIR") or "build"
local cuda_include = os.getenv("PERIGEE_CUDA_INCLUDE") or ""

local CONFIGS = {
  { name = "release", compile = { "-O2" }, link = {} },
  { name = "debug", compile = { "-O0" }, link = {} },
  {
    name = "sanitize",
    compile = { "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-fno-omit-frame-pointer" },
    link = { "-fsanitize=address,undefined" },
  },
  -- GCC warns that TSan cannot follow a fence. The only one orders the host's writes before a GPU's.
  { name = "tsan", compile = { "-O1", "-fsanitize=thread", "-Wno-tsan" }, link = { "-fsanitize=thread" } },
}

local function when(name)
  if filter then filter("configurations:" .. name) else configuration(name) end
end

local function keep_symbols()
  if filter then symbols("On") else flags({ "Symbols" }) end
end

-- premake4 names an object after its file alone, so memory/device.c and backend/cuda/device.c would overwrite each
-- other. Each source is therefore compiled through a one-line file whose name holds the whole path.
local function unit_for(source)
  local relative = source:gsub("^src/", "")
  local unit = build .. "/units/" .. relative:gsub("/", "-")
  if not os.isfile(unit) then
    os.mkdir(build .. "/units")
    local file = assert(io.open(unit, "w"))
    file:write('#include "', relative, '"\n')
    file:close()
  end
  return unit
end

local function product(product_kind, name, sources, libraries)
  project(name)
  kind(product_kind)
  language("C")
  location(build)
  targetname(name)
  files(sources)
  includedirs({ "src" })
  defines({ "_GNU_SOURCE" })
  buildoptions({ "-std=c11", "-fPIC", "-fvisibility=hidden", "-pthread", "-Wall", "-Wextra", "-Wshadow" })
  -- nodelete: finalizers may run after Lua has closed the library.
  linkoptions({ "-pthread", "-Wl,-z,nodelete", "-Wl,-Bsymbolic", "-Wl,--no-as-needed" })
  linkoptions(libraries)
  keep_symbols()
  if cuda_include ~= "" then
    defines({ "PERI_HAVE_CUDA" })
    buildoptions({ "-isystem " .. cuda_include })
  end
  for _, config in ipairs(CONFIGS) do
    when(config.name)
    targetdir(build .. "/" .. config.name)
    buildoptions(config.compile)
    linkoptions(config.link)
  end
end

local names = {}
for i, config in ipairs(CONFIGS) do names[i] = config.name end

solution("perigee")
configurations(names)
location(build)

local units = { build .. "/embedded.c" }
for _, source in ipairs(os.matchfiles("src/**.c")) do
  local needs_toolkit = source:find("^src/backend/cuda/") and not source:find("/table%.c$")
  if cuda_include ~= "" or not needs_toolkit then units[#units + 1] = unit_for(source) end
end
-- The soname's number does not follow the version: it changes only if perigee.h breaks a program that is already built.
product("SharedLib", "perigee", units, { "-Wl,-soname,libperigee.so.0", "-ldw", "-lelf", "-ldl", "-lm" })

-- What the benchmarks compare against. It is built with the library so that a built tree can run them anywhere.
if cuda_include ~= "" then
  local sources = { "bench/floors.c", unit_for("src/backend/cuda/toolkit.c"), unit_for("src/base/error.c"),
    unit_for("src/base/optional.c") }
  product("SharedLib", "floors", sources, { "-ldl" })
  product("ConsoleApp", "bare_context", { "bench/bare_context.c" }, { "-ldl" })
end
