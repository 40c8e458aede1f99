-- GPT-2's tokeniser: byte-level byte-pair encoding. Tokens count from 1, so each is one more than in Python.

local ffi = require("ffi")

-- Words are cut by Unicode's classes of letters and digits, which Lua's patterns lack. PCRE2 comes with grep and git.
ffi.cdef([[
  void *pcre2_compile_8(const char *pattern, size_t bytes, uint32_t options, int *error, size_t *at, void *context);
  void *pcre2_match_data_create_8(uint32_t pairs, void *context);
  int pcre2_match_8(void *code, const char *text, size_t bytes, size_t from, uint32_t options, void *match, void *);
  size_t *pcre2_get_ovector_pointer_8(void *match);
  size_t pcre2_get_startchar_8(void *match);
]])
local has_pcre, pcre = pcall(ffi.load, "libpcre2-8.so.0")
assert(has_pcre, "the tokeniser needs PCRE2; install libpcre2-8-0")

local UTF, NO_UTF_CHECK, END_OF_TEXT = 0x80000, 0x40000000, "<|endoftext|>"
local WORD = ([['(?:s|t|re|ve|m|ll|d)| ?\p{L}+| ?\p{N}+| ?[^_\p{L}\p{N}]+|[_]+(?![^_])|[_]+]])
  :gsub("_", [[\t-\r\x85\p{Z}]]) -- Unicode's white space.
local word_pattern = pcre.pcre2_compile_8(WORD, #WORD, UTF, ffi.new("int[1]"), ffi.new("size_t[1]"), nil)
local match = pcre.pcre2_match_data_create_8(1, nil)

--- Goes through the words of a text. Together they are all of it.
---@param text string
---@return fun(): string?
local function words(text)
  local done = 0
  return function()
    if done == #text then return nil end
    if pcre.pcre2_match_8(word_pattern, text, #text, done, done > 0 and NO_UTF_CHECK or 0, match, nil) < 0 then
      local at = tonumber(pcre.pcre2_get_startchar_8(match))
      error(("the text is not UTF-8 after %q; convert it with iconv"):format(text:sub(math.max(1, at - 20), at)), 0)
    end
    local first = done + 1
    done = tonumber(pcre.pcre2_get_ovector_pointer_8(match)[1]) --[[@as integer]]
    return text:sub(first, done)
  end
end

---@class gpt2.Tokeniser
---@field pieces string[] The bytes of each token. One may end inside a character.
---@field end_of_text integer The last token, which stands between documents.
---@field of_byte table<integer, integer>
---@field merges table<integer, integer> The token that two make, by their `pair`. A lower one is merged first.
local Tokeniser = {}
Tokeniser.__index = Tokeniser

---@param left integer
---@param right integer
local function pair(left, right) return left * 2 ^ 24 + right end

--- Starts from a word's bytes, and merges the best pair of neighbours until there is none.
---@param word string
---@return integer[]
function Tokeniser:split(word)
  local tokens = {}
  for i = 1, #word do tokens[i] = self.of_byte[word:byte(i)] end
  while true do
    local best, at = math.huge, nil
    for i = 1, #tokens - 1 do
      local merged = self.merges[pair(tokens[i], tokens[i + 1])]
      if merged and merged < best then best, at = merged, i end
    end
    if not at then return tokens end
    tokens[at] = best
    table.remove(tokens, at + 1)
  end
end

---@param text string In UTF-8.
---@return integer[]
function Tokeniser:encode(text)
  local tokens, known, from = {}, {}, 1
  repeat
    local first, last = text:find(END_OF_TEXT, from, true)
    for word in words(text:sub(from, first and first - 1)) do
      known[word] = known[word] or self:split(word)
      for _, token in ipairs(known[word]) do tokens[#tokens + 1] = token end
    end
    if last then tokens[#tokens + 1], from = self.end_of_text, last + 1 end
  until not last
  return tokens
end

--- Reads a folder's merges.txt. The vocabulary is the 256 bytes, a token for each line, and the end of text.
---@param folder string
---@return gpt2.Tokeniser
local function load(folder)
  local path, pieces, of_byte, merges, spelt = folder .. "/merges.txt", {}, {}, {}, {}
  local file, problem = io.open(path)
  if not file then error(problem .. "; examples/gpt2/README.md says how to download it", 0) end
  -- The file spells a visible byte as that character of Latin-1, and the others, which come last, as U+0100 onward.
  local hidden = {}
  local function add_byte(byte, code)
    local letter = code < 128 and string.char(code) or string.char(192 + math.floor(code / 64), 128 + code % 64)
    pieces[#pieces + 1] = string.char(byte)
    of_byte[byte], spelt[letter] = #pieces, #pieces
  end
  for byte = 0, 255 do
    local is_visible = byte > 32 and byte < 127 or byte > 160 and byte ~= 173
    if is_visible then add_byte(byte, byte) else table.insert(hidden, byte) end
  end
  for i, byte in ipairs(hidden) do add_byte(byte, 255 + i) end

  if not (file:read("*l") or ""):find("^#version") then error(path .. ": expected '#version' on the first line", 0) end
  for line in file:lines() do
    local left, right = line:match("^([^ ]+) ([^ \r]+)\r?$")
    if not (spelt[left] and spelt[right]) then
      error(("%s: line %d is not two earlier tokens; download it again"):format(path, #pieces - 254), 0)
    end
    pieces[#pieces + 1] = pieces[spelt[left]] .. pieces[spelt[right]]
    spelt[left .. right], merges[pair(spelt[left], spelt[right])] = #pieces, #pieces
  end
  file:close()
  pieces[#pieces + 1] = END_OF_TEXT
  return setmetatable({ pieces = pieces, end_of_text = #pieces, of_byte = of_byte, merges = merges }, Tokeniser)
end

return { load = load }
