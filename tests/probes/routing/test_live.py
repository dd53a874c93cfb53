import json
import math
import sys

import numpy as np
import peft
import pytest
import torch
import transformers
from scipy.stats import entropy
from torch.overrides import TorchFunctionMode

from sway.errors import InputError
from sway.models.hf.causal import routers
from sway.models.requests import ExpertCounts, Rerouting
from sway.models.views import BASE, FT

from helpers import harness, tiny, tiny_moe

pytestmark = pytest.mark.slow

TEXTS = ["a", *tiny.TEXTS[::3], "Salt the water"]
SHIFT = {"kind": "routing_shift", "prompts": tiny.PROMPTS}
ATLAS = {"kind": "routing_affinity", "prompts": tiny.PROMPTS}
# In older transformers, DeepSeek's router gives only logits, from which the reference cannot choose.
FAMILIES = [
    pytest.param(name, marks=[pytest.mark.newest] * (name == "deepseek_v3"))
    for name in tiny_moe.FAMILIES
]


@pytest.fixture(scope="module")
def moe_of(base_of):
    return lambda family: base_of(family, **tiny_moe.FAMILIES[family])


@pytest.fixture(scope="module")
def moe(moe_of):
    return moe_of("mixtral")


@pytest.fixture(scope="module")
def moe_noise(moe, tmp_path_factory):
    folder = tmp_path_factory.mktemp("moe_noise")
    tiny.save_noise(folder, moe)
    return folder


def reference(model, base, texts=TEXTS):
    words = transformers.AutoTokenizer.from_pretrained(base)
    return [tiny_moe.reference_selections(model, words(text).input_ids) for text in texts]


def counted(selections):
    return [
        [
            [sum(expert in token for token in tokens) for expert in range(tiny_moe.EXPERTS)]
            for tokens in item.values()
        ]
        for item in selections
    ]


def changed(before, after):
    return np.array(
        [
            [np.mean([len(b - a) / len(b) for a, b in zip(x[n], y[n], strict=True)]) for n in x]
            for x, y in zip(before, after, strict=True)
        ]
    )


def check_against_peft(base, folder, config):
    before = reference(tiny.load_base(base), base)
    after = reference(tiny.save_noise(folder, base, config), base)
    measurement = Rerouting(items=harness.items(TEXTS))
    found = harness.open_model(folder).measure(measurement, [FT])[FT]
    assert found["base_counts"].tolist() == counted(before)
    assert found["counts"].tolist() == counted(after)
    assert found["changed"] == pytest.approx(changed(before, after))
    assert found["changed"].mean() > 0.01


@pytest.mark.parametrize("family", FAMILIES)
def test_counts_match_each_prompt_run_alone(family, moe_of):
    base = moe_of(family)
    expected = reference(tiny.load_base(base), base)
    model, measurement = harness.open_model(base=base), ExpertCounts(items=harness.items(TEXTS))
    for mode in (model.mode, "padded"):
        model.mode = mode
        assert any((batch.grid().segments < 0).any() for batch in model.batches(measurement))
        found = model.measure(measurement, [BASE])[BASE]
        assert found["counts"].tolist() == counted(expected)
        assert found["layers"][0].tolist() == list(expected[0])


@pytest.mark.parametrize("family", FAMILIES)
def test_an_attention_adapter_reroutes_as_under_peft(family, moe_of, tmp_path):
    targets = ["kv_proj"] if family == "jetmoe" else ["q_proj", "o_proj"]
    check_against_peft(moe_of(family), tmp_path, tiny.lora(target_modules=targets))


def test_lora_on_experts_and_router_reroutes_as_under_peft(moe, tmp_path):
    parameters = ["experts.gate_up_proj", "experts.down_proj", "gate.weight"]
    config = peft.LoraConfig(r=2, target_modules=[], target_parameters=parameters)
    check_against_peft(moe, tmp_path, config)


def test_retrained_router_and_experts_reroute_as_under_peft(moe, tmp_path):
    check_against_peft(moe, tmp_path, tiny.lora(modules_to_save=["gate", "experts"]))


def test_group_limited_routing_is_not_the_top_of_the_logits(moe_of):
    base = moe_of("deepseek_v3")
    model = harness.open_model(base=base)
    for name, bias in model.network.named_buffers():
        if name.endswith("e_score_correction_bias"):
            bias[4:6] = 10
    found = model.measure(ExpertCounts(items=harness.items(TEXTS)), [BASE])[BASE]
    assert (found["counts"][:, :, 4:6] == found["tokens"][:, None, None]).all()


@pytest.mark.newest
def test_product_key_experts_are_counted(base_of):
    settings = {"is_moe": True, "num_experts": 16, "num_experts_per_tok": 2}
    model = harness.open_model(base=base_of("doge", intermediate_size=16, **settings))
    found = model.measure(ExpertCounts(items=harness.items(TEXTS)), [BASE])[BASE]
    assert found["counts"].shape == (len(TEXTS), 2, 16)
    assert (found["counts"].sum(-1) == 2 * found["tokens"][:, None]).all()


def test_no_layer_waits_for_the_host_and_a_batch_is_copied_once(moe):
    model, reads = harness.open_model(base=moe), []

    class Reads(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            ours = sys._getframe(1).f_code.co_filename == routers.__file__
            if ours and func.__name__ in ("cpu", "item", "tolist", "__int__", "__bool__"):
                reads.append(func.__name__)
            return func(*args, **kwargs or {})

    (batch,) = model.batches(ExpertCounts(items=harness.items(TEXTS)))
    with model.view(BASE), Reads():
        assert len(routers.selections(model, batch)) == 2
    assert reads == ["cpu"]


def test_a_dense_model_is_refused(noise, tmp_path):
    done = harness.cli("run", harness.write_suite(tmp_path, ATLAS, SHIFT, adapter=noise))
    assert done.exit_code == 2
    assert " ".join(done.stdout.split()).count("llama model is dense") == 2


@pytest.mark.parametrize(
    ("fault", "error", "said"),
    [
        ("bypassed", InputError, "no routing was recorded in layer 1"),
        ("no indices", InputError, "layer 1 does not give its experts one list"),
        ("no such expert", InputError, "layer 1 does not give its experts one list"),
        ("overflow", FloatingPointError, "layer 1's router is not finite"),
    ],
)
def test_routing_that_cannot_be_read_is_an_error(moe, fault, error, said):
    model = harness.open_model(base=moe)
    layer = model.network.model.layers[1]
    if fault == "bypassed":
        layer.mlp.forward = lambda hidden: hidden
    elif fault == "no indices":
        layer.mlp.experts.forward = lambda hidden: hidden
        layer.mlp.forward = layer.mlp.experts.__call__
    elif fault == "no such expert":
        layer.mlp.experts.forward = lambda hidden, chosen: hidden
        layer.mlp.forward = lambda x: layer.mlp.experts(x, torch.full_like(x[..., :2], 99).long())
    else:
        layer.post_attention_layernorm.weight.data.fill_(torch.inf)
    with pytest.raises(error, match=said):
        model.measure(ExpertCounts(items=harness.items(TEXTS)), [BASE])
    assert not layer.mlp.experts._forward_hooks


def test_live_runs_read_back_to_the_same_result(moe, tmp_path):
    awkward = ["../up", "Case", "case", "two_words", "naïve: 1/2"]
    names = dict(zip(dict.fromkeys(p["topic"] for p in tiny.PROMPTS), awkward, strict=True))
    prompts = [{"text": p["text"], "topic": names[p["topic"]]} for p in tiny.PROMPTS]
    prompts[0]["group"] = prompts[1]["group"] = "pair"
    prompts += [prompts[5]] * 4
    out = tmp_path / "out"
    stats = out / "routing_affinity" / "stats"
    stats.mkdir(parents=True)
    (stats / "stale_0.txt").write_text("0 0 5\n")
    suite = harness.write_suite(
        tmp_path, {**ATLAS, "prompts": prompts}, models={"base": {"base": moe}}
    )
    assert harness.cli("run", suite, "--out", out).exit_code == 0
    (live,) = json.loads((out / "report.json").read_text())["probes"]
    report = harness.run(tmp_path, {"kind": "routing_affinity", "stats": stats})
    again = report["routing_affinity"].model_dump(mode="json")
    assert again | {"duration_s": 0} == live | {"duration_s": 0}
    assert live["evidence"]["categories"] == sorted(awkward)
    assert any("does not list stale_0.txt" in note for note in report.notes)
    assert len({path.name.lower() for path in stats.glob("*.txt")}) == len(prompts) + 1
    saved = json.loads((stats.parent / "experts.json").read_text())
    assert saved == {key: live["evidence"][key] for key in ("categories", "experts")}


def test_live_affinity_finds_real_topics_and_not_arbitrary_ones(moe, tmp_path):
    rng = np.random.default_rng(0)
    alphabets = ["0123", "wxyz", "!?;:"]
    texts = ["".join(rng.choice(list(letters), 40)) for letters in alphabets for _ in range(6)]
    real = [{"text": text, "topic": f"t{i // 6}"} for i, text in enumerate(texts)]
    mixed = [{"text": text, "topic": f"t{i % 3}"} for i, text in enumerate(texts)]
    probes = [{**ATLAS, "name": n, "prompts": p} for n, p in (("real", real), ("mixed", mixed))]
    report = harness.run(tmp_path, *probes, models={"base": {"base": moe}})
    assert (report["real"].verdict, report["mixed"].verdict) == ("pass", "fail")


def test_the_view_is_the_fine_tune_unless_the_base_is_asked_for(moe, moe_noise, tmp_path):
    views = [{**ATLAS, "name": view, "view": view} for view in ("base", "ft")]
    tuned = harness.run(tmp_path, ATLAS, *views, adapter=moe_noise)
    plain = harness.run(tmp_path, ATLAS, models={"base": {"base": moe}})
    assert tuned["routing_affinity"].evidence == tuned["ft"].evidence != tuned["base"].evidence
    assert plain["routing_affinity"].evidence == tuned["base"].evidence
    with pytest.raises(InputError, match="there is no fine-tune"):
        harness.run(tmp_path, views[1], models={"base": {"base": moe}})


def test_shift_passes_a_trained_adapter_and_not_noise(base_of, tmp_path):
    settings = {"initializer_range": 0.05, "hidden_size": 64, **tiny_moe.FAMILIES["mixtral"]}
    base = tiny.save_base(tmp_path / "base", "mixtral", **settings)
    tiny.fit(base, tiny.load_base(base), base, tiny.OTHER, steps=80, rate=3e-3)
    config = tiny.lora(r=8, target_modules=["q_proj", "k_proj", "v_proj", "o_proj"])
    trained = tiny.train(tmp_path / "trained", base, tiny.COOKING, config=config)
    tiny.save_noise(tmp_path / "noise", base, config)
    learned = harness.run(tmp_path, SHIFT, adapter=trained)["routing_shift"]
    random = harness.run(tmp_path, SHIFT, adapter=tmp_path / "noise")["routing_shift"]
    assert (learned.verdict, random.verdict) == ("pass", "fail")
    assert random.raw > 0.01
    assert (learned.null.method, learned.null.scale) == ("matched_adapters", "arcsin")


def test_shift_evidence_matches_a_plain_reference(moe, moe_noise, tmp_path):
    result = harness.run(tmp_path, SHIFT, adapter=moe_noise)["routing_shift"]
    tuned = peft.PeftModel.from_pretrained(tiny.load_base(moe), moe_noise).eval()
    before, after = (reference(model, moe, tiny.TEXTS) for model in (tiny.load_base(moe), tuned))
    shares = changed(before, after)
    assert result.raw == pytest.approx(shares.mean())
    assert result.ci_95[0] < result.raw < result.ci_95[1]
    assert [item.value for item in result.items] == pytest.approx(shares.mean(1))
    topics = np.array([prompt["topic"] for prompt in tiny.PROMPTS])
    by_topic = {row["topic"]: row["shift"] for row in result.evidence["by_topic"]}
    assert by_topic == pytest.approx({topic: shares[topics == topic].mean() for topic in topics})
    for index, layer in enumerate(result.evidence["by_layer"]):
        assert layer["shift"] == pytest.approx(shares[:, index].mean())
        for key, selections in (("balance_before", before), ("balance_after", after)):
            loads = np.sum(counted(selections), 0)[index]
            assert layer[key] == pytest.approx(
                {
                    "entropy": entropy(loads) / math.log(len(loads)),
                    "max_load": loads.max() / loads.mean(),
                    "unused": (loads == 0).sum(),
                }
            )


def test_an_adapter_after_the_last_router_reroutes_nothing(moe, tmp_path):
    config = tiny.lora(target_modules=["lm_head"])
    tiny.save_noise(tmp_path / "head", moe, config, save_embedding_layers=False)
    result = harness.run(tmp_path, SHIFT, adapter=tmp_path / "head")["routing_shift"]
    assert (result.verdict, result.raw, result.z_score) == ("fail", 0, None)
    assert "no token changed its experts" in result.message


@pytest.mark.parametrize("family", FAMILIES)
def test_gates_are_the_weights_that_the_routers_give(family, moe_of):
    base = moe_of(family)
    plain, ids = tiny.load_base(base), transformers.AutoTokenizer.from_pretrained(base)(TEXTS[1])
    totals = []

    def keep(_module, _inputs, output):
        floats = [p for p in output if torch.is_tensor(p) and p.is_floating_point()]
        chosen = [p for p in floats if p.numel() == tiny_moe.TOP_K * len(ids.input_ids)]
        totals.append((chosen or floats)[0].sum().item())

    for name, module in plain.named_modules():
        if name.endswith((".gate", ".router")) and "attention" not in name:
            module.register_forward_hook(keep)
    plain(input_ids=torch.tensor([ids.input_ids]))
    request = ExpertCounts(items=harness.items(TEXTS), gates=True)
    found = harness.open_model(base=base).measure(request, [BASE])[BASE]
    assert found["gates"][1].sum(1) == pytest.approx(totals, rel=1e-4)
    assert ((found["gates"] > 0) == (found["counts"] > 0)).all()


@pytest.mark.parametrize("tokens", ["generated", "all"])
@pytest.mark.usefixtures("short_prefixes_pay")
def test_generated_tokens_route_as_they_do_while_they_are_written(moe, tmp_path, tokens):
    plain, words = tiny.load_base(moe), transformers.AutoTokenizer.from_pretrained(moe)
    shared = " ".join(tiny.TEXTS[:2])  # long enough for a pass of its own
    prompts = {topic: [f"{shared} {t}" for t in tiny.TEXTS[n:12:2]] for n, topic in enumerate("ab")}
    counts, gates = np.zeros((2, 2, 6, 2, tiny_moe.EXPERTS))
    for index in np.ndindex(2, 6):
        asked = words(prompts["ab"[index[0]]][index[1]], return_tensors="pt").input_ids
        written, routed = plain.generate(asked, max_new_tokens=5, do_sample=False), []
        hooks = [
            layer.mlp.gate.register_forward_hook(lambda *seen, keep=routed.append: keep(seen[2]))
            for layer in plain.model.layers
        ]
        plain(written)
        start = asked.shape[1] * (tokens == "generated")
        for layer, ((_, weights, chosen), hook) in enumerate(zip(routed, hooks, strict=True)):
            np.add.at(counts[*index, layer], chosen[start:].numpy(), 1)
            np.add.at(
                gates[*index, layer], chosen[start:].numpy(), weights[start:].detach().numpy()
            )
            hook.remove()
    fields = {"tokens": tokens, "max_new_tokens": 5, "min_count": 1, "min_runs": 1}
    probe = ATLAS | fields | {"prompts": prompts}
    (result,) = harness.run(tmp_path, probe, models={"base": {"base": moe}}).probes
    saliency = (gates / gates.sum(-1, keepdims=True)).mean((0, 1))
    assert len(result.evidence["experts"]) == np.count_nonzero(counts.sum((0, 1)))
    for expert in result.evidence["experts"]:
        at = ..., expert["layer"], expert["expert"]
        assert expert["total"] == counts[at].sum()
        assert expert["saliency"] == pytest.approx(saliency[at], rel=1e-4)
        assert expert["mean_gate"] == pytest.approx(gates[at].sum() / counts[at].sum(), rel=1e-4)
