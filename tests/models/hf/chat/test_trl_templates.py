"""Spans under every chat template that TRL ships, against their own `{% generation %}` masks."""

import json
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest
import transformers
from tokenizers import Tokenizer, models
from transformers.utils.chat_template_utils import render_jinja_template

from sway.models.hf.chat.template import ChatTemplate
from sway.suite.items import Item

from helpers.chats import TOOLS, assistant, call, system, tool, user

pytestmark = pytest.mark.slow

FOLDER = Path(find_spec("trl").origin).with_name("chat_templates")
SOURCES = {path.stem: path.read_text() for path in sorted(FOLDER.glob("*.jinja"))}
SPECIAL = re.compile(
    r"<[|\uff5c][^<>\s'\"]+>|<[^<>\s'\"]+\|>|<(?:start|end)_of_\w+>|\[/?[A-Z_]{4,}\]|</assistant>"
)


def calls(*numbers, content="", **more):
    return assistant(
        content, tool_calls=[call(f"P{n}", id=f"abcdefgh{n}") for n in numbers], **more
    )


def result(number):
    return tool(f"R{number}.", name="tide", tool_call_id=f"abcdefgh{number}")


Q1, Q2, A1, A2 = user("Q1?"), user("Q2?"), assistant("A1."), assistant("A2.")
CHATS = {
    "two exchanges": [Q1, A1, Q2, A2],
    "system": [system("S1."), Q1, A1, Q2, A2],
    "open": [Q1, A1, Q2],
    "echo": [user("an"), assistant("an"), user("assistant"), assistant("an")],
    "reasoning": [Q1, A1 | {"reasoning_content": "T1 A1."}, Q2, A2 | {"reasoning_content": "T2."}],
    "inline reasoning": [Q1, assistant("<think>\nT1.\n</think>\n\nA1."), Q2, A2],
    "call": [Q1, calls(1)],
    "result last": [Q1, calls(1), result(1)],
    "tool loop": [Q1, calls(1), result(1), A1, Q2, A2],
    "parallel calls": [Q1, calls(1, 2), result(1), result(2), A1],
    "words and a call": [Q1, calls(1, content="A2."), result(1), A1],
    "reasoning and a call": [Q1, calls(1, reasoning_content="T1."), result(1), A1, Q2, A2],
}
# These mask an earlier turn's "</think>", or all reasoning while thinking is off. Sway scores it.
MASK_LESS = ("deepseekv4_1_flash", "qwen3_5_nothink_training", "laguna_training", "laguna_v2_t")
CONTENT_IN_PARTS = ("idefics", "llava", "smolvlm")


@cache
def template(name):
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer(models.BPE()),
        bos_token="<s>",
        eos_token="</s>",
        extra_special_tokens=sorted(set(SPECIAL.findall(SOURCES[name]))),
        chat_template=SOURCES[name],
    )
    return ChatTemplate(tokenizer, {}, "2024-07-26")


def tools_of(chat):
    return TOOLS if any("tool_calls" in turn for turn in chat) else None


def render(name, chat):
    return template(name).render(Item(messages=chat, tools=tools_of(chat)))


def scored(name, chat):
    found = render(name, chat)
    return [found.text[start:end] for start, end in found.spans]


def by_transformers(name, chat, **how):
    how |= {"chat_template": SOURCES[name], "bos_token": "<s>", "eos_token": "</s>"}
    (text,), masks = render_jinja_template([chat], tools=tools_of(chat), **how)
    return text, masks


@pytest.fixture(params=SOURCES, scope="module")
def name(request):
    """One template at a time, since transformers keeps only so many compiled."""
    return request.param


@pytest.fixture(scope="module")
def accepted(name):
    found = {}
    for kind, chat in CHATS.items():
        try:
            found[kind] = render(name, chat)
        except ValueError as error:
            assert re.match("the chat template (refuses|leaves out)", str(error))  # noqa: PT017
    return found


def test_all_that_the_assistant_said_is_scored_and_nothing_that_others_did(accepted):
    assert accepted.keys() >= {"two exchanges", "open"}
    for kind, found in accepted.items():
        text = "".join(found.text[start:end] for start, end in found.spans)
        assert not re.search(r"[QRS]\d[.?]", text), kind
        said, printed = (set(re.findall(r"[APT]\d\b", t)) for t in (text, found.text))
        assert said == printed, kind


def test_spans_are_the_masks_less_the_generation_prompt_and_a_final_eos(name, accepted):
    if "endgeneration" not in SOURCES[name] or name.startswith(CONTENT_IN_PARTS):
        return
    prompt = by_transformers(name, [Q1], add_generation_prompt=True)[0].split("Q1?")[-1]
    for kind, found in accepted.items():
        chat = CHATS[kind]
        reply = chat[-1]["role"] != "assistant"
        text, (mask,) = by_transformers(
            name, chat, return_assistant_tokens_mask=True, add_generation_prompt=reply
        )
        undated = [re.sub(r"\d{4}-\d\d-\d\d|\d\d \w{3} \d{4}", "", t) for t in (text, found.text)]
        assert undated[0] == undated[1], kind
        ours, theirs = (
            {i for start, end in spans for i in range(start, end) if not text[i].isspace()}
            for spans in (found.spans, mask)
        )
        assert ours <= theirs or name.startswith(MASK_LESS), kind
        rest = "".join(text[i] for i in sorted(theirs - ours)).removesuffix("</s>")
        assert set(re.findall(r"\w+", rest)) <= set(re.findall(r"\w+", prompt)), kind


@pytest.mark.parametrize("words", ["a", "user", "the assistant said"])
@pytest.mark.parametrize(
    ("model", "kind"),
    [
        ("gemma4_v5", "words and a call"),
        ("llama3_1_v2", "system"),
        ("mistral_large_4", "reasoning"),
        ("muse_spark", "two exchanges"),
        ("qwen3", "reasoning and a call"),
    ],
)
def test_turns_that_repeat_each_other_or_the_template_move_no_span(model, kind, words):
    def repeat(text):
        return re.sub(r"[QRSAT]\d[.?]", words, text)

    chat = json.loads(repeat(json.dumps(CHATS[kind])))
    assert scored(model, chat) == [repeat(text) for text in scored(model, CHATS[kind])]


def test_trl_still_ships_its_templates():
    assert sum("endgeneration" in source for source in SOURCES.values()) > 50


@pytest.mark.parametrize(
    ("model", "kind", "expected"),
    [
        ("gemma4", "tool loop", ['<|tool_call>call:tide{port:<|"|>P1<|"|>}<tool_call|><|tool_response>', "A1.<turn|>", "A2.<turn|>"]),
        ("gptoss", "tool loop", [' to=functions.tide<|channel|>commentary json<|message|>{"port": "P1"}<|call|>', "<|channel|>final<|message|>A1.<|end|>", "<|channel|>final<|message|>A2.<|return|>"]),
        ("qwen3", "reasoning", ["A1.<|im_end|>", "<think>\nT2.\n</think>\n\nA2.<|im_end|>"]),
        ("phi3", "two exchanges", ["A1.<|end|>", "A2.<|end|>"]),
    ],
)  # fmt: skip
def test_templates_that_rewrite_earlier_turns(model, kind, expected):
    assert scored(model, CHATS[kind]) == expected


def test_a_template_that_takes_arguments_only_as_text_gets_them_so():
    assert '```json\n{"port": "P1"}\n```' in scored("deepseekv3", CHATS["call"])[0]


@pytest.mark.parametrize(
    ("model", "kind", "part"),
    [
        *[(model, "call", '"tool_calls" of turn 2') for model in ("smollm2", "gemma3", "phi3_5")],
        ("gptoss", "parallel calls", 'later "tool_calls" of turn 2'),
        ("llama3_1", "words and a call", '"content" of turn 2'),
        ("qwen2_5", "reasoning", "reasoning of turn 2"),
        ("deepseek_r1_distill", "inline reasoning", "reasoning of turn 2"),
    ],
)
def test_a_template_that_drops_part_of_a_turn_is_refused_by_name(model, kind, part):
    with pytest.raises(ValueError, match=f"leaves out the {part}"):
        render(model, CHATS[kind])


@pytest.mark.parametrize(("model", "day"), [("llama3_2", "26 Jul 2024"), ("gptoss", "2024-07-26")])
def test_real_templates_print_the_fixed_day(model, day):
    assert day in render(model, [Q1, A1]).text
