"""bf16 in safetensors files, for readers that do without torch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def enable_bf16(stored_as: str) -> None:
    """Teach NumPy bf16, if that is a safetensors dtype's name. The import takes half a second."""
    if stored_as == "BF16":
        import ml_dtypes  # noqa: F401


def without_bf16(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array
