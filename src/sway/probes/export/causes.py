"""Why an export's weights differ from the fine-tune's, and what to do about each cause."""

import re

from sway.probes.export.scale import Rescaled
from sway.probes.export.survival import NO_EFFECT, Survival
from sway.probes.export.usage import Cause
from sway.results.text import number

_GONE = 0.15
"""A share this near to 0 is no trace of the fine-tune."""
_ROUNDING = 0.1
"""Nats a token. 16-bit weights differ by less, and 8-bit ones by less than three times that."""
_TIMES_THE_NOISE = 3
"""Rounding changes a fine-tune about as much as its base. Far more is another model."""
_SETTINGS = {"use_rslora": "rsLoRA's scaling (use_rslora)", "alpha_pattern": "its alpha_pattern"}


def is_exact(precision: str | None) -> bool:
    return (precision or "").lower() in ("f32", "fp32")


def is_half(precision: str | None) -> bool:
    return (precision or "").lower() in ("f16", "fp16", "bf16")


def is_quantised(precision: str | None) -> bool:
    return bool(precision) and not (is_exact(precision) or is_half(precision))


def is_coarse(precision: str | None) -> bool:
    """Quantised to fewer than 8 bits, as far as its name tells."""
    return is_quantised(precision) and not re.match(r"Q8|[89]\.|1\d\.", precision or "")


def cause_in_weights(
    survival: Survival, rescaled: Rescaled | None, precision: str | None
) -> Cause | None:
    if rescaled and rescaled.lost:
        return "adapter_scale"
    if (
        abs(survival.share) < _GONE
        and survival.residual < 0.5
        and not (rescaled and rescaled.scale > 0.05)
    ):
        return "adapter_missing"
    if rescaled:
        return "adapter_scale" if rescaled.scale > 0.05 else "adapter_missing"
    if is_exact(precision) or (survival.error < NO_EFFECT):
        return None
    if (noise := survival.base_noise) is not None:
        rounded = survival.error <= max(_TIMES_THE_NOISE * noise, _ROUNDING)
    else:
        rounded = is_coarse(precision) or survival.error < _ROUNDING * (
            1 + 2 * is_quantised(precision)
        )
    return "quantization" if rounded else None


def strength(rescaled: Rescaled) -> str:
    if rescaled.lost:
        lost = " and ".join(_SETTINGS[name] for name in rescaled.lost)
        return f"the export is the adapter without {lost}"
    return f"the export is the fine-tune at {number(rescaled.scale, 2)}× its strength"


def advice(
    cause: Cause | None, rescaled: Rescaled | None, precision: str | None, *, served: bool
) -> str:
    match cause:
        case "chat_template":
            return "Its chat template differs. Ship the one that the fine-tune was trained with"
        case "tokenizer":
            return (
                "Its tokenizer differs. Export again with the fine-tune's own tokenizer files, "
                "and check whether it adds a BOS or EOS token"
            )
        case "stop_tokens":
            return (
                "Give it the fine-tune's stop tokens: eos_token_id in generation_config.json, or "
                "the server's stop list"
            )
        case "adapter_missing":
            where = (
                'Check that the server has loaded the adapter, and that "model" names it'
                if served
                else "Check that the adapter was merged before it was saved"
            )
            erased = (
                ". Merging into quantised weights also rounds an adapter away: merge into the "
                "16-bit base, and quantise afterwards"
            )
            return f"It behaves as the base does. {where}{erased * is_quantised(precision)}"
        case "adapter_scale" if rescaled and rescaled.lost:
            return (
                "The converter or server ignores that setting. Merge the adapter with peft's "
                "merge_and_unload, and export the merged model"
            )
        case "adapter_scale":
            return "Check lora_alpha, r and any scale given to the merge, converter or server"
        case "quantization" if is_half(precision):
            return (
                f"Rounding to {precision} has cost that. Save the merge in fp32 and run it so, or "
                "ship the adapter unmerged on top of the base"
            )
        case "quantization":
            return (
                f"Rounding its weights{f' to {precision}' * bool(precision)} has cost that. Use "
                "more bits, or ship the adapter unmerged on top of the base. A light adapter can "
                "be lost before that, when the merge is saved in bf16: save it in fp32"
            )
    return (
        "No usual cause fits. Check that it was made from this checkpoint, on this base, and that "
        "it has no generation settings of its own, such as a repetition penalty"
    )
