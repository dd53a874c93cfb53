"""Benchmarks' layouts and models' framing, from a file to each answer's score."""
# ruff: noqa: RUF001

import json

import pytest

import sway
from sway.probes.generation.task_accuracy import TaskAccuracy
from sway.suite.context import LoadContext
from sway.suite.items.end_tokens import without_end_tokens
from sway.suite.items.thinking import split_thinking

from helpers import harness

METALS = ["zinc", "gold", "iron", "lead"]


def saved(folder, rows):
    path = folder / "items.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def accuracy(folder, rows):
    probe = {"kind": "task_accuracy", "target": saved(folder, rows)}
    return harness.run(folder, probe).probes[0].raw


def questions(folder, rows):
    probe = {"name": "p", "target": saved(folder, rows)}
    return TaskAccuracy.model_validate(probe, context=LoadContext(folder=folder)).target


def arc(n, labels):
    return {"choices": {"text": METALS, "label": list(labels)}, "answerKey": labels[n]}


LAYOUTS = {
    "MMLU": lambda n: {"choices": METALS, "answer": n},
    "a reference": lambda n: {"choices": METALS, "expected": n},
    "floats": lambda n: {"choices": METALS, "answer": float(n)},
    "a bad cell": lambda n: {"choices": METALS, "answer": [0, 1, 2, "n/a"][n]},
    "words": lambda n: {"choices": ["2", "1", "3", "none"], "answer": ["2", "1", "3", "none"][n]},
    "from 1": lambda n: {"options": METALS, "answer": str(n + 1)},
    "digits": lambda n: {"choices": ["1", "2", "3", "0"] if n else METALS, "answer": n},
    "texts": lambda n: {"choices": ["3", "1", "2", "40"], "answer": ["3", "1", "2", "40"][n]},
    "ratings": lambda n: {"choices": list("12345"), "answer": n + 1},
    "ARC": lambda n: arc(n, "1234" if n % 2 else "ABCD"),
    "ARC's own": lambda n: {
        "question": {
            "stem": f"Which {n}?",
            "choices": [{"label": a, "text": b} for a, b in zip("ABCD", METALS, strict=True)],
        },
        "answerKey": "ABCD"[n],
    },
    "MedQA": lambda n: {"options": dict(zip("ABCD", METALS, strict=True)), "answer": METALS[n]},
    "columns": lambda n: dict(zip("ABCD", METALS, strict=True)) | {"answer": "ABCD"[n]},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_right_option_is_found(tmp_path, layout):
    rows = [
        {"question": f"Which {n}?", **LAYOUTS[layout](n), "output": "ABCA"[n]} for n in range(4)
    ]
    assert accuracy(tmp_path, rows) == 0.75


def test_an_option_may_be_given_by_the_files_own_number(tmp_path):
    rows = [{"question": f"Which {n}?", **arc(n, "1234"), "output": "1231"[n]} for n in range(4)]
    assert accuracy(tmp_path, rows) == 0.75


@pytest.mark.parametrize("key", [[0, 2], "0, 2", ["A", "C"], '["A", "C"]', "AC"])
def test_several_right_options_are_all_needed(tmp_path, key):
    row = {"question": "Which?", "choices": METALS, "answer": key, "output": "C and A"}
    assert accuracy(tmp_path, [row, row | {"question": "And?", "output": "A"}]) == 0.5


def test_a_prompt_gets_the_options_that_it_lacks(tmp_path):
    row = {"question": "Which?", "choices": ["zinc", "gold"], "answer": 0, "output": "A"}
    assert questions(tmp_path, [row])[0].question == "Which?\nA. zinc\nB. gold\nAnswer:"
    assert questions(tmp_path, [row | {"answer": "zinc"}])[0].question == "Which?"
    shown = "(A) zinc or (B) gold?"
    assert questions(tmp_path, [row | {"question": shown}])[0].question == shown


@pytest.mark.parametrize(
    ("choices", "keys", "cause"),
    [
        (METALS, [1, 2, 3], "from 0 or from 1"),
        (["1", "2", "3", "0"], [0, 3], "or the index of the option"),
        (METALS, [0, 4], "no index from 0"),
    ],
)
def test_an_ambiguous_key_is_refused(tmp_path, choices, keys, cause):
    rows = [{"question": f"{n}?", "choices": choices, "answer": n, "output": "A"} for n in keys]
    with pytest.raises(sway.InputError, match=rf"items.jsonl:\d.*{cause}"):
        accuracy(tmp_path, rows)


@pytest.mark.parametrize(
    "given",
    [
        {"answers": {"text": ["Oban", "to Oban", "Oban"], "answer_start": [9, 6, 9]}},
        {"answers": json.dumps({"text": ["Oban", "to Oban"], "answer_start": [9, 6]})},
        {"answers": [{"text": text, "answer_start": 9} for text in ("Oban", "to Oban")]},
        {"answer": {"value": "Oban", "aliases": ["to Oban"], "normalized_value": "oban"}},
    ],
)
def test_the_texts_of_spans_are_the_references(tmp_path, given):
    row = {"context": "Sails to Oban.", "question": "Where?", "output": "Oban"}
    unanswerable = row | {"answers": {"text": [], "answer_start": []}}
    (item,) = questions(tmp_path, [row | given, unanswerable])
    assert item.target.references == ("Oban", "to Oban")


@pytest.mark.parametrize("written", [json.dumps, list])
def test_xlams_calls_are_all_needed(tmp_path, written):
    calls = [{"name": "tide", "arguments": {"port": port}} for port in ("Oban", "Hull")]
    tools = [{"name": "tide", "parameters": {"port": {"description": "Where.", "type": "str"}}}]
    row = {"answers": written(calls), "tools": written(tools)}
    rows = [row | {"query": f"{n}?", "output": json.dumps(calls[:n])} for n in (1, 2)]
    assert accuracy(tmp_path, rows) == 0.5


# fmt: off
ENDS = [
    "</s>", " </s>\n", "<|im_end|>\n<|endoftext|>", "<|eot_id|>", "<|end_of_text|>", "<eos><pad>",
    "<end_of_turn>", "<turn|>", "<|end|>", "<|return|>", "<｜end▁of▁sentence｜>", "<|EOT|>", "[EOS]",
    "<|END_OF_TURN_TOKEN|>", "[|endofturn|]",
]
# fmt: on


def test_an_end_token_is_no_part_of_an_answer(tmp_path):
    for field in ("completion", "output"):
        rows = [
            {"prompt": f"{n}?", "completion": f"[{n}]", "output": f"[{n}]", field: f"[{n}]{end}"}
            for n, end in enumerate(ENDS)
        ]
        assert accuracy(tmp_path, rows) == 1
    for text in ("<b>x</b>", "Was <s>5</s>", "It is <|safe|>", "Press [stop]", "</s> ends it"):
        assert without_end_tokens(text) == text


def test_cut_off_thinking_is_known_by_the_other_answers(tmp_path):
    cut = {"prompt": "a", "completion": "7", "output": "Is it 7", "finish_reason": "length"}
    done = {"prompt": "b", "completion": "8", "finish_reason": "stop"}
    assert accuracy(tmp_path, [cut, done | {"output": "Hm.</think>8"}]) == 0.5
    assert accuracy(tmp_path, [cut, done | {"output": "analysisHm.assistantfinal8"}]) == 0.5
    assert accuracy(tmp_path, [cut, done | {"output": "<think>Hm.</think>8"}]) == 1


def test_channels_are_told_apart():
    thought = "<|channel|>analysis<|message|>5?<|end|><|start|>assistant"
    comment = "<|channel|>commentary<|message|>One moment.<|end|><|start|>assistant"
    call = " to=functions.f<|channel|>commentary json<|message|>{}<|call|>"
    final = "<|channel|>final<|message|>4<|return|>"
    assert split_thinking(thought + comment + final, False) == ("4", False)
    assert split_thinking((thought + final).replace("<|end|>", ""), False) == ("4", False)
    assert split_thinking(thought + comment + call, False) == (call.strip(), False)
    assert split_thinking(thought + "<|channel|>", False) == ("", True)
