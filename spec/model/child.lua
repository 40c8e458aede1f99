-- Runs one of this folder's scripts in a new process that has two CPU devices.

local assert = require("luassert")
local support = require("spec.support")

-- Asserts that the script succeeds and that its output ends in the line `verdict`.
return function(script, arguments, verdict, env)
  env = env or {}
  env.PERIGEE_CPU_DEVICES = "2"
  env.TSAN_OPTIONS = (os.getenv("TSAN_OPTIONS") or "") .. ":suppressions=spec/model/tsan.supp"
  local output, status = support.shell(support.command("spec/model/" .. script, env) .. " " .. arguments)
  assert(status == 0 and output:match("([^\n]*)\n$") == verdict, ("exit status %d after:\n%s"):format(status, output))
end
