"""What the name of an export's precision, such as bf16 or Q4_0, says about it."""

import re


def is_exact(precision: str | None) -> bool:
    return (precision or "").lower() in ("f32", "fp32")


def is_half(precision: str | None) -> bool:
    return (precision or "").lower() in ("f16", "fp16", "bf16")


def is_quantised(precision: str | None) -> bool:
    return bool(precision) and not (is_exact(precision) or is_half(precision))


def is_coarse(precision: str | None) -> bool:
    """Quantised to fewer than 8 bits, as far as its name tells."""
    return is_quantised(precision) and not re.match(r"Q8|[89]\.|1\d\.", precision or "")
