local gpu = require("perigee")
local support = require("spec.support")

local function help(subject)
  local stdout, parts = io.stdout, {}
  rawset(io, "stdout", { write = function(_, text) parts[#parts + 1] = text end })
  local ok, problem = pcall(gpu.help, subject)
  rawset(io, "stdout", stdout)
  assert(ok, problem)
  return table.concat(parts)
end

describe("gpu.help", function()
  it("shows the signatures, the description, the group's note and the page", function()
    local shown = help("gpu.sum")
    assert.matches("^a:sum%(%[how%]%)\ngpu%.sum%(a %[, how%]%)\n  The sum.*keepdims.*docs/reductions%.md", shown)
    for _, subject in ipairs({ "a:sum", "a:sum()", gpu.sum }) do
      assert.equal(shown, help(subject))
    end
    for _, subject in ipairs({ "sum", "x:sum" }) do assert.equal(shown, help(subject):sub(1, #shown)) end
  end)

  it("tells apart the things that share a name, and shows all for the bare name", function()
    assert.matches("^s:sync%(%).*\ne:sync%(%).*\ngpu%.sync%(%)", help("sync"))
    assert.equal(help("gpu.sync"), help(gpu.sync))
    assert.equal(help("s:sync"), help(gpu.stream().sync))
    assert.equal(help("e:sync"), help(gpu.event().sync))
    assert.equal(help("g:seed"), help(gpu.generator().seed))
    assert.not_matches("e:sync", help("s:sync"))
  end)

  it("knows every row of the reference, and lists each by group", function()
    local contents, count = help(), 0
    assert.matches("\nSorting\n  a:sort a:argsort ", contents)
    for line in io.lines("docs/reference.md") do
      local signature = line:match("^| %[`(.-)`%]")
      if signature then
        local name = signature:match("^[%w_.:]+")
        assert.matches(signature, help(name), 1, true)
        assert.matches(" " .. name:gsub("%p", "%%%0") .. "%s", contents)
        count = count + 1
      end
    end
    assert.is_true(count > 200)
  end)

  it("knows every function of the module by its value", function()
    for name, value in pairs(gpu) do
      if type(value) == "function" then assert.matches(name .. "(", help(value), 1, true) end
    end
  end)

  it("knows the other public modules, and their functions", function()
    local dist = require("perigee.dist")
    assert.matches("^dist\n  dist%.rank .*dist%.send", help("dist"))
    assert.equal(help("dist"), help(dist))
    assert.matches("^dist%.all_reduce%(.*docs/distributed%.md", help(dist.all_reduce))
    assert.equal(help(dist.all_reduce), help("all_reduce"))
    local nn, optim = require("perigee.nn"), require("perigee.optim")
    assert.matches("^nn\n  nn%.relu .*nn%.conv2d", help(nn))
    assert.matches("^nn%.conv2d%(.*docs/networks%.md", help(nn.conv2d))
    assert.equal(help("optim.adamw"), help(optim.adamw))
    assert.equal(help("optimiser:set_state"), help(optim.sgd(gpu.empty(0)).set_state))
  end)

  it("suggests names for an unknown one, by spelling and by meaning", function()
    support.raises(function() gpu.help("cumsun") end, "help: there is no name 'cumsun'", "did you mean 'cumsum'?")
    support.raises(function() gpu.help("logarithm") end, "a:log, ", "a:log10")
    support.raises(function() gpu.help("%[zzzzzz") end, "gpu.help() lists them all")
  end)

  it("refuses what is not Perigee's", function()
    support.raises(function() gpu.help(print) end, "help: expected a name", "got a function")
    support.raises(function() gpu.help(gpu.empty(0)) end, "got an array")
  end)
end)
