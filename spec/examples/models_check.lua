-- The examples that load public weights, against values from PyTorch. `make test-models` downloads those and runs this.

local gpu = require("perigee")
local reference = require("spec.examples.reference")
local support = require("spec.support")

local MODELS = assert(os.getenv("PERIGEE_MODELS"), "run this with make test-models")
local GPT2, RESNET = MODELS .. "/distilgpt2", MODELS .. "/resnet18.a1_in1k/model.safetensors"

local function attempt(script, ...)
  local line = support.command("examples/" .. script)
  for _, word in ipairs({ ... }) do line = line .. " " .. support.quote(word) end
  return support.shell(line)
end

local function run(...)
  local output, status = attempt(...)
  assert.equal(0, status, output)
  return output
end

local function numbers(text, pattern)
  local found = {}
  for each in text:gmatch(pattern) do found[#found + 1] = tonumber(each) end
  return found
end

local function assert_near(wanted, got, tolerance)
  assert.equal(#wanted, #got)
  for i in ipairs(wanted) do assert.near(wanted[i], got[i], tolerance) end
end

describe("GPT-2", function()
  local tokeniser = require("examples.gpt2.tokeniser").load(GPT2)

  it("has the reference's tokens, whose pieces make up the text again", function()
    for i = 1, 3 do
      local tokens, pieces = tokeniser:encode(reference["text" .. i]), {}
      for at, token in ipairs(tokens) do pieces[at] = tokeniser.pieces[token] end
      assert.same(reference["tokens" .. i], tokens)
      assert.equal(reference["text" .. i], table.concat(pieces))
    end
  end)

  it("has PyTorch's logits", function()
    local model, prompt = require("examples.gpt2.model"), tokeniser:encode(reference.prompt)
    local w = require("examples.gpt2.weights").load(GPT2, "float32", #tokeniser.pieces)
    local logits = model.next_logits(w, gpu.array({ prompt }, { dtype = "int64" }), model.caches(w, 1, #prompt + 12), 0)
    assert_near(reference.every_5000th_logit, logits[{ 1, { 1, -1, 5000 } }]:totable(), 1e-3)
  end)

  it("generates PyTorch's likeliest tokens, and draws others by its seed", function()
    local function generate(...)
      return run("gpt2/generate.lua", GPT2, reference.prompt, "--tokens=12", "--dtype=float32", ...)
    end
    assert.equal(reference.greedy .. "\n", generate("--temperature=0"))
    local drawn = generate("--seed=1")
    assert.not_equal(reference.greedy .. "\n", drawn)
    assert.equal(drawn, generate("--seed=1"))
  end)

  -- The first layer and the tokens of single bytes make a model whose checkpoints are quick to write.
  it("is fine-tuned with PyTorch's losses, resumes bit for bit, and generates from the checkpoint", function()
    support.with_folder(function(folder)
      local small = {}
      for name, array in pairs((gpu.load(GPT2 .. "/model.safetensors"))) do
        name = name:gsub("^transformer%.", "") -- As in openai-community/gpt2.
        if not name:find("^h%.[1-9]") then small[name] = name == "wte.weight" and array[{ { 1, 257 } }] or array end
      end
      gpu.save(folder .. "/model.safetensors", small)
      support.write(folder .. "/merges.txt", "#version: 0.2\n")
      local function train(text, name, ...)
        return attempt("gpt2/finetune.lua", folder, support.write(folder .. "/text", text), folder .. name, "--batch=1",
          "--length=8", "--dtype=float32", ...)
      end

      local output = train(reference.passage, "/tuned", "--steps=12")
      assert_near(reference.losses, numbers(output, "loss +(%S+)"), 5e-3)
      assert_near(reference.gradient_norms, numbers(output, "gradient +(%S+)"), 0.1)
      assert.equal(reference.tuned_greedy .. "\n", run("gpt2/generate.lua", folder, reference.passage:sub(1, 4),
        "--tokens=8", "--dtype=float32", "--temperature=0", "--checkpoint=" .. folder .. "/tuned"))

      for _, part in ipairs({ { "/whole", 6 }, { "/parts", 3 }, { "/parts", 6 } }) do
        output = train(reference.prompt, part[1], "--steps=" .. part[2])
        assert.matches("saved\n$", output)
      end
      assert.matches("from step 3\nstep +4 of", output)
      assert.is_true(support.read(folder .. "/whole") == support.read(folder .. "/parts"))
      assert.matches("but this run has\n[^\n]* %-%-seed=2", (train(reference.prompt, "/parts", "--seed=2")))
    end)
  end)
end)

describe("ResNet-18", function()
  local model = require("examples.resnet.model")

  it("has timm's logits", function()
    local waves = {}
    for i = 0, 3 * 224 * 224 - 1 do waves[i + 1] = i % 251 / 125 - 1 end
    local logits = model.forward(gpu.load(RESNET), gpu.array(waves):reshape({ 1, 3, 224, 224 }))
    assert_near(reference.every_100th_logit, logits[{ 1, { 1, -1, 100 } }]:totable(), 1e-3)
  end)

  it("gives timm's classes for scikit-learn's photographs, by number or by name", function()
    local pictures = support.shell([[
      ls -d /usr/lib/python3/dist-packages/sklearn 2> /dev/null || python3 -c 'import sklearn; print(*sklearn.__path__)'
    ]]):gsub("\n", "/datasets/images/")
    support.with_folder(function(folder)
      support.shell(("seq -f 'name %%g' 1000 > %s/names"):format(support.quote(folder)))
      for name, output in pairs({
        china = run("resnet.lua", RESNET, pictures .. "china.jpg"):gsub("class", "name"),
        flower = run("resnet.lua", RESNET, pictures .. "flower.jpg", folder .. "/names"),
      }) do
        assert.same(reference[name .. "_classes"], { unpack(numbers(output, "name (%d+)"), 1, 3) })
        for i, chance in ipairs(reference[name .. "_chances"]) do
          assert.near(100 * chance, numbers(output, "(%S+)%%")[i], 0.3)
        end
      end
    end)
  end)
end)
