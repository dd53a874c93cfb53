"""How a suite names a scorer: `match: NAME`, or `match: {name: NAME, OPTION: VALUE}`."""

from typing import Annotated, Any

from pydantic import AfterValidator, ValidationError, ValidationInfo

from sway.errors import InputError
from sway.scorers.function import located, names_a_function
from sway.scorers.registry import scorer_class
from sway.suite import yaml_tree
from sway.suite.context import LoadContext
from sway.suite.problems import explain

AUTO = "auto"


def name_and_options(match: str | dict[str, Any]) -> tuple[str, dict[str, Any]]:
    if isinstance(match, str):
        return match, {}
    return match["name"], {key: value for key, value in match.items() if key != "name"}


def _checked(given: str | dict[str, Any], info: ValidationInfo) -> str | dict[str, Any]:
    try:
        if isinstance(given, str) and given.lstrip().startswith("{"):  # from a flag
            given = yaml_tree.parse(given, "it")
        if isinstance(given, dict) and not isinstance(given.get("name"), str):
            raise ValueError("it needs a name, as in {name: similarity, embedding_model: ID}.")
        name, options = name_and_options(given)
        if name == AUTO and options:
            raise ValueError("auto takes no options. Name the scorer that they are for.")
        if names_a_function(name):
            name = located(name, LoadContext.of(info))
        kind = None if name == AUTO else scorer_class(name)
    except InputError as error:
        raise ValueError(str(error)) from None
    if kind is None:
        return name
    try:
        checked = kind.Options.model_validate(options, context=info.context)
    except ValidationError as error:
        raise ValueError(" ".join(explain(error, kind.Options, options, ""))) from None
    written = checked.model_dump(mode="json", exclude_unset=True)
    return {"name": name, **written} if written else name


MatchField = Annotated[str | dict[str, Any], AfterValidator(_checked)]
