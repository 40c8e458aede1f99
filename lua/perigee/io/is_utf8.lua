-- Checks that text is UTF-8, as names in files must be.

--- The well-formed sequences of more than one byte, from table 3-7 of the Unicode standard.
local SEQUENCES = {
  "[\xc2-\xdf][\x80-\xbf]",
  "\xe0[\xa0-\xbf][\x80-\xbf]",
  "[\xe1-\xec\xee\xef][\x80-\xbf][\x80-\xbf]",
  "\xed[\x80-\x9f][\x80-\xbf]",
  "\xf0[\x90-\xbf][\x80-\xbf][\x80-\xbf]",
  "[\xf1-\xf3][\x80-\xbf][\x80-\xbf][\x80-\xbf]",
  "\xf4[\x80-\x8f][\x80-\xbf][\x80-\xbf]",
}

--- Whether the text is UTF-8 and has no zero byte.
---@param text string
---@return boolean
return function(text)
  if not text:find("[%z\x80-\xff]") then return true end
  for _, sequence in ipairs(SEQUENCES) do text = text:gsub(sequence, ".") end
  return not text:find("[%z\x80-\xff]")
end
