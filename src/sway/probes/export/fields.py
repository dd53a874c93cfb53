"""How a suite or a flag names an export."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Discriminator, Tag, ValidationInfo

from sway.suite.context import LoadContext, PathOrHubId
from sway.suite.engines import Engine
from sway.suite.naming import spelled_out


def _spelled_out(given: Any, info: ValidationInfo) -> Any:
    given = spelled_out(given, LoadContext.of(info))
    if isinstance(given, dict):
        return {key: value for key, value in given.items() if key != "kind"}
    return given


Export = Annotated[
    Annotated[PathOrHubId, Tag("name")] | Annotated[Engine, Tag("engine")],
    Discriminator(lambda given: "engine" if isinstance(given, dict | Engine) else "name"),
    BeforeValidator(_spelled_out),
]
