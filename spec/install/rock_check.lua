local gpu = require("perigee")
local sandbox = require("spec.install.sandbox")

local ROCKSPEC = ("perigee-%s-1.rockspec"):format(gpu._VERSION)
-- The server is an empty folder, so nothing can come from the network.
local LUAROCKS = "luarocks --lua-version 5.1 --only-server ~/empty "

describe("a rock", function()
  local box = sandbox.new()

  local function works_in(tree)
    local folder = box.run(LUAROCKS .. "--tree " .. tree .. " show --rock-dir perigee"):match("([^\n]+)\n$")
    box.runs_nbody(tree, folder .. "/examples/nbody.lua")
    local script = [[luajit -e 'print(require("perigee").array({ 1, 2 }):reshape({ 2, 1 }):size(1))']]
    assert.equal("2\n", box.run(('eval "$(%s --tree %s path)" && %s'):format(LUAROCKS, tree, script)))
    box.run("test -s " .. tree .. "/share/lua/5.1/perigee/types/perigee.lua")
  end

  lazy_setup(function()
    box.run("mkdir empty")
    box.copy_checkout()
    box.run("cd source && git init -q && git add -A && git -c user.name=spec -c user.email= commit -q -m copy")
    box.run("git clone -q --bare source perigee.git")
    box.run("cd source && " .. LUAROCKS .. "--tree ~/made make")
    box.run("cp source/" .. ROCKSPEC .. " . && rm -rf source")
  end)

  it("has a rockspec that LuaRocks finds no fault with", function() box.run(LUAROCKS .. "lint " .. ROCKSPEC) end)

  it("works after luarocks make, with the checkout gone", function() works_in("~/made") end)

  it("can be packed, removed without a trace, and installed elsewhere", function()
    box.run(LUAROCKS .. "--tree ~/made pack perigee")
    box.run(LUAROCKS .. "--tree ~/made remove perigee")
    assert.equal("", box.run("find made ! -type d ! -name manifest"))
    box.run(LUAROCKS .. "--tree ~/unpacked install perigee-*.rock && rm perigee-*.rock")
    works_in("~/unpacked")
  end)

  it("builds from a git URL, and without the toolkit says that it is CPU-only", function()
    box.run([[sed -i "s|url = \".\"|url = \"git+file://$HOME/perigee.git\"|" ]] .. ROCKSPEC)
    local install = "CUDA_HOME=/nonexistent " .. LUAROCKS .. "--tree ~/cloned install " .. ROCKSPEC
    assert.matches("This build is CPU-only", box.run(install), 1, true)
    box.run("rm -rf perigee.git")
    works_in("~/cloned")
    assert.matches("unavailable[^\n]*CPU%-only", box.run("cloned/bin/perigee info"))
  end)
end)
