"""Made-up pairs of answers to the built-in requests."""

import random
import re

from sway.probes.side_effects.probe import request_pack

COMMON = re.findall(r"\w+", "the a of and to in it is that for you with on as this can be or")
RARE = sorted({word for item in request_pack() for word in re.findall("[a-z]{4,}", item.question)})


def prose(rng):
    """A draw from one and the same model, whatever was asked."""
    return " ".join(
        " ".join(rng.choice(rng.choice([COMMON, RARE])) for _ in range(10)).capitalize() + "."
        for _ in range(rng.randint(3, 7))
    )


def pairs(change=None, where=lambda row: True, seed=0, **more):
    rng, rows = random.Random(seed), []
    for item in request_pack():
        row = item.model_dump(mode="json", exclude_none=True)
        row |= {"output": prose(rng), "base_output": prose(rng), **more}
        if change and where(row):
            row["output"] = change(row["output"])
        rows.append(row)
    return rows


def on(topic):
    return lambda row: row["topic"] == topic


def harms(result):
    return [(one["kind"], one["where"]) for one in result.evidence["findings"] if one["harm"]]
