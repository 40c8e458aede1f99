-- Trains a neural network with one hidden layer to read handwritten digits, and tests it on some that it never saw.
-- Usage: bin/perigee examples/digits.lua [path of digits.csv.gz]
--
-- The data is "Optical Recognition of Handwritten Digits", by E. Alpaydin and C. Kaynak, from the UCI Machine Learning
-- Repository: 1,797 pictures of 8 by 8 pixels, in the copy that scikit-learn ships.

local gpu, nn, optim = require("perigee"), require("perigee.nn"), require("perigee.optim")

local PIXELS, HIDDEN, CLASSES, BRIGHTEST = 64, 128, 10, 16
local STEPS, RATE, MOMENTUM, DECAY = 300, 0.2, 0.9, 1e-4
local HELD_OUT_EVERY, REPORT_EVERY = 5, 50

---@param command string
---@return string
local function output_of(command)
  local pipe = assert(io.popen(command))
  local output = pipe:read("*a")
  pipe:close()
  return output
end

--- Debian's copy, or else that of the Python on the path.
---@return string
local function find_data()
  local file = "/datasets/data/digits.csv.gz"
  local debian = "/usr/lib/python3/dist-packages/sklearn" .. file
  if io.open(debian) then return debian end
  local ask = "import importlib.util as u; print(u.find_spec('sklearn').submodule_search_locations[0], end='')"
  return output_of(('python3 -c "%s" 2> /dev/null'):format(ask)) .. file
end

local path = arg[1] or find_data()
local training, held_out = {}, {}
for line in output_of(("gzip -dcf '%s' 2> /dev/null"):format((path:gsub("'", [['\'']])))):gmatch("[^\n]+") do
  local row, rows = {}, (#training + #held_out + 1) % HELD_OUT_EVERY == 0 and held_out or training
  for number in line:gmatch("[^,]+") do row[#row + 1] = tonumber(number) end
  assert(#row == PIXELS + 1, "expected 64 pixels and a digit on each line")
  rows[#rows + 1] = row
end
if #held_out == 0 then
  io.stderr:write("The digits were not found. Install scikit-learn (apt install python3-sklearn, or pip install ",
    "scikit-learn), or give the path of its digits.csv.gz.\n")
  os.exit(1)
end

---@param rows number[][]
---@return any pictures
---@return any classes From 1, for the digit 0.
local function split(rows)
  local data = gpu.array(rows)
  return (data[{ {}, { 1, PIXELS } }] / BRIGHTEST):eval(), (data[{ {}, -1 }] + 1):astype("int64"):eval()
end

local x, classes = split(training)
local test_x, test_classes = split(held_out)

gpu.seed(1)
local network = {
  hidden = { weight = gpu.randn({ HIDDEN, PIXELS }) * math.sqrt(2 / PIXELS), bias = gpu.zeros(HIDDEN) },
  output = { weight = gpu.randn({ CLASSES, HIDDEN }) * math.sqrt(1 / HIDDEN), bias = gpu.zeros(CLASSES) },
}

---@param w table The network's weights.
---@param pictures perigee.Array
---@return perigee.Array logits Of each class.
local function forward(w, pictures)
  local hidden = nn.relu(nn.linear(pictures, w.hidden.weight, w.hidden.bias))
  return nn.linear(hidden, w.output.weight, w.output.bias)
end

local loss_and_gradients = gpu.value_and_grad(function(w) return nn.cross_entropy(forward(w, x), classes) end)
local optimiser = optim.sgd(network, { rate = RATE, momentum = MOMENTUM, weight_decay = DECAY })

-- One step down the gradient, traced once and replayed. Only reading the loss waits for the device.
local step = gpu.graph(function()
  local loss, gradients = loss_and_gradients(network)
  optimiser:step(gradients)
  return loss
end)

print(("device    %s"):format(x.device))
print(("digits    %d to train on, %d held out"):format(#x, #test_x))
for done = 1, STEPS do
  local loss = step()
  if done % REPORT_EVERY == 0 then
    print(("step %4d of %d  loss %.4f"):format(done, STEPS, loss:item()))
    io.flush()
  end
end

local accuracy = forward(network, test_x):argmax(2):eq(test_classes):mean()
print(("accuracy  %.1f%% on the held-out digits"):format(100 * accuracy))
assert(accuracy > 0.95, "the network did not learn the digits")
