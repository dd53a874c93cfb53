"""The libraries and devices that results depend on."""

import platform
from functools import cache
from importlib.metadata import PackageNotFoundError, version

from sway._version import __version__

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


def describe_environment() -> list[tuple[str, str]]:
    import torch

    versions = library_versions()
    devices = [f"cpu ({torch.get_num_threads()} threads)"]
    for index in range(torch.cuda.device_count()):
        gpu = torch.cuda.get_device_properties(index)
        devices.append(f"cuda:{index} ({gpu.name}, {gpu.total_memory / 2**30:.0f} GiB)")
    if torch.backends.mps.is_available():
        devices.append("mps")
    return [
        ("sway", __version__),
        ("system", f"{platform.system()} {platform.machine()}"),
        *((name, versions.get(name, "not installed")) for name in ("python", *_LIBRARIES)),
        ("devices", ", ".join(devices)),
    ]
