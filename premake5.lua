-- The build of libperigee. It keeps to what premake5 and premake4 share; the root Makefile runs either.

local build = os.getenv("PERIGEE_BUILD_DIR") or "build"
local cuda_include = os.getenv("PERIGEE_CUDA_INCLUDE") or ""

local function when(name)
  if filter then filter("configurations:" .. name) else configuration(name) end
end

local function keep_symbols()
  if filter then symbols("On") else flags({ "Symbols" }) end
end

local configs = {
  { name = "release", compile = { "-O2" }, link = {} },
  { name = "debug", compile = { "-O0" }, link = {} },
  {
    name = "sanitize",
    compile = { "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-fno-omit-frame-pointer" },
    link = { "-fsanitize=address,undefined" },
  },
  { name = "tsan", compile = { "-O1", "-fsanitize=thread" }, link = { "-fsanitize=thread" } },
}

local names = {}
for i, config in ipairs(configs) do names[i] = config.name end

solution("perigee")
configurations(names)
location(build)

project("perigee")
kind("SharedLib")
language("C")
location(build)
targetname("perigee")
files({ "src/**.c", build .. "/embedded.c" })
includedirs({ "src" })
defines({ "_GNU_SOURCE" })
buildoptions({ "-std=c11", "-fPIC", "-fvisibility=hidden", "-pthread", "-Wall", "-Wextra", "-Wshadow" })
-- nodelete: finalizers may run after Lua has closed the library.
linkoptions({ "-pthread", "-Wl,-z,nodelete", "-Wl,-Bsymbolic", "-Wl,--no-as-needed", "-ldw", "-lelf", "-ldl", "-lm" })
keep_symbols()
if cuda_include ~= "" then
  defines({ "PERI_HAVE_CUDA" })
  buildoptions({ "-isystem " .. cuda_include })
end

for _, config in ipairs(configs) do
  when(config.name)
  targetdir(build .. "/" .. config.name)
  buildoptions(config.compile)
  linkoptions(config.link)
end
