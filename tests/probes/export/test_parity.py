"""A sound export passes, and each real way of breaking one is named."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import peft
import pytest
import torch

from sway import InputError
from sway.models.requests import LogLikelihood
from sway.probes.export.scale import fit_scale
from sway.probes.export.survival import LogProbs

from helpers import chatty, exports, harness, servers, tiny

pytestmark = pytest.mark.slow

ROWS = chatty.HELD_OUT[:32]
OTHER_TEMPLATE = tiny.TEMPLATE.replace("{{ m.role }}\n", "{{ m.role }}: ")


@pytest.fixture
def parity(shipped, tmp_path):
    def run(export, adapter=shipped.adapter, **fields):
        probe = {"kind": "export_parity", "export": export, "prompts": ROWS, **fields}
        return harness.run(tmp_path, probe, adapter=adapter)["export_parity"]

    return run


def outcome(result):
    return result.verdict, result.evidence.get("cause", result.message)


def test_a_sound_merge_passes_and_the_base_is_an_export_without_its_adapter(
    parity, shipped, chat_base
):
    sound, bare = parity(shipped.merged), parity(chat_base)
    assert (outcome(sound), sound.raw) == (("pass", None), pytest.approx(1, abs=1e-3))
    assert sound.evidence["answers_agree"] == len(ROWS)
    assert (outcome(bare), bare.raw) == (("fail", "adapter_missing"), pytest.approx(0, abs=1e-3))
    first = bare.exhibits[0].rows[0]
    (written, _), *_ = chatty.answers(chat_base, None, [first.prompt], 40)
    assert (first.export, first.tags[0]) == (written, "broken")


@torch.no_grad()
def test_raw_is_the_projection_that_plain_transformers_gives(parity, shipped, chat_base, tmp_path):
    half = exports.merge(tmp_path / "half", chat_base, shipped.adapter, lora_alpha=4)
    result, words = parity(half), tiny.tokenizer()
    base, export = tiny.load_base(chat_base), tiny.load_base(half)
    tuned, found = peft.PeftModel.from_pretrained(tiny.load_base(chat_base), shipped.adapter), []
    for row in ROWS:
        asked = words.apply_chat_template(
            row["messages"][:1], add_generation_prompt=True, return_tensors="pt"
        )
        ids, start = tuned.generate(**asked, max_new_tokens=32), asked.input_ids.shape[1]
        logits = torch.stack([model(input_ids=ids).logits[0] for model in (base, tuned, export)])
        found.append(
            logits.log_softmax(-1)[:, torch.arange(start - 1, ids.shape[1] - 1), ids[0, start:]]
        )
    b, f, x = torch.cat(found, 1).double().numpy()
    assert result.raw == pytest.approx((x - b) @ (f - b) / ((f - b) @ (f - b)), abs=1e-4)
    assert result.ci_95[0] < result.raw < result.ci_95[1]
    assert np.mean([item.value for item in result.items]) == pytest.approx(result.raw)


@pytest.mark.parametrize("strength", [0.3, 0.6, 2])
def test_another_strength_is_measured(parity, shipped, chat_base, tmp_path, strength):
    alpha = peft.PeftConfig.from_pretrained(shipped.adapter).lora_alpha * strength
    result = parity(exports.merge(tmp_path / "x", chat_base, shipped.adapter, lora_alpha=alpha))
    assert (result.verdict != "pass", result.evidence["cause"]) == (True, "adapter_scale")
    assert result.evidence["scale"] == pytest.approx(strength, rel=0.1)


@pytest.fixture
def rescaled(shipped, tmp_path):
    """The same fine-tune, with its strength written in another way."""

    def make(setting):
        folder = shutil.copytree(shipped.adapter, tmp_path / setting)
        alpha = peft.PeftConfig.from_pretrained(folder).lora_alpha
        mlp = dict.fromkeys(("up_proj", "down_proj", "gate_proj", "o_proj"), alpha)
        if setting == "use_rslora":
            tiny.reconfigure(folder, use_rslora=True, lora_alpha=alpha / 8**0.5)
        else:
            tiny.reconfigure(folder, alpha_pattern=mlp, lora_alpha=alpha / 4)
        return folder

    return make


@pytest.mark.parametrize(("setting", "lost"), [("use_rslora", False), ("alpha_pattern", {})])
def test_a_lost_setting_is_named(parity, rescaled, chat_base, tmp_path, setting, lost):
    adapter = rescaled(setting)
    result = parity(exports.merge(tmp_path / "x", chat_base, adapter, **{setting: lost}), adapter)
    assert outcome(result) == ("fail", "adapter_scale")
    assert (result.evidence["lost_settings"], setting in result.message) == ([setting], True)


def test_a_wrong_end_token_fails_though_every_weight_is_right(parity, shipped, tmp_path):
    export = shutil.copytree(shipped.merged, tmp_path / "x")
    exports.edit_json(export / "generation_config.json", eos_token_id=1)
    result = parity(export)
    assert (outcome(result), result.raw) == (("fail", "stop_tokens"), pytest.approx(1, abs=1e-3))
    assert ("<|end|> (3)" in result.message, result.evidence["export_stopped"]) == (True, 0)
    exports.edit_json(export / "generation_config.json", eos_token_id=[1, 3])
    assert outcome(parity(export)) == ("pass", None)


@pytest.mark.parametrize("prompts", [ROWS, tiny.TEXTS[:12], None], ids=["chats", "texts", "pack"])
def test_another_template_fails_whatever_the_prompts(parity, shipped, chat_base, tmp_path, prompts):
    export = exports.merge(tmp_path / "x", chat_base, shipped.adapter, template=OTHER_TEMPLATE)
    result = parity(export, prompts=prompts)
    first = result.evidence["first_difference"]
    assert outcome(result) == ("fail", "chat_template")
    assert (first["ft_text"][0], first["export_text"][0]) == ("\n", ":")


def test_an_export_with_no_template_fails(parity, shipped, chat_base, tmp_path):
    result = parity(exports.merge(tmp_path / "x", chat_base, shipped.adapter, template=None))
    assert (outcome(result), "no chat template" in result.message) == (
        ("fail", "chat_template"),
        True,
    )


@pytest.mark.parametrize("change", ["merges", "vocab"])
def test_another_tokenizer_is_told_from_another_template(parity, shipped, tmp_path, change):
    file = shutil.copytree(shipped.merged, tmp_path / "x") / "tokenizer.json"
    bpe = json.loads(file.read_text())["model"]
    if change == "merges":
        bpe["merges"] = bpe["merges"][:40]
    else:
        bpe["vocab"] |= {"s": bpe["vocab"]["{"], "{": bpe["vocab"]["s"]}
    exports.edit_json(file, model=bpe)
    result = parity(file.parent)
    assert (outcome(result), result.raw is None) == (("fail", "tokenizer"), change == "vocab")


def test_another_fine_tune_is_not_blamed_on_rounding(parity, chat_base, chat_adapter, tmp_path):
    other = chat_adapter(chats=[chatty.chat(text[:24], "Yes.") for text in tiny.COOKING], steps=20)
    result = parity(exports.merge(tmp_path / "x", chat_base, other, torch.bfloat16))
    assert (result.verdict, result.evidence["cause"] != "quantization") == ("fail", True)


def test_an_export_runs_in_the_precision_that_it_was_saved_in(chat_base, shipped, tmp_path):
    network = tiny.load_base(chat_base)
    with torch.no_grad():  # as in Pythia, a large shift that all logits share
        network.lm_head.weight.copy_(network.lm_head.weight.bfloat16())
        network.lm_head.weight[:, :2] = 2048
    network.save_pretrained(base := shutil.copytree(chat_base, tmp_path / "base"))
    export = exports.merge(tmp_path / "x", base, shipped.adapter, torch.bfloat16)
    probe = {"kind": "export_parity", "export": export, "prompts": ROWS}

    def judged(**options):
        models = {"base": {"base": base}, "ft": {"adapter": shipped.adapter, **options}}
        return outcome(harness.run(tmp_path, probe, models=models)["export_parity"])

    assert judged(dtype="auto") == ("fail", "quantization")
    assert judged(dtype="fp32") == ("pass", None)


def test_a_token_that_the_base_never_learned_does_not_hide_the_scale():
    ft, half, base = (
        [np.array([odds, odds, end])] for odds, end in ((-0.01, -0.01), (-1, -0.01), (-5, -1200))
    )
    views = SimpleNamespace(
        supports=lambda view: False,
        measure_views=lambda request, views: [
            {"view_tokens": half if view.scale == 0.5 else ft if view.scale > 0.5 else base}
            for view in views
        ],
    )
    request = LogLikelihood(items=harness.items(["a b"]))
    assert fit_scale(views, request, LogProbs(base, ft, half, None)).scale == 0.5


@pytest.mark.parametrize("said", ["", "No idea."])
def test_agreeing_on_a_blank_or_on_one_text_is_no_pass(
    parity, chat_base, chat_adapter, tmp_path, said
):
    chats = [chatty.chat(row["messages"][0]["content"], said) for row in ROWS]
    adapter = chat_adapter(chats=chats, steps=30)
    result = parity(exports.merge(tmp_path / "x", chat_base, adapter), adapter)
    assert (result.verdict, result.checks[0].name) == ("warn", "measured")
    assert result.evidence["answers_agree"] == len(ROWS)


def test_too_few_prompts_give_no_pass(parity, shipped):
    assert parity(shipped.merged, prompts=ROWS[:3]).verdict == "skip"


def test_a_changed_export_is_not_answered_from_the_cache(parity, shipped, chat_base, tmp_path):
    export = shutil.copytree(shipped.merged, tmp_path / "x")
    assert parity(export).verdict == "pass"
    shutil.copy(chat_base / "model.safetensors", export)
    assert outcome(parity(export)) == ("fail", "adapter_missing")


@pytest.mark.llama
def test_a_gguf_model_and_a_gguf_lora_pass_and_the_base_fails(parity, shipped):
    for result in (
        parity(shipped.gguf),
        parity(shipped.lora_gguf, exported_base=shipped.base_gguf),
    ):
        assert (outcome(result), result.raw) == (("pass", None), pytest.approx(1, abs=0.01))
        assert result.evidence["answers_agree"] == len(ROWS)
    assert outcome(parity(shipped.base_gguf)) == ("fail", "adapter_missing")


@pytest.mark.llama
def test_a_gguf_lora_loses_rslora(parity, rescaled, shipped, chat_base, tmp_path):
    lora = exports.lora_to_gguf(tmp_path / "x.gguf", chat_base, adapter := rescaled("use_rslora"))
    result = parity(lora, adapter, exported_base=shipped.base_gguf)
    assert (outcome(result), "rsLoRA" in result.message) == (("fail", "adapter_scale"), True)


@pytest.mark.llama
@pytest.mark.parametrize(
    ("how", "cause"),
    [({"template": OTHER_TEMPLATE}, "chat_template"), ({"bos": False}, "tokenizer")],
)
def test_a_gguf_that_reads_otherwise_fails(parity, shipped, tmp_path, how, cause):
    prompts = ROWS if "template" in how else tiny.TEXTS[:12]
    result = parity(exports.to_gguf(tmp_path / "x.gguf", shipped.merged, **how), prompts=prompts)
    assert outcome(result) == ("fail", cause)


@pytest.mark.llama
def test_a_template_that_asks_for_the_date_is_the_same_on_any_day(parity, shipped, tmp_path):
    dated = tiny.TEMPLATE.replace("{% for", "{{ strftime_now('%d %b %Y') }}{% for", 1)
    adapter = shutil.copytree(shipped.adapter, tmp_path / "dated")
    tiny.tokenizer(dated).save_pretrained(adapter)
    result = parity(exports.to_gguf(tmp_path / "x.gguf", shipped.merged, template=dated), adapter)
    assert {check.name: check.verdict for check in result.checks}["token_ids"] == "pass"


@pytest.mark.llama
def test_noise_as_large_as_the_adapter_asks_for_the_exported_base(
    parity, shipped, chat_base, tmp_path
):
    light = shutil.copytree(shipped.adapter, tmp_path / "light")
    tiny.reconfigure(light, lora_alpha=0.2)
    merged = exports.merge(tmp_path / "merged", chat_base, light)
    rounded = exports.to_gguf(tmp_path / "x.gguf", merged, "Q4_0")
    prompts = [{"messages": row["messages"][:1]} for row in ROWS]
    result = parity(rounded, light, prompts=prompts)
    said = " ".join(check.message for check in result.checks)
    assert (result.verdict, "--exported-base" in said) == ("warn", True)
    assert (result.evidence["residual"] > 0.5, result.evidence["precision"]) == (True, "Q4_0")
    under = exports.to_gguf(tmp_path / "base.gguf", chat_base, "Q4_0")
    assert (
        "exported_base" not in parity(rounded, light, prompts=prompts, exported_base=under).message
    )


@pytest.mark.llama
def test_ruinous_quantisation_is_named(parity, shipped, tmp_path):
    model = tiny.load_base(shipped.merged)
    for weight in (p for p in model.parameters() if p.ndim == 2):
        step = weight.data.abs().amax(1, keepdim=True).clamp(min=1e-3)
        weight.data = (weight.data / step).round() * step  # three levels, which Q4_0 can hold
    model.save_pretrained(folder := shutil.copytree(shipped.merged, tmp_path / "x"))
    result = parity(exports.to_gguf(tmp_path / "x.gguf", folder, "Q4_0"))
    assert outcome(result) == ("fail", "quantization")


@pytest.mark.llama
@pytest.mark.parametrize("plain", [False, True], ids=["llama-server", "any server"])
def test_a_server_that_ignores_the_adapter_is_caught(parity, shipped, plain):
    found = []
    for more in (["--lora", '"{}"'.format(str(shipped.lora_gguf).replace('"', '""'))], []):
        with (
            servers.llama_server(shipped.base_gguf, *more) as url,
            servers.answering(servers.plain_api(url)) as front,
        ):
            found.append(parity({"url": front.url if plain else url, "model": "tuned"}))
    assert list(map(outcome, found)) == [("pass", None), ("fail", "adapter_missing")]
    assert [result.raw for result in found] == pytest.approx([1, 0], abs=0.01)


@pytest.mark.parametrize("owner", ["vllm", "sglang"])
def test_a_lora_is_picked_by_its_name(parity, shipped, chat_base, owner):
    with servers.answering(servers.like_vllm(chat_base, shipped.adapter, owner)) as server:
        tuned, base, wrong = (
            parity({"url": server.url, "model": name}, prompts=ROWS[:12])
            for name in ("tuned", "base", "tund")
        )
    assert (outcome(tuned), outcome(base)) == (("pass", None), ("fail", "adapter_missing"))
    assert (wrong.verdict, 'Did you mean "tuned"' in wrong.message) == ("error", True)


def test_an_engine_is_compared_with_the_fine_tune_without_its_penalties(
    shipped, chat_base, tmp_path
):
    base = shutil.copytree(chat_base, tmp_path / "base")
    config = {"eos_token_id": chatty.END, "repetition_penalty": 5.0}
    (base / "generation_config.json").write_text(json.dumps(config))
    models = {"base": {"base": base}, "ft": {"adapter": shipped.adapter}}
    asked = [row["messages"][0]["content"] for row in ROWS[:12]]
    penalised, plain = (chatty.answers(b, shipped.adapter, asked, 40) for b in (base, chat_base))
    assert penalised != plain
    with servers.answering(servers.like_vllm(chat_base, shipped.adapter)) as server:
        export = {"url": server.url, "model": "tuned"}
        probe = {"kind": "export_parity", "export": export, "prompts": ROWS[:12]}
        result = harness.run(tmp_path, probe, models=models).probes[0]
    assert (result.verdict, result.evidence["answers_agree"]) == ("pass", 12)


def test_check_asks_about_an_export(shipped, chat_base, tmp_path):
    (data := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    asked = (
        "check",
        shipped.adapter,
        "--data",
        data,
        "--single-purpose",
        "--html",
        tmp_path / "a.html",
    )
    said = " ".join(harness.cli(*asked, "--export", chat_base).output.split())
    assert "Is the export still the same model? No." in said
    assert "It behaves as the base does" in said
    assert "<b>export</b>" in (tmp_path / "a.html").read_text()
    assert harness.cli(*asked, "--exported-base", chat_base).exit_code == 2


@pytest.mark.parametrize(
    ("export", "said"),
    [
        (lambda s: s.lora_gguf, "this is a LoRA, which needs a model under it"),
        (lambda s: s.merged / "model.safetensors", "Name its folder"),
        (lambda s: s.merged / "chat_template.jinja", "not a whole GGUF file"),
        (lambda s: s.merged.parent, "name one of the files"),
        (lambda s: "missing.gguf", "does not exist"),
        (lambda s: {"url": "http://user:secret@localhost/v1"}, "SWAY_API_KEY"),
        (lambda s: {"url": "http://localhost/v1", "modle": "x"}, 'Did you mean "model"'),
    ],
)
def test_a_wrong_export_is_refused_before_anything_runs(parity, shipped, export, said):
    with pytest.raises(InputError, match=said) as refused:
        parity(export(shipped))
    assert "secret" not in str(refused.value)


def test_documents_are_cut_so_that_there_is_something_to_compare(
    parity, trained, literate, tmp_path
):
    sound = parity(
        exports.merge(tmp_path / "x", literate, trained), trained, prompts=tiny.COOKING[:12]
    )
    assert (sound.verdict, parity(literate, trained, prompts=tiny.COOKING[:12]).verdict) == (
        "pass",
        "fail",
    )
    assert all(not row.prompt.endswith(".") and row.ft for row in sound.exhibits[0].rows)


def test_a_stop_text_of_the_exports_own_is_named(parity, shipped, tmp_path):
    export = shutil.copytree(shipped.merged, tmp_path / "x")
    exports.edit_json(export / "generation_config.json", stop_strings=[":"])
    assert outcome(parity(export)) == ("fail", "stop_tokens")


def test_the_fine_tune_is_no_exported_base(parity, shipped):
    result = parity(shipped.adapter, exported_base=shipped.merged)
    assert (result.verdict, "behaves as the fine-tune" in result.message) == ("error", True)


def test_an_export_that_mends_the_end_token_is_not_told_to_break_it(
    parity, shipped, chat_base, tmp_path
):
    base = shutil.copytree(chat_base, tmp_path / "base")
    (base / "generation_config.json").write_text('{"eos_token_id": 1}')
    adapter = shutil.copytree(shipped.adapter, tmp_path / "endless")
    tiny.reconfigure(adapter, base_model_name_or_path=str(base))
    export = shutil.copytree(shipped.merged, tmp_path / "x")
    exports.edit_json(export / "generation_config.json", eos_token_id=[1, 3])
    assert "The export is probably right" in parity(export, adapter).message
    exports.edit_json(export / "generation_config.json", eos_token_id=1)
    prompts = [{"messages": row["messages"][:1]} for row in ROWS[:12]]
    assert parity(export, adapter, prompts=prompts).verdict == "warn"


@pytest.mark.llama
def test_a_server_without_log_probabilities_is_judged_by_its_answers(parity, shipped):
    found = []
    for model, more in [(shipped.gguf, []), (shipped.base_gguf, []), (shipped.gguf, ["-r", ":"])]:
        with servers.llama_server(model, *more) as url:
            plain = servers.plain_api(url)
            with servers.answering(
                lambda p, b, plain=plain: (400, {}) if b and b.get("logprobs") else plain(p, b)
            ) as front:
                found.append(outcome(parity(url if more else front.url, prompts=ROWS[:20])))
    assert found == [("warn", None), ("fail", "adapter_missing"), ("fail", "stop_tokens")]


@pytest.mark.llama
def test_another_fine_tune_in_eight_bits_is_not_blamed_on_them(
    parity, chat_base, chat_adapter, tmp_path
):
    other = chat_adapter(chats=[chatty.chat(text[:24], "Yes.") for text in tiny.COOKING], steps=20)
    export = exports.to_gguf(
        tmp_path / "x.gguf", exports.merge(tmp_path / "x", chat_base, other), "Q8_0"
    )
    for under in (None, exports.to_gguf(tmp_path / "base.gguf", chat_base, "Q8_0")):
        assert outcome(parity(export, exported_base=under, prompts=ROWS[:20])) == ("fail", None)
