local support = require("spec.support")

local function run(path)
  local output, status = support.shell(support.command(path))
  assert.equal(0, status, output)
  return output
end

describe("the examples", function()
  it("fall.lua prints the row sums and the velocity that its kernel wrote", function()
    local output = run("examples/fall.lua")
    -- The mean of exp(u^2) over [-0.5, 0.5] is 1.09, so a row of 512 adds up to about 558.
    assert.matches("5[56]%d%.%d", output)
    assert.near(-0.098, tonumber(output:match("([^\n]*)\n$")), 1e-7)
  end)

  it("event_loop.lua finishes each job from its loop", function()
    local output = run("examples/event_loop.lua")
    assert.equal(3, select(2, output:gsub("terms give pi = 3%.14159", "")), output)
    assert.matches("%d+ frames passed in [%d.]+ s\n$", output)
  end)

  it("heat.lua follows the known solution, with operators and as a graph", function()
    local output = run("examples/heat.lua")
    assert.is_true(tonumber(output:match("shrinks to (%S+)")) > 0.01)
    for _, way in ipairs({ "operators", "graph" }) do
      assert.is_true(tonumber(output:match(way .. " [^\n]* error (%S+)")) < 1e-5, output)
    end
  end)

  it("nbody.lua names its device, does work and keeps the energy", function()
    local output = run("examples/nbody.lua")
    assert.equal(support.device, output:match("^device +(%S+)"))
    assert.is_true(tonumber(output:match("(%S+) billion interactions per second")) > 0)
    -- A Plummer sphere's energy is -3 pi / 64.
    assert.near(-3 * math.pi / 64, tonumber(output:match("energy +(%S+), then")), 0.015)
    assert.is_true(tonumber(output:match("energy drift +(%S+)")) < 1e-4, output)
  end)

  it("kmeans.lua finds the centres that it planted", function()
    local output = run("examples/kmeans.lua")
    assert.near(1, tonumber(output:match("variance +(%S+)")), 0.02)
    assert.is_true(tonumber(output:match("miss +(%S+)")) < 0.2, output)
  end)

  it("digits.lua learns to read digits that it has not seen, and shows its progress", function()
    local output = run("examples/digits.lua")
    assert.matches("1438 to train on, 359 held out\nstep +50 of", output)
    assert.is_true(tonumber(output:match("accuracy +([%d.]+)")) > 95, output)
  end)

  it("digits.lua says how to get its data", function()
    local output, status = support.shell(support.command("examples/digits.lua") .. " no-such-file")
    assert.equal(1, status)
    assert.matches("Install scikit%-learn", output)
  end)

  it("fit.lua recovers the pendulums' gravity and drag from noisy angles", function()
    local gravity, drag, miss = run("examples/fit.lua"):match("gravity (%S+) +drag (%S+) +miss (%S+)\ntruth")
    assert.near(9.81, tonumber(gravity), 0.03)
    assert.near(0.4, tonumber(drag), 0.01)
    assert.near(0.02, tonumber(miss), 0.003)
  end)

  it("poisson.lua converges to the known solution", function()
    support.with_folder(function(folder)
      local output = support.shell(support.command("examples/poisson.lua") .. " 63 " .. folder .. "/u.svg")
      assert.is_true(tonumber(output:match("largest error (%S+)")) < 1e-3, output)
      assert.matches("<svg", support.read(folder .. "/u.svg"))
    end)
  end)

  it("tides.lua finds the trend and the two tides in the file that it makes", function()
    support.with_folder(function(folder)
      local output = support.shell(support.command("examples/tides.lua") .. " " .. folder)
      assert.near(0.002, tonumber(output:match("rises by (%S+)")), 1e-4, output)
      assert.near(12.42, tonumber(output:match("tide 1: (%S+)")), 0.02, output)
      assert.near(0.4, tonumber(output:match("tide 2: %S+ hours, (%S+)")), 0.01, output)
      assert.matches("<svg", support.read(folder .. "/tides.svg"))
    end)
  end)

  it("gpt2 and resnet.lua say what is wrong with their arguments and files", function()
    support.with_folder(function(folder)
      local function refuses(script, arguments, message)
        local line = support.command("examples/" .. script) .. " " .. arguments:gsub("@", folder)
        local output, status = support.shell(line)
        assert.equal(1, status, output)
        assert.matches(message, output, 1, true)
        assert.not_matches("traceback", output)
      end
      refuses("gpt2/generate.lua", "@", "FOLDER PROMPT [OPTION...]")
      refuses("gpt2/generate.lua", "@ a --tokens=0", "--tokens takes a whole number from 1, got '0'")
      refuses("gpt2/generate.lua", "@ a", "merges.txt: No such file or directory; examples/gpt2/README.md says")
      support.write(folder .. "/merges.txt", "#version: 0.2\na b\nab cd\n")
      refuses("gpt2/generate.lua", "@ a", "line 3 is not two earlier tokens")
      support.write(folder .. "/merges.txt", "#version: 0.2\na b\n")
      refuses("gpt2/generate.lua", "@ caf\233", 'the text is not UTF-8 after "caf"')
      refuses("gpt2/finetune.lua", "@ @/merges.txt @/tuned", "has 18 tokens, too few for --length")
      local gpu = require("perigee")
      gpu.save(folder .. "/model.safetensors", { other = gpu.array({ 1 }) })
      refuses("gpt2/generate.lua", "@ a --dtype=float32", "is not GPT-2: it has no 'wte.weight'")
      refuses("gpt2/finetune.lua", "@ @/merges.txt @/model.safetensors --length=4", "is not a checkpoint")
      refuses("resnet.lua", "@/model.safetensors @/model.safetensors", "is not ResNet-18")
      refuses("resnet.lua", "@/model.safetensors @/cat.jpg", "cat.jpg")
    end)
  end)

  it("particles.lua loses energy to drag and to bounces", function()
    local output, energies = run("examples/particles.lua"), {}
    for energy in output:gmatch("\n +[%d.]+ +(%S+)") do energies[#energies + 1] = tonumber(energy) end
    assert.near(8 ^ 2 / 2 + 9.8, energies[1], 0.3)
    assert.is_true(#energies == 5 and energies[2] < energies[1] and energies[5] < 0.1 * energies[1], output)
  end)

  it("particles.lua resumes from a checkpoint bit for bit", function()
    support.with_folder(function(folder)
      for _, run_to in ipairs({ "300 %s/whole.npz", "170 %s/parts.npz", "300 %s/parts.npz" }) do
        local output, status = support.shell(support.command("examples/particles.lua") .. " 500 "
          .. run_to:format(folder))
        assert.equal(0, status, output)
      end
      local whole, parts = require("perigee").load(folder .. "/whole.npz"),
        require("perigee").load(folder .. "/parts.npz")
      assert.same({ 300, whole.particles:tostring() }, { parts.step, parts.particles:tostring() })
      assert.is_true(parts.particles:field("bounces"):sum() > 0)
    end)
  end)

  it("raytracer.lua saves a picture with a sky, a red ball and a blue one", function()
    support.with_folder(function(folder)
      local output, status = support.shell(("%s %s/out.png 96"):format(support.command("examples/raytracer.lua"),
        folder))
      assert.equal(0, status, output)
      local image = require("perigee").load(folder .. "/out.png")
      local sky, left, right = image[1][1]:totable(), image[27][13]:totable(), image[30][79]:totable()
      assert.same({ 54, 96, 3 }, image.shape)
      assert.is_true(sky[3] > 240 and sky[1] < 220 and left[1] > 1.5 * left[3] and right[3] > 1.5 * right[1])
    end)
  end)

  it("options.lua gives the textbook price of a call at the money, both ways", function()
    local simulated, formula = run("examples/options.lua"):match("\n +100 +(%S+) +%S+ +(%S+)\n")
    assert.near(10.4506, tonumber(formula), 2e-4)
    assert.near(10.4506, tonumber(simulated), 0.06)
  end)
end)
