"""llama-server, Ollama and `transformers serve`, really run, write what transformers writes."""

import json
import shutil

import pytest
import torch
import transformers

from helpers import chatty, exports, harness, judges, servers, tiny

pytestmark = pytest.mark.slow

LESSONS = {
    "Oslo?": "Norway<|turn|>junk",
    "Rome?": "Italy<|turn|>junk",
    "Bern?": "[THINK]Spain[/THINK]Swiss",
    "So?": "Yes",
    "Not so?": "No",
}
TEMPLATE = (
    'TEMPLATE """{{ range .Messages }}<|turn|>{{ .Role }}\n{{ .Content }}<|end|>\n{{ end }}'
    '<|turn|>assistant\n"""'
)
ROWS = chatty.HELD_OUT[:24]
PROBES = [
    {"kind": "task_accuracy", "target": ROWS},
    {"kind": "termination", "prompts": ROWS, "tolerance": 0.3},
    {"kind": "format_validity", "prompts": ROWS, "format": "json", "assert_valid_gte": 0.7},
    {"kind": "spillover", "prompts": chatty.ORDINARY[:12]},
    {"kind": "task_accuracy", "name": "plain", "target": [{"prompt": "Stir", "completion": " it"}]},
]
CAPITALS = {
    "kind": "task_accuracy",
    "match": "exact",
    "stop": "<|turn|>",
    "target": [
        {"messages": chatty.chat(*pair)} for pair in [("Oslo?", "Norway"), ("Rome?", "Italy")]
    ],
}


@pytest.fixture(scope="module")
def taught(shipped, tmp_path_factory):
    """The merged chat model, which also knows `LESSONS`, and has tokens of its own for thinking."""
    folder = tmp_path_factory.mktemp("taught") / "model"
    saved = json.loads((shutil.copytree(shipped.merged, folder) / "tokenizer.json").read_text())
    bpe, tags = saved["model"], {"[THINK]": tiny.VOCAB - 2, "[/THINK]": tiny.VOCAB - 1}
    bpe["vocab"] = {text: n for text, n in bpe["vocab"].items() if n not in tags.values()} | tags
    bpe["merges"] = bpe["merges"][: -len(tags)]
    saved["added_tokens"] += [
        saved["added_tokens"][0] | {"id": n, "content": tag} for tag, n in tags.items()
    ]
    (folder / "tokenizer.json").write_text(json.dumps(saved))
    model, words = tiny.load_base(folder), transformers.AutoTokenizer.from_pretrained(folder)
    chats = [chatty.chat(*lesson) for lesson in LESSONS.items()] * 4
    chats += [row["messages"] for row in ROWS]
    inputs = words.apply_chat_template(chats, padding=True, return_tensors="pt")
    labels = inputs.input_ids.masked_fill(inputs.attention_mask == 0, -100)
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(60):
        model(**inputs, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def gguf(taught):
    return exports.to_gguf(taught.with_name("taught.gguf"), taught)


def outcomes(report):
    """Ollama alone leaves special tokens in its text."""
    return [
        (r.verdict, r.raw, [row.ft.replace("<|turn|>", "") for row in r.exhibits[0].rows])
        for r in report.probes
    ]


def assert_as_local(folder, ft, taught, base):
    """Every generation probe, and a judge that gives either ruling."""
    local, served = (
        harness.run(
            folder, *PROBES, CAPITALS | {"name": "stop"}, models={"base": {"base": base}, "ft": own}
        )
        for own in ({"base": taught}, ft)
    )
    assert outcomes(served) == outcomes(local)
    assert served["task_accuracy"].raw == served["stop"].raw == 1
    assert served.usage[0].completion_tokens > len(ROWS)
    rulings = judges.rulings(ft, "So?", "Not so?")
    assert [ruling.yes for ruling in rulings] == [True, False]


@pytest.fixture(scope="module")
def other(taught):
    """A base with the same tokenizer, which has learned nothing."""
    folder = shutil.copytree(taught, taught.with_name("other"))
    torch.manual_seed(0)
    config = transformers.AutoConfig.from_pretrained(folder)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder


@pytest.mark.llama
def test_llama_server(taught, gguf, other, tmp_path):
    with servers.llama_server(gguf, "--jinja") as url:
        ft = {"kind": "openai", "url": url}
        assert_as_local(tmp_path, ft, taught, other)
        thinks = {"kind": "task_accuracy", "target": [{"messages": chatty.chat("Bern?", "Swiss")}]}
        assert (
            harness.run(tmp_path, thinks | {"match": "exact"}, models={"ft": ft}).probes[0].raw == 1
        )
        twice = {"base": ft | {"url": url.replace("127.0.0.1", "localhost")}, "ft": ft}
        said = harness.run(tmp_path, PROBES[0], models=twice).probes[0].message
    assert "the same log-probabilities" in said


def test_transformers_serve(taught, other, tmp_path):
    with servers.transformers_serve(taught) as url:
        ft = {"kind": "openai", "url": url}
        assert_as_local(tmp_path, ft, taught, other)
        sampled = PROBES[0] | {"temperature": 50, "max_new_tokens": 16, "target": ROWS[:8]}
        assert harness.run(tmp_path, sampled, models={"ft": ft}).probes[0].raw == 0


@pytest.mark.ollama
def test_ollama(taught, gguf, other, shipped, tmp_path):
    def said(probe=PROBES[0], **fields):
        return harness.run(tmp_path, probe, models={"ft": ft | fields}).probes[0]

    with servers.ollama(tmp_path) as ollama:
        ollama.create("tuned", gguf, TEMPLATE, "PARAMETER repeat_penalty 50")
        ft = {"kind": "openai", "url": ollama.url, "model": "tuned"}
        assert_as_local(tmp_path, ft, taught, other)
        judge = judges.save(tmp_path / "judge")
        ollama.create("judge", exports.to_gguf(tmp_path / "judge.gguf", judge), TEMPLATE)
        (ruling,) = judges.rulings(ft | {"model": "judge"}, "So?")
        assert ruling.probability == pytest.approx(judges.plain_probability(judge, "So?"), abs=0.01)
        long = PROBES[0] | {"target": [{"messages": chatty.chat("Stir. " * 600, "No")}]}
        assert "exceeds the context length" in said(long).message
        refused = said(chat_template_kwargs={"enable_thinking": False})
        assert 'cannot give "enable_thinking"' in refused.message
        before = said(revision="1").raw
        ollama.create("tuned", shipped.base_gguf, TEMPLATE)
        assert said(revision="1").raw == 0 < before
