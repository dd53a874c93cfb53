"""Tests for why an export differs from its fine-tune."""

from sway.diagnosis.case import Case
from sway.probes.export.precision import is_coarse, is_exact, is_half, is_quantised
from sway.probes.export.survival import NO_EFFECT
from sway.probes.symptoms import ExportDiffers

GONE = 0.15
"""A share this near to 0 is no trace of the fine-tune."""
LITTLE_ELSE = 0.5
"""Times the fine-tune's effect. An export that changes more than this is not simply the base."""
MOST_ANSWERS = 0.5
"""Where only answers can be compared: more than this share of them are the base's."""
HALF_ROUNDING, EIGHT_BIT_ROUNDING = 0.1, 0.3
"""Nats a token. Rounding to 16 bits, and to 8, changes a model by less."""
TIMES_THE_NOISE = 3
"""Rounding changes a fine-tune about as much as its base. Far more is another model."""
LEFT_IN_FP32 = 1 / 3
"""Of the export's error. If no more is left in fp32, the 16-bit arithmetic made it."""

Export = Case[ExportDiffers]


def _behaves_otherwise(case: Export) -> bool:
    """A mere doubt about the weights or the answers has no cause to name."""
    return case.verdict == "fail" or any(check.name == "scale" for check in case.checks)


def other_template(case: Export) -> str | None:
    return "Its chat template differs." if case.failed("chat_template") else None


def other_tokenizer(case: Export) -> str | None:
    return "Its tokenizer differs." if case.failed("tokenizer") else None


def other_stop_list(case: Export) -> str | None:
    only_that = case.symptoms.lacks_stop_token and not _behaves_otherwise(case)
    return "Its stop tokens differ." if case.failed("stop_tokens") or only_that else None


def half_arithmetic(case: Export) -> str | None:
    """A few models cannot bear to compute in 16 bits, although their weights can."""
    seen, weights = case.symptoms, case.symptoms.weights
    if not _behaves_otherwise(case) or not is_half(seen.precision):
        return None
    if weights is None or seen.scale is not None:
        return None
    exact = weights.error_in_fp32()
    if exact is None or exact >= LEFT_IN_FP32 * weights.error:
        return None
    return f"Computing in {seen.precision} has cost that."


def stops_elsewhere(case: Export) -> str | None:
    """For stop texts, and for a server that does not show its stop tokens."""
    seen = case.symptoms
    if not _behaves_otherwise(case) or seen.scale is not None or case.failed("tolerance"):
        return None
    if seen.ends_early or (case.failed("stops") and not seen.shows_stop_tokens):
        return "Its answers do not end where the fine-tune's do."
    return None


def lost_setting(case: Export) -> str | None:
    lost = case.symptoms.lost_settings and _behaves_otherwise(case)
    return "The converter or server ignores that setting." if lost else None


def other_strength(case: Export) -> str | None:
    scaled = any(check.name == "scale" for check in case.checks)
    return "The adapter was applied at another strength." if scaled else None


def is_the_base(case: Export) -> str | None:
    """It follows `other_strength`, so a scale that is left is one of about 0."""
    seen, weights = case.symptoms, case.symptoms.weights
    if not _behaves_otherwise(case):
        return None
    if weights is None:
        gone = seen.share_as_base() > MOST_ANSWERS
    else:
        no_trace = abs(weights.share) < GONE and weights.residual < LITTLE_ELSE
        gone = no_trace or seen.scale is not None
    if not gone:
        return None
    if is_quantised(seen.precision):
        return "It behaves as the base does, as after a merge into quantised weights."
    return "It behaves as the base does."


def serves_the_base(case: Export) -> str | None:
    return is_the_base(case) if case.symptoms.served else None


def rounded(case: Export) -> str | None:
    precision, weights = case.symptoms.precision, case.symptoms.weights
    if not _behaves_otherwise(case) or weights is None:
        return None
    if is_exact(precision) or weights.error < NO_EFFECT:
        return None
    if weights.base_noise is not None:
        explained = weights.error <= max(TIMES_THE_NOISE * weights.base_noise, HALF_ROUNDING)
    elif is_quantised(precision):
        explained = is_coarse(precision) or weights.error < EIGHT_BIT_ROUNDING
    else:
        explained = weights.error < HALF_ROUNDING
    if not explained:
        return None
    to = f" to {precision}" if precision else ""
    return f"Rounding its weights{to} has cost that."


def rounded_to_half(case: Export) -> str | None:
    return rounded(case) if is_half(case.symptoms.precision) else None


def unexplained(case: Export) -> str | None:
    return "No usual cause fits." if case.verdict == "fail" else None
