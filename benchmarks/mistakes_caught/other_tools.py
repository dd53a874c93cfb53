"""What finetunecheck and modeldiffr say of some of the zoo's models, and how long they take.

    python -m benchmarks.mistakes_caught.other_tools VENV

VENV has both tools. Run benchmarks.mistakes_caught first. Each gets the check that its README
starts with and that needs no judge model, on the merged model. The base is saved in fp32 too, as
sway runs it. What they print is kept in --work, and a run resumes.
"""

import argparse
import os
import shutil
import subprocess
from pathlib import Path

from huggingface_hub import hf_hub_download

from benchmarks.mistakes_caught import making
from benchmarks.mistakes_caught.recipes import FAMILIES
from benchmarks.shared.steps import Steps

FAMILY = "smol"
MODELS = ("trained-well", "end-token-masked", "labels-shuffled")


def export(folder: Path, how: str, adapter: Path) -> bool:
    making.export(folder / "model", FAMILIES[FAMILY], how, adapter)
    own = hf_hub_download(FAMILIES[FAMILY].base, "tokenizer_config.json")
    shutil.copyfile(own, folder / "model" / "tokenizer_config.json")  # for transformers 4
    return True


def _cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def ask(folder: Path, command: list[str]) -> dict[str, float | str]:
    started, own = _cpu_seconds(), {"CUDA_VISIBLE_DEVICES": "", "COLUMNS": "120"}
    done = subprocess.run(
        command, cwd=folder, env=os.environ | own, capture_output=True, text=True, check=False
    )
    (folder / "stderr.txt").write_text(done.stderr, encoding="utf-8")
    return {"seconds": _cpu_seconds() - started, "exit": done.returncode, "said": done.stdout}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("venv", type=Path)
    parser.add_argument("--work", type=Path, default=Path("build/zoo"))
    parser.add_argument("--models", nargs="+", default=MODELS)
    arguments = parser.parse_args()
    steps, programs = Steps(arguments.work), arguments.venv.absolute() / "bin"
    for name in arguments.models:
        adapter = steps.folder / "make" / FAMILY / name / "model"
        steps.do("peers/base", export, "the base, unmerged", adapter)
        steps.do(f"peers/{name}", export, "merged", adapter)
        pair = [str(steps.folder / "peers" / one / "model") for one in ("base", name)]
        for program, command in (("modeldiffr", "audit"), ("ftcheck", "quick")):
            step = f"peers/{name}/{program}"
            steps.do(step, ask, [str(programs / program), command, *pair])
            if found := steps.result(step):
                print(
                    "{0}: {seconds:.0f} s of CPU time, exit code {exit}\n{said}".format(
                        step, **found
                    )
                )


if __name__ == "__main__":
    main()
