"""How often pure noise passes the probes that use null adapters.

DATA holds clinc150/. Exits 1 unless all is measured and meets its target.
"""

import json
import random
import shutil
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from benchmarks.shared import dlm_sway
from benchmarks.shared.clinc import TARGET, Clinc, Record
from benchmarks.shared.noise import ALPHA, rate, save_noise
from benchmarks.shared.steps import MODELS, Steps, parser_for, table
from sway.probes.likelihood.common import GENERAL_PACK

TRIALS = {"pythia": 288, "moe": 300, "smol": 12}
PEER_TRIALS = 10
FIRST_SEED = 300
"""Raise it by 300 after choosing a rule on these adapters, so that others measure that rule."""
ITEM_SETS = 6
"""Even ones are uniform (assistant queries); odd ones mix code, prose, sums and languages. After
the first two, they have half the targets and triples, which leaves a null further from normal."""


def judge_all(steps: Steps, clinc: Clinc, only: Collection[str] = ()) -> None:
    def work(folder: Path, model: str, trial: int) -> dict[str, Any]:
        seed = FIRST_SEED + trial
        made = save_noise(MODELS.get(model) or _random_moe(steps), model, seed, folder)
        item_set = trial * ITEM_SETS // TRIALS[model]
        probes = _probes(clinc, item_set)
        if model == "moe":
            probes = {"routing_shift": probes["delta_kl"]}
        probes = {name: fields for name, fields in probes.items() if name in (only or probes)}
        report = steps.run(folder, folder / "adapter", probes, seed=seed)
        shutil.rmtree(folder / "adapter")
        results = {
            probe.name: {
                "verdict": probe.verdict,
                "null_test": {c.name: c.verdict for c in probe.checks}.get("null_adapters"),
                "z": probe.z_score,
            }
            for probe in report.probes
        }
        return {**made, "item_set": item_set, "probes": results}

    for model, count in TRIALS.items():
        for trial in range(count):
            steps.do(f"noise/{model}/{trial}", work, model, trial)


def ask_peer(steps: Steps, clinc: Clinc, command: str) -> None:
    """On the first few of the same adapters, with the same prompts."""

    def work(folder: Path, trial: int) -> dict[str, str]:
        save_noise(MODELS["pythia"], "pythia", FIRST_SEED + trial, folder)
        prompts = [prompt["text"] for prompt in _probes(clinc, 0)["delta_kl"]["prompts"]]
        return dlm_sway.ask(folder, command, MODELS["pythia"], folder / "adapter", prompts)

    for trial in range(PEER_TRIALS):
        steps.do(f"peer/noise/{trial}", work, trial)


def _probes(clinc: Clinc, seed: int) -> dict[str, Any]:
    thinning = 1 if seed < 2 else 2
    if seed % 2:
        texts = _mixed(seed)
        prompts = [{**t, "text": t["text"][: t["text"].rfind(" ", 0, 40)]} for t in texts]
        target = [text["text"][:60] for text in texts[::2]]
    else:
        prompts = clinc.prompts(8, seed)
        target = [query.text for query in clinc.queries("test", TARGET, seed=seed)[:20]]
    return {
        "delta_kl": {"prompts": prompts},
        "cluster_kl": {"prompts": prompts},
        "cluster_kl, expect_topics": {
            "kind": "cluster_kl",
            "prompts": prompts,
            "expect_topics": [prompts[0]["topic"]],
        },
        "cluster_kl, no topics": {"kind": "cluster_kl", "prompts": [p["text"] for p in prompts]},
        "target_lift": {"target": target[::thinning]},
        "preference_flip": {"triples": clinc.triples(24 // thinning, seed)},
        "paraphrase_invariance": {"cases": clinc.cases(8, 1, seed)},
    }


def _mixed(seed: int) -> list[Record]:
    """Eight texts on each of five topics of the built-in pack, code and prose among them."""
    rng, by_topic = random.Random(seed), {}
    for row in json.loads(GENERAL_PACK.read_bytes())["items"]:
        text = row.get("text") or row["prompt"] + row["completion"]
        if " " in text[5:40]:
            by_topic.setdefault(row["topic"], []).append({"text": text, "topic": row["topic"]})
    others = rng.sample(sorted(by_topic.keys() - {"code", "prose"}), 3)
    return [text for topic in ("code", "prose", *others) for text in rng.sample(by_topic[topic], 8)]


def _random_moe(steps: Steps) -> str:
    """Four layers of 16 experts, top 4, untrained. A real MoE is too slow for hundreds of runs."""

    def work(folder: Path) -> bool:
        import torch
        from transformers import AutoTokenizer, MixtralConfig, MixtralForCausalLM

        tokenizer = AutoTokenizer.from_pretrained(MODELS["pythia"])
        config = MixtralConfig(
            vocab_size=len(tokenizer),
            hidden_size=64,
            intermediate_size=64,
            num_hidden_layers=4,
            num_attention_heads=4,
            num_key_value_heads=4,
            num_local_experts=16,
            num_experts_per_tok=4,
            initializer_range=0.1,
        )
        torch.manual_seed(0)
        MixtralForCausalLM(config).save_pretrained(folder / "model")
        tokenizer.save_pretrained(folder / "model")
        return True

    while not steps.result("moe"):  # another copy may be making it
        steps.do("moe", work)
    return str(steps.folder / "moe" / "model")


def summary(steps: Steps) -> tuple[str, bool]:
    """The table, and whether every trial is done and no rate is clearly over 1%."""
    trials = [steps.result(f"noise/{m}/{t}") for m, count in TRIALS.items() for t in range(count)]
    by_kind: dict[str, list[Any]] = {}
    for trial in filter(None, trials):
        for kind, result in trial["probes"].items():
            by_kind.setdefault(kind, []).append(result)
    rows, met = [], all(trials)
    for kind, results in by_kind.items():
        judged = [result for result in results if result["verdict"] != "skip"]
        rows.append([f"`{kind}`"])
        for key, among in (("verdict", judged), ("null_test", results)):
            said, low = rate([result[key] for result in among])
            rows[-1].append(said)
            met = met and low <= ALPHA
        met = met and all(result["verdict"] != "error" for result in results)
    if theirs := list(filter(None, (steps.result(f"peer/noise/{t}") for t in range(PEER_TRIALS)))):
        rows += [[f"dlm-sway `{k}`", rate([r[k] for r in theirs])[0], ""] for k in dlm_sway.PROBES]
    header = ["Probe", "Passed, of those not skipped (95% interval)", "Beat the null adapters"]
    return table(header, rows), met


def main() -> int:
    parser = parser_for(__doc__, "verdicts")
    parser.add_argument("--peer", help="dlm-sway's own `sway` command")
    parser.add_argument("--probes", nargs="*", default=(), help="judge with these only")
    arguments = parser.parse_args()
    steps, clinc = Steps(arguments.work), Clinc(arguments.data)
    judge_all(steps, clinc, arguments.probes)
    if arguments.peer:
        ask_peer(steps, clinc, arguments.peer)
    found, met = summary(steps)
    print(found)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
