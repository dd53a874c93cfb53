"""What a result was computed from."""

import platform
from functools import cache
from importlib.metadata import PackageNotFoundError, version

from sway.report.model import ModelProvenance, Provenance
from sway.suite.items import Items
from sway.suite.load import Suite

_LIBRARIES = (
    "numpy",
    "scipy",
    "scikit-learn",
    "torch",
    "transformers",
    "tokenizers",
    "peft",
    "sentence-transformers",
    "bitsandbytes",
)


@cache
def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        try:
            versions[name] = version(name)
        except PackageNotFoundError:
            continue
    return versions


def provenance(suite: Suite, model: ModelProvenance) -> Provenance:
    return Provenance(
        **model.model_dump(),
        suite=suite.source,
        suite_hash=suite.digest,
        data_hashes={
            f"{probe.name}.{field}": value.digest
            for probe in suite.probes
            for field, value in probe
            if probe.enabled and isinstance(value, Items)
        },
        libraries=library_versions(),
        seed=suite.defaults.seed,
    )
