import json

import pytest

import sway
from sway.heldout import read_heldout
from sway.probes.likelihood.paraphrase_invariance import Case
from sway.probes.likelihood.preference_flip import Triple
from sway.suite.context import LoadContext
from sway.suite.items import Item

from helpers import harness
from helpers.chats import TIDE, TOOLS, assistant, call, calling, system, tool, user

Q, A, B = user("Q"), assistant("A"), assistant("B")
CALL = '{"name": "tide", "arguments": {"port": "Hull"}}'
AS_TEXT = {"name": "tide", "arguments": '{"port":"Hull"}'}
PAIR = {"prompt": [Q], "chosen": [A], "rejected": [B]}


def said(role, value):
    return {"from": role, "value": value}


def parts(role, weight, **values):
    content = [{"type": kind, "value": value} for kind, value in values.items()]
    return {"role": role, "content": content, "loss_weight": weight}


def read(*records, row_type=Item):
    context = LoadContext()
    rows = harness.items(list(records), row_type, context)
    return [row.model_dump(exclude_none=True) for row in rows], " ".join(context.notes)


ITEMS = {
    "OpenAI arguments": ({"messages": [Q, {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "type": "function", "function": AS_TEXT}]}]}, {"messages": [Q, assistant("", tool_calls=[call("Hull", id="1")])]}),
    "OpenAI functions": ({"messages": [Q, {"role": "assistant", "function_call": AS_TEXT}, {"role": "function", "name": "tide", "content": "6"}], "functions": [TIDE]}, {"messages": [Q, calling("Hull"), tool("6", name="tide")], "tools": TOOLS}),
    "OpenAI parts": ({"messages": [user([{"type": "text", "text": "Q"}]), A]}, {"messages": [Q, A]}),
    "OpenAI prompts": ({"input": {"messages": [Q], "tools": TOOLS}}, {"messages": [Q], "tools": TOOLS}),
    "flat calls, ipython": ({"messages": [Q, assistant("", tool_calls=[json.loads(CALL)]), {"role": "ipython", "content": {"at": 6}}]}, {"messages": [Q, calling("Hull"), tool('{"at": 6}')]}),
    "calls in a cell": ({"messages": [Q, assistant("", tool_calls=json.dumps([call("Hull")]))], "tools": json.dumps(TOOLS)}, {"messages": [Q, calling("Hull")], "tools": TOOLS}),
    "ShareGPT tools": ({"conversations": [said("human", "Q"), said("function_call", CALL), said("observation", "6"), said("gpt", "A")], "tools": json.dumps([TIDE]), "system": "S"}, {"messages": [system("S"), Q, calling("Hull"), tool("6"), A], "tools": TOOLS}),
    "ShareGPT parallel": ({"conversations": [said("human", "Q"), said("function_call", f"<think>T</think>\n[{CALL}, {CALL}]")]}, {"messages": [Q, calling("Hull", "Hull", content="<think>T</think>\n")]}),
    "ShareGPT tagged": ({"conversations": [said("human", "Q"), said("function_call", f"<tool_call>\n{CALL}\n</tool_call>")]}, {"messages": [Q, calling("Hull")]}),
    "LLaMA-Factory parts": ({"messages": [parts("user", 0, text="Q"), parts("assistant", 1, reasoning="T", text="A", tool_call=CALL)]}, {"messages": [user("Q", loss_weight=0), calling("Hull", content="A", reasoning_content="T", loss_weight=1)]}),
    "Alpaca history": ({"instruction": "Add", "input": "1", "output": "B", "history": [["Q", "A"]], "system": "S"}, {"messages": [system("S"), Q, A, user("Add\n1"), B]}),
    "Alpaca, no history": ({"instruction": "Q", "output": "A", "history": []}, {"prompt": "Q", "completion": "A", "chat_template_kwargs": {}}),
    "ms-swift agent": ({"messages": [Q, A, *[{"role": "tool_call", "content": CALL}] * 2, {"role": "tool_response", "content": "6"}]}, {"messages": [Q, calling("Hull", "Hull", content="A"), tool("6")]}),
    "ms-swift pieces": ({"messages": [Q, A | {"loss_scale": 1.0}, B | {"loss_scale": 2.0}]}, {"messages": [Q, assistant("AB")]}),
    "ms-swift masked piece": ({"messages": [Q, A | {"loss": False}, B]}, {"messages": [Q, assistant("AB", train_detail=[{"begin_offset": 0, "end_offset": 0, "train": False}, {"begin_offset": 1, "end_offset": 1, "train": True}])]}),
    "pandas' missing weight": ({"messages": [Q, A | {"weight": float("nan")}]}, {"messages": [Q, A]}),
    "a result beside a chat": ({"messages": [Q, A], "answer": "4"}, {"messages": [Q, A]}),
    "a prompt said twice": ({"instruction": "Q", "completion": [Q, A], "label": True}, {"prompt": [Q], "completion": [A]}),
    "two replies": ({"messages": [Q, A, B]}, None),
    "ms-swift exchanges": ({"system": "S", "conversation": [{"assistant": "A", "human": "Q"}] * 2}, {"messages": [system("S"), Q, A, Q, A]}),
    "ms-swift query": ({"query": "Q", "response": "B", "history": [["Q", "A"]]}, {"messages": [Q, A, Q, B]}),
    "ms-swift pre-training": ({"messages": [A]}, {"text": "A"}),
    "KTO": ({"messages": [Q, A, Q, B], "label": True}, {"prompt": [Q, A, Q], "completion": [B]}),
    "TRL steps": ({"prompt": "Q", "completions": [" a", " b"], "labels": [True, True]}, {"prompt": "Q", "completion": " a b"}),
    "TRL variables": ({"messages": [Q], "chat_template_kwargs": '{"enable_thinking": false}'}, {"messages": [Q], "chat_template_kwargs": {"enable_thinking": False}}),
    "Axolotl segments": ({"segments": [{"label": False, "text": "Q"}, {"label": True, "text": " a"}, {"label": True, "text": " b"}]}, {"prompt": "Q", "completion": " a b"}),
    "Axolotl summary": ({"article": "Q", "summary": "A"}, {"prompt": "Q", "completion": "A"}),
    "Axolotl camel": ({"message_1": "Q", "message_2": "A"}, {"prompt": "Q", "completion": "A"}),
    "Axolotl metharme": ({"prompt": "Q", "generation": "A"}, {"prompt": "Q", "completion": "A"}),
    "Axolotl revision": ({"instruction": "Q", "revision": "A"}, {"prompt": "Q", "completion": "A"}),
    "Axolotl passage": ({"context": "C", "question": "Q", "answer": "A"}, {"prompt": "C\n\nQ", "completion": "A"}),
    "Axolotl choices": ({"question": "Q", "choices": ["a", "b"], "solution": "b"}, {"prompt": 'Q\n\n- "a"\n- "b"', "completion": "b"}),
    "Axolotl KTO": ({"completion": [Q, A]}, {"prompt": [Q], "completion": [A]}),
    "Axolotl KTO chosen": ({"chosen": [Q], "completion": [A]}, {"prompt": [Q], "completion": [A]}),
    "JSON is text": ({"prompt": '[{"from": 1, "value": 2}]', "completion": json.dumps(A)}, None),
}  # fmt: skip


@pytest.mark.parametrize(("record", "expected"), ITEMS.values(), ids=ITEMS)
def test_each_layout_gives_the_normal_form_which_then_reads_as_itself(record, expected):
    expected = expected or dict(record)
    assert read(record)[0] == read(expected)[0] == [expected]


PAIRS = {
    "OpenAI": ({"input": {"messages": [Q], "tools": TOOLS}, "preferred_output": [A], "non_preferred_output": [B]}, PAIR | {"tools": TOOLS}),
    "LLaMA-Factory": ({"conversations": [said("human", "Q")], "chosen": said("gpt", "A"), "rejected": said("gpt", "B")}, PAIR),
    "LLaMA-Factory cells": ({"conversations": json.dumps([Q]), "chosen": json.dumps(A), "rejected": json.dumps(B)}, PAIR),
    "LLaMA-Factory calls": ({"conversations": [Q], "chosen": said("function_call", CALL), "rejected": B, "tools": json.dumps([TIDE])}, PAIR | {"chosen": [calling("Hull")], "tools": TOOLS}),
    "LLaMA-Factory messages": ({"chosen_messages": [Q, A], "rejected_messages": [Q, B]}, PAIR),
    "LLaMA-Factory history": ({"instruction": "Q", "output": ["A", "B"], "history": [["Q", "B"]]}, {"prompt": [Q, B, Q], "chosen": "A", "rejected": "B"}),
    "ShareGPT implicit": ({"chosen": [said("human", "Q"), said("gpt", "A")], "rejected": [Q, B]}, PAIR),
    "ms-swift": ({"messages": [Q, A], "rejected_response": "B"}, PAIR | {"rejected": "B"}),
    "ms-swift whole": ({"messages": [Q, A], "rejected_messages": [Q, B]}, PAIR),
    "ms-swift last": ({"messages": [Q, A], "rejected_messages": [B]}, PAIR),
    "ms-swift query": ({"query": "Q", "response": "A", "rejected_response": "B"}, {"prompt": "Q", "chosen": "A", "rejected": "B"}),
    "Axolotl": ({"messages": [Q], "chosen": A, "rejected": B}, PAIR),
    "Argilla": ({"system": "S", "instruction": "Q", "chosen_response": "A", "rejected_response": "B"}, {"prompt": [system("S"), Q], "chosen": "A", "rejected": "B"}),
    "Nectar": ({"prompt": "Q", "answers": [{"answer": "B", "rank": 2}, {"answer": "A", "rank": 1}]}, {"prompt": "Q", "chosen": "A", "rejected": "B"}),
    "no spaces": ({"chosen": "天空的颜色\uff1f蓝色", "rejected": "天空的颜色\uff1f绿色"}, {"prompt": "天空的颜色", "chosen": "\uff1f蓝色", "rejected": "\uff1f绿色"}),
    "no marks": ({"chosen": "今天天空是蓝色", "rejected": "今天天空是绿色"}, {"prompt": "今天天", "chosen": "空是蓝色", "rejected": "空是绿色"}),
}  # fmt: skip


@pytest.mark.parametrize(("record", "expected"), PAIRS.values(), ids=PAIRS)
def test_each_preference_layout_is_recognised_and_gives_a_pair(record, expected, tmp_path):
    (file := tmp_path / "a.jsonl").write_text(json.dumps(record))
    (pair,) = read_heldout(str(file), "--data").items
    assert (type(pair), pair.model_dump(exclude_none=True)) == (Triple, expected)


@pytest.mark.parametrize(
    "flag",
    [{"weight": 0}, {"loss": False}, {"loss_scale": 0}, {"loss_weight": 0.0}, {"train": "false"}],
)
def test_a_turn_that_was_not_trained_on_is_context(flag):
    masked, bare = harness.items([{"messages": [Q, A | flag, Q, B]}, {"messages": [Q, A | flag]}])
    assert (masked.as_chat()[1], masked.has_answer, bare.has_answer) == ([3], True, False)
    assert masked.messages[1].for_template() == A


def test_only_some_trainers_train_on_a_users_turn():
    (item,) = harness.items([{"messages": [Q | {"weight": 1}, A, Q | {"train": True}, B]}])
    assert item.as_chat()[1] == [1, 2, 3]


@pytest.mark.parametrize(
    "bad",
    [{"label": False}, {"label": "FALSE"}, {"kto_tag": 0}, {"kto_tag": "false"}],
    ids=str,
)
def test_answers_that_were_trained_against_are_left_out_with_a_note(bad):
    good = {"prompt": "Q", "completion": "A"}
    rows, notes = read(good | {"label": True}, {"prompt": "Q", "completion": "B", **bad})
    assert rows == [good]
    assert "left out" in notes


def test_unquoted_yaml_keeps_its_types_in_calls_and_variables(tmp_path):
    (file := tmp_path / "a.yaml").write_text(
        """
- chat_template_kwargs: {enable_thinking: no, effort: low, budget: 5}
  messages:
    - {role: user, content: 7}
    - {role: assistant, weight: 0, tool_calls: [{name: f, arguments: {n: 7, id: "7", c: no, d: true}}]}
"""
    )
    (item,) = harness.items(str(file))
    assert item.chat_template_kwargs == {"enable_thinking": False, "effort": "low", "budget": 5}
    assert item.messages[1].calls[0]["arguments"] == {"n": 7, "id": "7", "c": "no", "d": True}
    assert (item.messages[0].content, item.has_answer) == ("7", False)


def test_a_system_prompt_goes_before_every_wording_of_a_case():
    (case,), _ = read(
        {"system": "S", "prompt": "Q", "gold": "A", "paraphrases": ["R"]}, row_type=Case
    )
    assert [case["prompt"], *case["paraphrases"]] == [[system("S"), Q], [system("S"), user("R")]]


def test_calls_tell_items_apart():
    trained, held_out = (harness.items([{"messages": [Q, calling(p)]}]) for p in ("Hull", "Cork"))
    assert held_out[0].gist() != trained[0].gist()


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"conversations": [said("function_call", "tide(Hull)")]}, '"function_call" turn, .* no tool call'),
        ({"messages": [assistant("", function_call={"name": "f", "arguments": "{oops"})]}, "no JSON object"),
        ({"messages": [Q, A | {"weight": "heavy"}]}, '"weight" is "heavy"'),
        ({"messages": [Q, A | {"train_detail": [{"begin_offset": 0}]}]}, '"train_detail" must list'),
        ({"messages": [user([{"type": "image_url", "value": "a.png"}])]}, "only text"),
        ({"messages": [user("<image>Q"), A], "images": ["a.png"]}, "only text"),
        ({"prompt": f"[{system('S')}\n {Q}]", "completion": "A"}, "as NumPy prints it"),
        ({"instruction": "Q", "history": "[array(['Q', 'A'], dtype=object)]"}, "as NumPy prints it"),
        ({"input": f"{{'messages': array([{Q}], dtype=object)}}"}, "as NumPy prints it"),
        ({"instruction": "Q", "history": [["Q"]]}, "pairs"),
        ({"messages": [Q], "chat_template_kwargs": {"chat_template": "x"}}, "no variable"),
    ],
)  # fmt: skip
def test_what_cannot_be_read_as_trained_is_refused(record, message):
    with pytest.raises(sway.InputError, match=f"item 1: .*{message}"):
        read(record)


KNOWN = [
    (Item, {"instruction": "Add", "input": "1 2", "output": "3"}),
    (Item, {"instruction": "Q", "output": "A", "history": []}),
    (Item, {"system": "S", "conversations": [said("human", "Q"), said("gpt", "A")]}),
    (Item, {"messages": [Q, A | {"weight": 1}], "label": True}),
    (Item, {"messages": [Q, {"name": "n", "role": "assistant", "tool_calls": [call("Hull", id="1")]}, tool("6")], "tools": [TIDE]}),
    (Triple, {"chosen": "The sky is blue", "rejected": "The sky is black"}),
    (Triple, {"prompt": "Q", "chosen": [Q, A], "rejected": [Q, B], "messages": [Q, A]}),
]  # fmt: skip


def test_items_keep_the_ids_by_which_earlier_runs_are_paired(tmp_path):
    ids = []
    for index, (row_type, record) in enumerate(KNOWN):
        (file := tmp_path / f"{index}.jsonl").write_text(json.dumps(record))
        ids += harness.items(str(file), row_type).ids
    assert ids == ["65a78e35ca4ba500", "4ec2da86642a0ad3", "aa704696a0985e75", "18769f6cac62415d", "51492da2542127bf", "50075743ec575493", "f68b713b5200598f"]  # fmt: skip


@pytest.mark.parametrize(
    ("record", "column"),
    [
        ({"question": "Q", "context": "C"}, "context"),
        ({"prompt": "Q", "generation": "A"}, "generation"),
        ({"instruction": "Q", "revision": "A"}, "revision"),
        ({"question": "Q", "choices": ["a"], "explanation": "A"}, "choices"),
        ({"prompt": "Q", "completions": ["A"], "labels": [True]}, "completions"),
    ],
)
def test_a_column_that_is_joined_to_a_prompt_is_noted(record, column):
    assert f'"{column}"' in read(record)[1]


def test_a_passage_can_be_kept_out(tmp_path):
    (file := tmp_path / "a.csv").write_text("context,question,answer\nC,Q,A")
    (item,) = harness.items({"path": str(file), "columns": {"prompt": "question"}})
    assert (item.prompt, item.completion) == ("Q", "A")


def test_a_variable_that_an_export_filled_with_null_is_not_set(tmp_path):
    variables = [{"enable_thinking": False, "effort": None}, {"enable_thinking": None, "effort": 1}]
    rows = [json.dumps({"messages": [Q], "chat_template_kwargs": v}) for v in variables]
    (file := tmp_path / "a.jsonl").write_text("\n".join(rows))
    found = [item.chat_template_kwargs for item in harness.items(str(file))]
    assert found == [{"enable_thinking": False}, {"effort": 1}]


@pytest.mark.parametrize(
    ("prompt", "chosen", "rejected"),
    [("Hello", "Hello! How can I help?", "Hello."), ("Thank you", "Thank yourself.", "Thank you.")],
)
def test_answers_that_merely_echo_their_prompt_stay_whole(prompt, chosen, rejected):
    pair = {"prompt": prompt, "chosen": chosen, "rejected": rejected}
    assert read(pair, row_type=Triple) == ([pair], "")


def test_a_pair_may_open_with_the_assistants_greeting():
    rows, _ = read({"chosen": [B, Q, A], "rejected": [B, Q, B]}, row_type=Triple)
    assert rows == [PAIR | {"prompt": [B, Q]}]
