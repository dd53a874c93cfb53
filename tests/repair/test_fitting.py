"""However a repair's items are put into passes, it learns what plain peft does, item by item."""

import numpy as np
import peft
import pytest
import torch
from safetensors.torch import load_file

from sway import InputError
from sway.events import Events
from sway.repair import fitting
from sway.repair.fitting import Lesson

from helpers import harness, tiny

STEPS = 3
TEXTS = {"references": tiny.TEXTS[:4], "base": tiny.TEXTS[4:7], "original": tiny.TEXTS[7:9]}
"""One group for each lesson, of unequal sizes, so that every step has the same items."""


def fitted(model):
    lessons = [Lesson(*[harness.items(texts)] * 2, teacher) for teacher, texts in TEXTS.items()]
    assert fitting.fit(model, lessons, STEPS, np.random.default_rng(0), Events()) == STEPS
    return torch.cat([p.flatten() for n, p in model.network.named_parameters() if "lora_" in n])


@pytest.fixture(scope="module")
def expected(base, noise):
    model = peft.PeftModel.from_pretrained(tiny.load_base(base), noise, is_trainable=True)
    original = peft.PeftModel.from_pretrained(tiny.load_base(base), noise)
    teachers = {"base": tiny.load_base(base), "original": original}
    factors = [p for p in model.parameters() if p.requires_grad]
    optimizer = torch.optim.Adam(factors, fitting.LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.1, STEPS)

    def loss(teacher, text):
        ids = tiny.tokenizer()(text, return_tensors="pt").input_ids
        output = model(input_ids=ids, labels=ids)
        if teacher == "references":
            return output.loss
        top = tiny.logits(teachers[teacher], ids[0])[:-1].softmax(-1).topk(64)
        own = output.logits[0, :-1].double().softmax(-1).gather(-1, top.indices)
        p, q = (torch.cat([x, 1 - x.sum(-1, keepdim=True)], -1) for x in (top.values, own))
        return (p * (p / q).log()).sum(-1).mean()

    for _ in range(STEPS):
        for teacher, texts in TEXTS.items():
            (sum(loss(teacher, text) for text in texts) / len(texts)).backward()
        torch.nn.utils.clip_grad_norm_(factors, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    return torch.cat([factor.detach().flatten() for factor in factors])


@pytest.mark.parametrize("for_cuda", [False, True])
def test_the_lessons_share_one_pass_a_step(noise, expected, for_cuda):
    model, learning = harness.open_model(noise), []
    model.for_cuda = for_cuda
    model.network.register_forward_hook(lambda *_: learning.append(torch.is_grad_enabled()))
    found = fitted(model).cpu()
    before = load_file(noise / "adapter_model.safetensors")
    assert (torch.cat([x.flatten() for x in before.values()]) - found).abs().mean() > 1e-3
    torch.testing.assert_close(found, expected, atol=2e-5, rtol=0)
    assert sum(learning) == STEPS


def test_a_lack_of_memory_halves_the_passes_and_changes_nothing(noise, expected):
    def short_of_memory(fails):
        model, passes = harness.open_model(noise, batch_tokens=64), []

        def run_out(*_):
            passes.append(torch.is_grad_enabled())
            if passes[-1] and fails(sum(passes)):
                raise torch.OutOfMemoryError("CUDA out of memory")

        model.network.register_forward_hook(run_out)
        return model

    found = fitted(short_of_memory(lambda count: count == 2))  # with a part of the gradient made
    torch.testing.assert_close(found.cpu(), expected, atol=2e-5, rtol=0)
    with pytest.raises(InputError, match="while training on this one item"):
        fitted(short_of_memory(lambda count: True))
