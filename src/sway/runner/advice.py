"""What to do about a fail or a warn: the probe's own advice, and how many items would settle it."""

import shlex

from sway.probes.advice import REPAIR
from sway.probes.base import Finding, Probe
from sway.probes.criteria import SEGMENT_CHECKS
from sway.results.report import Check, ModelProvenance, Verdict
from sway.results.text import number
from sway.suite.models import Models

_OUT_OF_REACH = 100_000
_TO_LABEL = (
    "Run `sway label REPORT.json --out label.html`, label the answers on that page, and add the "
    'file that it saves to "human_labels".'
)
_REPAIRABLE = ("LoRA", "rsLoRA", "DoRA", "DoRA + rsLoRA")


def advice_for(probe: Probe, finding: Finding, checks: list[Check], verdict: Verdict) -> str:
    deciding = [check for check in checks if check.verdict == verdict]
    if verdict not in ("fail", "warn"):
        return ""
    deciding = [check for check in deciding if check.name not in SEGMENT_CHECKS] or deciding
    if deciding[0].name == "measured":  # more items of the same kind would settle nothing
        return finding.advice
    if any(check.items_to_label is not None for check in deciding):
        return _TO_LABEL
    needed = max((check.items_to_settle or 0 for check in deciding), default=0)
    if needed >= _OUT_OF_REACH:
        return (
            "It lies so near the limit that no practical number of items would settle it. Decide "
            "whether that value is acceptable, and set the limit clearly to one side of it."
        )
    if needed:
        more = f"About {int(float(number(needed, 2))):,} independent items in all would settle it."
        return f"{more} {finding.advice}".strip()
    by_check = (probe.advice[check.name] for check in deciding if check.name in probe.advice)
    return finding.advice or next(by_check, probe.advice.get("", ""))


def why_no_repair(model: ModelProvenance) -> str | None:
    """None if `sway repair` takes this kind of adapter."""
    retrain = "Train again with ordinary data mixed in."
    if model.task != "causal":
        return (
            "sway repairs only the adapters of decoder-only language models, and this one's task "
            f"is {model.task}. Train it again."
        )
    if model.method not in _REPAIRABLE:
        return (
            f"{model.method} adapters cannot be repaired, only LoRA, rsLoRA and DoRA. {retrain} "
            "PiSSA and OLoRA can be converted to a plain LoRA, with "
            "save_pretrained(path_initial_model_for_weight_conversion=...)."
        )
    return f"a LoRA on MoE experts cannot be repaired. {retrain}" if model.on_experts else None


def for_these_models(advice: str, models: Models, model: ModelProvenance | None) -> str:
    """After the cache, which knows an adapter by its content and not by its name."""
    if models.adapter is None or model is None or why_no_repair(model):
        return advice.replace(REPAIR, "").strip()
    named = shlex.quote(models.adapter) + (
        f" --base {shlex.quote(models.base)}" if models.base else ""
    )
    return advice.replace(REPAIR, REPAIR.replace("ADAPTER", named))
