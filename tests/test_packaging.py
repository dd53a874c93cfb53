"""sway installs into the environment that trained the model."""

import tomllib

import pytest
from packaging.requirements import Requirement

from helpers import tiny

PROJECT = tomllib.loads((tiny.ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = [PROJECT["optional-dependencies"][name] for name in ("datasets", "engines", "quantize")]
RANGES = {
    (needed := Requirement(line)).name: needed.specifier
    for lines in (PROJECT["dependencies"], *EXTRAS)
    for line in lines
}
# The versions that each release pins, or else the newest that it allows, from its metadata.
TRAINERS = {
    "axolotl 0.19.0": (
        "accelerate==1.13.0 bitsandbytes==0.50.2 datasets==4.8.4 huggingface-hub==1.17.0 "
        "packaging==26.0 peft==0.20.0 pydantic==2.12.5 pyyaml==6.0.3 torch==2.13.0 "
        "transformers==5.16.1 typer==0.25.1"
    ),
    "llamafactory 0.9.5": "accelerate==1.11.0 datasets==4.0.0 peft==0.18.1 transformers==5.6.0",
    "unsloth 2026.10.9": "datasets==4.8.5 torch==2.14.1 transformers==5.17.0",
}


@pytest.mark.parametrize("trainer", TRAINERS)
def test_the_ranges_admit_a_trainers_pins(trainer):
    pins = dict(pin.split("==") for pin in TRAINERS[trainer].split())
    assert {name: pin for name, pin in pins.items() if pin not in RANGES[name]} == {}
