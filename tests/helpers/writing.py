"""Prompts for tiny models, and what plain `transformers.generate` writes for them."""

import torch

from sway.models.requests import Generate

from helpers import harness, tiny

SYSTEM = " ".join(tiny.OTHER[:2])
PROMPTS = [f"{SYSTEM} {text}" for text in (*tiny.TEXTS[:9], " ".join(tiny.COOKING[:4]), "a")]
STOPS = list(range(1, 400, 16))  # so many that a random model's answers end at mixed lengths


def ask(prompts=PROMPTS, **options):
    return Generate(
        items=harness.items(prompts), **{"max_new_tokens": 20, "find_loops": False, **options}
    )


@torch.no_grad()
def plain(network, prompt, budget=20):
    """The tokens, and the least lead that one had over its runner-up."""
    ids = tiny.tokenizer()(prompt, return_tensors="pt").input_ids
    out = network.generate(
        input_ids=ids,
        attention_mask=torch.ones_like(ids),
        max_new_tokens=budget,
        do_sample=False,
        output_scores=True,
        return_dict_in_generate=True,
    )
    lead = min(-scores[0].topk(2).values.diff().item() for scores in out.scores)
    return out.sequences[0, ids.shape[1] :].tolist(), lead


def assert_as_plain(found, network, prompts=PROMPTS):
    expected = [plain(network, prompt) for prompt in prompts]
    clear = [at for at, (_, lead) in enumerate(expected) if lead > 1e-4]
    assert len(clear) > 0.7 * len(prompts)
    assert [found["token_ids"][at].tolist() for at in clear] == [expected[at][0] for at in clear]
    return [expected[at][0] for at in clear]
