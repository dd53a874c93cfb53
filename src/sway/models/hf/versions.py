"""All that differs between the versions of transformers and peft that sway runs with."""

import inspect
from importlib.metadata import version
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

PEFT = version("peft")
_FUSING_FROM = Version("0.19")
_TRANSPOSED_BY_DEFAULT_FROM = Version("0.19.1")


def peft_release(named: object) -> Version | None:
    """peft writes a build from git as `0.19.1.dev0@COMMIT`."""
    try:
        return Version(Version(str(named).partition("@")[0]).base_version)
    except InvalidVersion:
        return None


def peft_fuses_experts() -> bool:
    """Whether it loads transformers 4's adapters, which have factors for each single expert."""
    return (peft_release(PEFT) or _FUSING_FROM) >= _FUSING_FROM


def experts_are_out_by_in(experts: Any, release: Version | None = None) -> bool:
    """How a release of peft reads a stack of experts' weights: as (expert, out, in) or as
    (expert, in, out). That decides which factor is A and which is B. None is the installed one."""
    release = release or peft_release(PEFT) or _TRANSPOSED_BY_DEFAULT_FROM
    transposed = bool(getattr(experts, "is_transposed", False))
    if release >= _TRANSPOSED_BY_DEFAULT_FROM:
        return not transposed
    return transposed and release >= _FUSING_FROM


def experts_are_read_as_stored(experts: Any) -> bool:
    """Whether the installed peft takes their inputs for inputs."""
    return experts_are_out_by_in(experts) != bool(getattr(experts, "is_transposed", False))


def sorts_by_expert(block: Any) -> bool:
    """Whether its router gives tokens sorted by expert. Granite's did, before its experts were
    fused."""
    kind = type(block).__name__
    return kind == "JetMoeMoE" or (
        kind.startswith("GraniteMoe") and hasattr(block, "router") and not hasattr(block, "experts")
    )


def longcat_choices(_: list[Any], output: Any) -> tuple[Any, Any]:
    """Its router's indices and weights. Earlier versions give no logits before them."""
    return output[-1], output[-2]


def config_for(auto: Any, config: Any) -> Any:
    """The part of a multimodal config that a text-only class takes. `from_pretrained` picks that
    out in every version, and `from_config` only in newer ones."""
    wanted = getattr(auto._model_mapping.get(type(config), None), "config_class", None)
    return text if type(text := config.get_text_config()) is wanted else config


def loaded_commit(model: Any, revision: str | None) -> str | None:
    """The Hub commit that a live model came from. Newer versions no longer note it in its config,
    but loading it left the revision's commit in the Hub's cache."""
    from huggingface_hub import try_to_load_from_cache

    if noted := getattr(model.config, "_commit_hash", None):
        return str(noted)
    found = try_to_load_from_cache(model.name_or_path, "config.json", revision=revision)
    return Path(found).parent.name if isinstance(found, str) else None


def has_response_parser(tokenizer: Any) -> bool:
    """A `response_template` from transformers 5.13, and a `response_schema` before."""
    return any(getattr(tokenizer, name, None) for name in ("response_template", "response_schema"))


def parse_response(tokenizer: Any, ids: list[int], prompt: list[int], tools: Any) -> Any:
    """The parser sees the prompt from 5.13, and types arguments by their tools from 5.15."""
    known = inspect.signature(tokenizer.parse_response).parameters
    extras = {"prefix": prompt, "tools": tools}
    return tokenizer.parse_response(ids, **{key: extras[key] for key in extras if key in known})
