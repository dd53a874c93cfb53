"""Save what the installed sway offers and writes, when it is released.

Copy `suite.yaml` and `plugin.py` from the last release's folder to one named for this version, add
whatever is new to them, and run `PYTHONPATH=tests python tests/released/save.py`.
"""

import json
import shutil
import tempfile
from pathlib import Path

from released import surface

import sway

from helpers import exports, labelled, sae_kit, tiny, tiny_moe


def write_data(folder):
    train, heldout, other = tiny.COOKING[:20], tiny.COOKING[20:40], tiny.OTHER[:20]
    cut = [(" ".join(text.split()[:4]), " " + " ".join(text.split()[4:])) for text in train]
    topics = sorted({"cooking", *sorted({row["topic"] for row in tiny.PROMPTS})[:3]})
    tables = {
        "prompts": [
            row for t in topics for row in [r for r in tiny.PROMPTS if r["topic"] == t][:8]
        ],
        "triples": [
            {"question": start, "chosen": end, "rejected": f" {wrong}"}
            for (start, end), wrong in zip(cut, other, strict=True)
        ],
        "cases": [
            {"question": start, "answer": end, "paraphrases": [f"Tip: {start}"]}
            for start, end in cut
        ],
        "examples": [
            {**row, "baseline": "chat", "embedding": [round(x, 2) for x in row["embedding"]]}
            for row in labelled.clusters(36, width=3)
        ],
    }
    sae_kit.save_saelens(folder / "sae", sae_kit.random_tensors(size=8))
    for name, lines in {"train": train, "heldout": heldout, "other": other}.items():
        (folder / f"{name}.txt").write_text("".join(f"{line}\n" for line in lines))
    for name, rows in tables.items():
        (folder / f"{name}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def save(release, work):
    write_data(release / "data")
    shutil.copytree(release, work, dirs_exist_ok=True)
    base = tiny.save_base(work / "base", "mixtral", **tiny_moe.FAMILIES["mixtral"])
    tiny.fit(base, tiny.load_base(base), base, tiny.OTHER, steps=60, rate=3e-3)
    adapter = tiny.train(work / "adapter", base, tiny.COOKING[:20], config=tiny.lora(), rate=1e-2)
    exports.merge(work / "merged", base, adapter)
    (release / "reports").mkdir(exist_ok=True)
    for probe in sway.load_suite(work / "suite.yaml").probes:
        if isinstance(probe, sway.Probe):  # the others have a result in every report
            surface.cli("run", work / "suite.yaml", "--only", probe.name, "--out", work / "out")
            report = json.loads((work / "out" / "report.json").read_text().replace(f"{work}/", ""))
            text = json.dumps(report, separators=(",", ":"))
            (release / "reports" / f"{probe.name}.json").write_text(f"{text}\n")
    shutil.copy(work / "out" / "linear_head" / "head.safetensors", release)
    promised = surface.documented(surface.collect(adapter), Path(__file__).parents[2] / "docs")
    (release / "surface.json").write_text(surface.as_json(promised))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        save(Path(__file__).parent / sway.__version__, Path(scratch))
