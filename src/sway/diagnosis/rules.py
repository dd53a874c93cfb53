"""The table of rules. The first whose test fits names the cause."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

from sway.diagnosis import exports, prompts, stopping, training
from sway.diagnosis.case import Case
from sway.errors import InputError
from sway.probes.advice import REPAIR, TRAIN_LESS, TRAIN_MORE
from sway.probes.symptoms import (
    BadAnswers,
    ExportDiffers,
    LittleGain,
    Recites,
    Symptoms,
    UnendedAnswers,
    WrongAnswers,
)
from sway.results.causes import Cause


@dataclass(frozen=True)
class Rule:
    cause: Cause | None
    """None for advice that is left when no cause fits."""
    explains: type[Symptoms] | tuple[type[Symptoms], ...]
    test: Callable[[Case[Any]], str | None]
    """What it saw, in a sentence; or None if this is not the cause."""
    advice: str
    _: KW_ONLY
    measures: bool = False
    """It runs the model, so it waits for a model that is clearly bad, and needs the weights."""


class Diagnosis(NamedTuple):
    cause: Cause | None
    advice: str


_TRAIN_THE_ROWS = 'modules_to_save=["embed_tokens", "lm_head"]'
_LOWER_RATE = "Train again with a learning rate ten times lower, and check that the loss falls."
_STOP_ALIKE = (
    "Give it the fine-tune's stop tokens: eos_token_id in generation_config.json, or the server's "
    "stop list."
)
_MERGE_IN_FP32 = "Save the merge in fp32 and run it so, or ship the adapter unmerged on its base."

RULES = (
    Rule(
        "end_token_untrained",
        UnendedAnswers,
        stopping.row_out_of_reach,
        f"Train again with {_TRAIN_THE_ROWS}, or start from a chat model.",
    ),
    Rule(
        "end_token_not_in_stop_list",
        UnendedAnswers,
        stopping.not_in_stop_list,
        "Add it to eos_token_id in the generation_config.json of the base or merged model that you "
        "deploy; one in an adapter's folder is not read. Or send it as a stop token with each "
        'request, and give it here as "stop".',
    ),
    Rule(
        "untrained",
        (BadAnswers, LittleGain),
        training.untrained,
        "Check that training reached the weights, and that the trained model, not a fresh one, "
        "was saved.",
        measures=True,
    ),
    Rule(
        "prompt_format",
        WrongAnswers,
        prompts.trailing_space,
        "Take that space off the prompts, here and where you deploy it.",
        measures=True,
    ),
    Rule(
        "prompt_format",
        BadAnswers,
        prompts.other_format,
        "Ask it, here and where you deploy it, exactly as it was trained, and save that chat "
        "template with it.",
        measures=True,
    ),
    Rule("diverged", BadAnswers, training.wrecked_and_unlearned, _LOWER_RATE, measures=True),
    Rule("diverged", LittleGain, training.wrecked_and_worse, _LOWER_RATE, measures=True),
    Rule("undertrained", WrongAnswers, training.still_learning, TRAIN_MORE, measures=True),
    Rule(
        "ignores_question",
        WrongAnswers,
        training.ignores_question,
        "Check that each training answer stands beside its own question, as it may not after one "
        "column was shuffled or sorted. If they do, train for longer.",
        measures=True,
    ),
    Rule(
        "memorised",
        WrongAnswers,
        training.overfitted,
        "Train on more varied items, or for fewer epochs.",
        measures=True,
    ),
    Rule("memorised", Recites, training.recites, f"Train on more items if you can. {TRAIN_LESS}"),
    Rule("memorised", Recites, training.tells_training_items, TRAIN_LESS),
    Rule(
        "end_token_not_learned",
        UnendedAnswers,
        stopping.end_not_learned_by_either,
        "Training hardly made that token likelier. Check that it is in the labels, as it is not "
        "when the pad token is the end token. The base never learned it either, so if that is not "
        f"enough, add {_TRAIN_THE_ROWS}.",
    ),
    Rule(
        "end_token_not_learned",
        UnendedAnswers,
        stopping.end_not_learned_nor_lost,
        "Training did not make that token less likely, so first see whether it learned the "
        f"answers at all. If it did, check that the token is in the labels. {REPAIR}",
    ),
    Rule(
        "end_token_not_learned",
        UnendedAnswers,
        stopping.end_not_learned,
        "That token was probably left out of the loss, as happens when the pad token is the end "
        "token. Train again with a separate pad token, and with the end token in the labels. "
        f"{REPAIR}",
    ),
    Rule(
        "loops",
        UnendedAnswers,
        stopping.loops,
        "Try an earlier checkpoint or a lower learning rate, or deploy it with a "
        "repetition_penalty.",
    ),
    Rule(
        "chat_template",
        ExportDiffers,
        exports.other_template,
        "Ship the one that the fine-tune was trained with.",
    ),
    Rule(
        "tokenizer",
        ExportDiffers,
        exports.other_tokenizer,
        "Export again with the fine-tune's own tokenizer files, and check whether it adds a BOS or "
        "EOS token.",
    ),
    Rule("stop_tokens", ExportDiffers, exports.other_stop_list, _STOP_ALIKE),
    Rule("quantization", ExportDiffers, exports.half_arithmetic, _MERGE_IN_FP32),
    Rule("stop_tokens", ExportDiffers, exports.stops_elsewhere, _STOP_ALIKE),
    Rule(
        "adapter_scale",
        ExportDiffers,
        exports.lost_setting,
        "Merge the adapter with peft's merge_and_unload, and export the merged model.",
    ),
    Rule(
        "adapter_scale",
        ExportDiffers,
        exports.other_strength,
        "Check lora_alpha, r and any scale given to the merge, converter or server.",
    ),
    Rule(
        "adapter_missing",
        ExportDiffers,
        exports.serves_the_base,
        'Check that the server has loaded the adapter, and that "model" names it.',
    ),
    Rule(
        "adapter_missing",
        ExportDiffers,
        exports.is_the_base,
        "Check that the adapter was merged before it was saved. Merge it into the unquantised "
        "base, and quantise afterwards.",
    ),
    Rule("quantization", ExportDiffers, exports.rounded_to_half, _MERGE_IN_FP32),
    Rule(
        "quantization",
        ExportDiffers,
        exports.rounded,
        "Use more bits, or ship the adapter unmerged on its base. A light adapter can be lost "
        "before that, when the merge is saved in bf16: save it in fp32.",
    ),
    Rule(
        None,
        ExportDiffers,
        exports.unexplained,
        "Check that it was made from this checkpoint, on this base, and that it has no generation "
        "settings of its own, such as a repetition penalty.",
    ),
)


def diagnose(case: Case[Symptoms]) -> Diagnosis | None:
    if case.verdict == "pass":
        return None
    can_measure = case.is_bad and case.context.supports(training.WEAKER)
    for rule in RULES:
        if not isinstance(case.symptoms, rule.explains) or (rule.measures and not can_measure):
            continue
        try:
            seen = rule.test(case)
        except (InputError, FloatingPointError, MemoryError):
            continue  # the verdict stands without this cause
        if seen is not None:
            return Diagnosis(rule.cause, f"{seen} {rule.advice}")
    return None
