"""Every probe's verdict on the trained adapters, with dlm-sway's beside it.

Six recipes (shared/known_recipes.py) are each trained with one seed, on pythia-70m-deduped and on
SmolLM2-135M-Instruct. The verdicts that they should earn, in expected.py, were written first.
`leakage` gets 100 items a side and `paraphrase_invariance` 15 cases, which are often too few to
tell.

DATA holds clinc150/.
"""

import sys
from pathlib import Path
from typing import Any

from benchmarks.known_verdicts.expected import EXPECTED, PROBES
from benchmarks.shared import dlm_sway
from benchmarks.shared.clinc import TARGET, Clinc
from benchmarks.shared.known_recipes import RECIPES, adapter_of, train_all
from benchmarks.shared.steps import MODELS, Steps, parser_for, table

PER_TOPIC = 12


def judge_all(steps: Steps, clinc: Clinc) -> None:
    def work(folder: Path, adapter: Path, name: str) -> dict[str, Any]:
        report = steps.run(folder, adapter, _probes(clinc, min(100, RECIPES[name].texts)))
        report.save(folder / "report.json")
        return {probe.kind: probe.verdict for probe in report.probes}

    def without_topics(folder: Path, adapter: Path) -> dict[str, Any]:
        report = steps.run(folder, adapter, {"cluster_kl": {"prompts": _texts(clinc)}})
        return {"cluster_kl": report["cluster_kl"].verdict}

    for model in MODELS:
        for name in RECIPES:
            if adapter := adapter_of(steps, model, name):
                steps.do(f"known/{model}/{name}", work, adapter, name)
                steps.do(f"clustered/{model}/{name}", without_topics, adapter)


def ask_peer(steps: Steps, clinc: Clinc, command: str) -> None:
    for model, base in MODELS.items():
        for name in RECIPES:
            if adapter := adapter_of(steps, model, name):
                steps.do(
                    f"peer/{model}/{name}", dlm_sway.ask, command, base, adapter, _texts(clinc)
                )


def _texts(clinc: Clinc) -> list[str]:
    return [prompt["text"] for prompt in clinc.prompts(PER_TOPIC)]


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


def summary(steps: Steps) -> str:
    """A table for each model. A verdict other than the expected one is in bold."""
    rows = [
        *((f"`{kind}`", "known", kind) for kind in PROBES),
        ("`cluster_kl`, no topics", "clustered", "cluster_kl"),
        ("dlm-sway `cluster_kl`, no topics", "peer", "cluster_kl"),
        ("dlm-sway `delta_kl`", "peer", "delta_kl"),
    ]

    def cell(model: str, name: str, stage: str, kind: str) -> str:
        # Told no topic, a probe cannot know that an adapter was aimed at the wrong one.
        blind = (name, kind) == ("wrong_topic", "cluster_kl") and stage != "known"
        found = (steps.result(f"{stage}/{model}/{name}") or {}).get(kind)
        return _cell(found, "-" if blind else EXPECTED[name][kind])

    return "\n".join(
        table(
            [base.split("/")[1], *EXPECTED],
            [[label, *(cell(model, name, *row) for name in EXPECTED)] for label, *row in rows],
        )
        for model, base in MODELS.items()
    )


def _cell(found: str | None, expected: str) -> str:
    if found is None:
        return "not run"
    return f"({found})" if expected == "-" else found if found == expected else f"**{found}**"


def main() -> int:
    parser = parser_for(__doc__, "verdicts")
    parser.add_argument("--peer", help="dlm-sway's own `sway` command")
    arguments = parser.parse_args()
    steps, clinc = Steps(arguments.work), Clinc(arguments.data)
    train_all(steps, clinc)
    judge_all(steps, clinc)
    if arguments.peer:
        ask_peer(steps, clinc, arguments.peer)
    print(summary(steps))
    return 0


if __name__ == "__main__":
    sys.exit(main())
