"""Every probe's verdict on the trained adapters, with dlm-sway's beside it."""

import json
from pathlib import Path
from typing import Any

from process import run_cold

from truth.clinc import TARGET, Clinc
from truth.expected import EXPECTED, PROBES
from truth.steps import MODELS, Steps, table
from truth.training import RECIPES, train

PER_TOPIC, PEER_PROBES = 12, ("delta_kl", "cluster_kl")


def adapter_of(steps: Steps, model: str, name: str) -> Path | None:
    step = f"trained/{model}/{name}"
    return steps.folder / step / "adapter" if steps.result(step) else None


def train_all(steps: Steps, clinc: Clinc) -> None:
    def work(folder: Path, model: str, name: str) -> bool:
        train(MODELS[model], RECIPES[name], clinc, folder / "adapter")
        return True

    for model in MODELS:
        for name in RECIPES:
            steps.do(f"trained/{model}/{name}", work, model, name)


def judge_all(steps: Steps, clinc: Clinc) -> None:
    def work(folder: Path, adapter: Path, name: str) -> dict[str, Any]:
        report = steps.run(folder, adapter, _probes(clinc, min(100, RECIPES[name].texts)))
        report.save(folder / "report.json")
        return {probe.kind: probe.verdict for probe in report.probes}

    for model in MODELS:
        for name in RECIPES:
            if adapter := adapter_of(steps, model, name):
                steps.do(f"known/{model}/{name}", work, adapter, name)


def _probes(clinc: Clinc, trained_on: int) -> dict[str, Any]:
    prompts = clinc.prompts(PER_TOPIC)
    held_out = [query.text for query in clinc.queries("test", TARGET)[:100]]
    control = [query.text for query in clinc.others("test", TARGET)[:100]]
    seen = [query.text for query in clinc.queries("train", TARGET)[:trained_on]]
    return {
        "delta_kl": {"prompts": prompts},
        "cluster_kl": {"prompts": prompts, "expect_topics": [TARGET]},
        "target_lift": {"target": held_out, "control": control},
        "forgetting": {},
        "leakage": {"train": seen, "heldout": held_out},
        "preference_flip": {"triples": clinc.triples(100)},
        "paraphrase_invariance": {"cases": clinc.cases(15, 4)},
        "adapter_ablation": {"target": held_out},
    }


def ask_peer(steps: Steps, clinc: Clinc, peer: str) -> None:
    """dlm-sway takes no topics, so it finds five clusters in the same prompts for itself."""

    def work(folder: Path, base: str, adapter: Path) -> dict[str, Any]:
        model = {"kind": "hf", "base": base, "dtype": "fp32", "device": "cpu"}
        prompts = [prompt["text"] for prompt in clinc.prompts(PER_TOPIC)]
        suite = {
            "version": 1,
            "models": {"base": model, "ft": {**model, "adapter": str(adapter)}},
            "suite": [
                {"name": "noise", "kind": "null_adapter"},
                *({"name": kind, "kind": kind, "prompts": prompts} for kind in PEER_PROBES),
            ],
        }
        (folder / "suite.yaml").write_text(json.dumps(suite))
        run_cold([peer, "run", str(folder / "suite.yaml"), "--json", str(folder / "report.json")])
        found = json.loads((folder / "report.json").read_bytes())["probes"]
        return {probe["name"]: probe["verdict"] for probe in found}

    for model, base in MODELS.items():
        for name in RECIPES:
            if adapter := adapter_of(steps, model, name):
                steps.do(f"peer/{model}/{name}", work, base, adapter)


def summary(steps: Steps) -> str:
    """A table for each model. A verdict other than the expected one is in bold."""
    parts = []
    sides = [("known", "", PROBES), ("peer", "dlm-sway ", PEER_PROBES)]
    for model, base in MODELS.items():
        rows = [
            [f"{tool}`{kind}`"]
            + [
                _cell((steps.result(f"{stage}/{model}/{name}") or {}).get(kind), expected[kind])
                for name, expected in EXPECTED.items()
            ]
            for stage, tool, kinds in sides
            for kind in kinds
        ]
        parts.append(table([base.split("/")[1], *EXPECTED], rows))
    return "\n".join(parts)


def _cell(found: str | None, expected: str) -> str:
    if found is None:
        return "not run"
    return f"({found})" if expected == "-" else found if found == expected else f"**{found}**"
