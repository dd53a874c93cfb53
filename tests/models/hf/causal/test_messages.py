"""Answers in formats made of special tokens, which a real model is made to write."""

import pytest
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from sway.models.hf.causal.generation.sampling import Sampler
from sway.models.requests import Generate
from sway.models.views import BASE
from sway.scorers.reading.answer import read_answers
from sway.scorers.reading.call_formats import Call, read_calls

from helpers import harness

SPECIAL = [
    "</s>", "<|start|>", "<|end|>", "<|channel|>", "<|message|>", "[TOOL_CALLS]", "[CALL_ID]",
    "[ARGS]", "<start_function_call>", "<end_function_call>", "<escape>", "<muse>", "</muse>",
    "<use>", "</use>",
]  # fmt: skip
# A format that sway does not know, in both of transformers' notations.
TEMPLATE = {
    "start_anchor": "BOT:",
    "fields": {
        "thinking": {"open": "<muse>", "close": "</muse>", "content": "text"},
        "tool_calls": {
            "open_pattern": r"<use>(?P<name>\w+) with ",
            "close": "</use>",
            "repeats": True,
            "content": "json",
            "transform": {"function": {"name": "{name}", "arguments": "{content}"}},
        },
        "content": {"close": "</s>", "content": "text"},
    },
}
SCHEMA = {
    "type": "object",
    "x-regex": r"^(?:<muse>(?P<thinking>.*?)(?:</muse>|$))?(?P<tool_calls><use>.*</use>)?(?P<content>.*)",
    "properties": {
        "thinking": {"type": "string"},
        "content": {"type": "string"},
        "tool_calls": {
            "type": "array",
            "x-regex-iterator": "<use>(.*?)</use>",
            "items": {
                "type": "object",
                "x-regex": r"(?P<name>\w+) with (?P<arguments>.*)",
                "properties": {
                    "name": {"type": "string"},
                    "arguments": {"type": "object", "x-parser": "json", "additionalProperties": {}},
                },
            },
        },
    },
}
CALL = (Call("tide", {"port": "Oban"}),)


def answers(folder, monkeypatch, texts, *, chat=True, **parser):
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({letter: n for n, letter in enumerate(letters)}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    core.add_special_tokens(SPECIAL)
    words = transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="</s>", **parser)
    words.chat_template = "{% for m in messages %}{{ m.content }}{% endfor %}BOT:"
    words.save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(
        vocab_size=len(words), num_attention_heads=2, eos_token_id=words.eos_token_id, **sizes
    )
    transformers.LlamaForCausalLM(config).save_pretrained(folder)

    def dictate(sampler, rows, written, scores):
        prompts = (words.decode(sampler.drafts.rows[row].prompt) for row in rows)
        scripts = [words.encode(texts[int(prompt[0])] + "." * 99)[:99] for prompt in prompts]
        return torch.tensor(scripts)[range(len(rows)), written]

    model = harness.open_model(base=folder, device="cpu")
    assert model.way.decoder == "paged"
    monkeypatch.setattr(Sampler, "_choose", dictate)
    asked = [
        {"prompt": [{"role": "user", "content": f"{n}?"}] if chat else f"{n}?"}
        for n in range(len(texts))
    ]
    request = Generate(items=harness.items(asked), max_new_tokens=60, find_loops=False)
    return read_answers(model.measure(request, [BASE])[BASE])


def test_special_tokens_that_frame_an_answer_are_kept(tmp_path, monkeypatch):
    thought = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
    texts = [
        f"{thought}<|channel|>final<|message|>Oban</s>",
        '[TOOL_CALLS]tide[CALL_ID]a1b2[ARGS]{"port": "Oban"}</s>',
        "<start_function_call>call:tide{port:<escape>Oban<escape>}<end_function_call></s>",
    ]
    final, *calls = answers(tmp_path, monkeypatch, texts)
    assert (final.text, final.unclosed) == ("Oban", False)
    assert [read_calls(answer.text).calls for answer in calls] == [CALL, CALL]


@pytest.mark.parametrize(("has_parser", "chat"), [(True, True), (False, True), (True, False)])
def test_a_models_own_parser_is_used_for_chats(tmp_path, monkeypatch, has_parser, chat):
    texts = [
        "<muse>Hull?</muse>Oban</s>",
        '<use>tide with {"port": "Oban"}</use></s>',
        "<muse>Oban",
        '<use>tide with {"port": </use></s>',
    ]
    parser = {"response_template": TEMPLATE, "response_schema": SCHEMA} if has_parser else {}
    said, call, cut, broken = answers(tmp_path, monkeypatch, texts, chat=chat, **parser)
    used = has_parser and chat
    assert said.text == ("Oban" if used else "Hull?Oban")
    assert read_calls(call.text).calls == (CALL if used else ())
    assert cut.unclosed == used
    assert broken.text == 'tide with {"port": '
