"""The base of everything that a report holds."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """A part of a report. It holds no NaN or infinity, so that the JSON is strict.

    A key that is added needs a default, so that older reports still meet the schema.
    """

    model_config = ConfigDict(
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    def as_json(self) -> str:
        return self.model_dump_json(indent=2) + "\n"
