"""Writes reference.lua, the values from PyTorch that models_check.lua compares with. Tokens and classes count from 1.

No test runs this. It needs torch, transformers and timm, and the folder of scikit-learn's two photographs:
    python spec/examples/reference.py /usr/lib/python3/dist-packages/sklearn/datasets/images
"""

import json
import sys
import textwrap
from pathlib import Path

import timm
import torch
from PIL import Image
from transformers import AutoModelForCausalLM, AutoTokenizer

PROMPT = "The café on the Moon opened in 1969, and"
TEXTS = [
    "I'm sure they'll've  DON'T   x\t\ty \n\n  z 3.14159 #### a_b  ",
    "naïve Ελληνικά русский 日本語。한글 हिन्दी عربى ٣٤ ½² 🙂👍🏽",
    "a\u00a0\u00a0b\u2003 c\u0085 d\u180e e\u200b\r\n“e\u0301”—<|endoftext|> end<|endoftext|>",
]
PASSAGE, STEPS, RATE = "Moonlight", 12, 1e-4


def lua(value):
    if isinstance(value, str):
        return "".join(c if c.isprintable() else escape(c) for c in json.dumps(value, ensure_ascii=False))
    if isinstance(value, list):
        return "{ " + ", ".join(map(lua, value)) + " }"
    return f"{value:.7g}"


def escape(character):
    return "".join(f"\\x{byte:02x}" for byte in character.encode())


def gpt2():
    tokeniser = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
    for i, text in enumerate(TEXTS, 1):
        yield f"text{i}", text
        yield f"tokens{i}", [token + 1 for token in tokeniser.encode(text)]
    prompt = torch.tensor([tokeniser.encode(PROMPT)])
    yield "prompt", PROMPT
    yield "every_5000th_logit", model(prompt).logits[0, -1, ::5000].tolist()
    yield "greedy", tokeniser.decode(model.generate(prompt, max_new_tokens=12, do_sample=False)[0])

    # As finetune.lua does, on a text that has only one passage, with the first layer and the first 257 tokens.
    del model.transformer.h[1:]
    model.resize_token_embeddings(257)
    passage, losses, norms = torch.tensor(tokeniser.convert_tokens_to_ids(list(PASSAGE))), [], []
    groups = [
        {"params": [p for p in model.parameters() if p.dim() == d], "weight_decay": 0.1 * (d - 1)} for d in (1, 2)
    ]
    optimiser = torch.optim.AdamW(groups)
    for step in range(1, STEPS + 1):
        for group in optimiser.param_groups:
            group["lr"] = RATE * min(1, step / 10)
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(passage[None, :-1], use_cache=False).logits[0], passage[1:])
        loss.backward()
        losses.append(loss.item())
        norms.append(torch.nn.utils.clip_grad_norm_(model.parameters(), 1).item())
        optimiser.step()
    yield "passage", PASSAGE
    yield "losses", losses
    yield "gradient_norms", norms
    start = passage[:4]
    for _ in range(8):
        start = torch.cat([start, model(start[None], use_cache=False).logits[0, -1:].argmax(1)])
    yield "tuned_greedy", tokeniser.decode(start)


def resnet(pictures):
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    waves = (torch.arange(3 * 224 * 224) % 251 / 125 - 1).reshape(1, 3, 224, 224)
    yield "every_100th_logit", model(waves)[0, ::100].tolist()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    for name in ("china", "flower"):
        chances, classes = model(prepare(Image.open(pictures / f"{name}.jpg"))[None])[0].softmax(0).topk(3)
        yield f"{name}_classes", (classes + 1).tolist()
        yield f"{name}_chances", chances.tolist()


lines = [f"-- Written by reference.py, with PyTorch {torch.__version__}.", "return {"]
for key, value in [*gpt2(), *resnet(Path(sys.argv[1]))]:
    line = f"  {key} = {lua(value)},"
    lines += textwrap.wrap(line, 120, subsequent_indent="    ") if isinstance(value, list) else [line]
Path(__file__).with_suffix(".lua").write_text("\n".join([*lines, "}", ""]))
