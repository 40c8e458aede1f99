-- `gpu.null`: what a pointer parameter takes for a null pointer.

local null = newproxy(true)
getmetatable(null).__tostring = function() return "gpu.null" end

return null
