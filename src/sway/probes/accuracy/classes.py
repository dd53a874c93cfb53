"""Which of a classifier's outputs each label means."""

from collections.abc import Sequence

import numpy as np

from sway.errors import InputError, did_you_mean, listing, plural, quoted
from sway.probes.accuracy.rows import Labelled
from sway.stats.arrays import Ints
from sway.suite.items import Items
from sway.suite.items.values import as_number

_SHORTFALL = 0.2
"""By so much another order of the names must raise accuracy before it is mentioned."""


def is_unnamed(names: Sequence[str]) -> bool:
    return list(names) == [f"LABEL_{index}" for index in range(len(names))]


def _folded(name: str) -> str:
    return " ".join(name.casefold().split()).removesuffix(".0")


def indices_of(rows: Items[Labelled], names: Sequence[str]) -> Ints:
    """By name if every label is one, and else by index."""
    exact = {name: index for index, name in enumerate(names)}
    loose = {_folded(name): index for name, index in exact.items()}
    by_name = [exact.get(row.label, loose.get(_folded(row.label))) for row in rows]
    if None not in by_name:
        return np.array(by_name)
    numbers = [as_number(row.label) for row in rows]
    by_index = [int(n) if n is not None and n in range(len(names)) else None for n in numbers]
    if None not in by_index:
        return np.array(by_index)
    mostly_names = by_name.count(None) < by_index.count(None) or not any(numbers)
    at = (by_name if mostly_names else by_index).index(None)
    found = f"{rows.places[at]}: the label {quoted(rows[at].label)}"
    if not mostly_names:
        raise InputError(
            f"{found} is no index of the model's {plural(len(names), 'output')}, which run from 0 "
            f'to {len(names) - 1}. Correct it, or name the outputs in order with "labels".'
        )
    if is_unnamed(names):
        raise InputError(
            f"{found} is a name, and the fine-tune did not save the names of its "
            f'{plural(len(names), "output")}. Give them in their training order, as "labels" '
            "(--labels A,B,...)."
        )
    raise InputError(
        f"{found} is not one of the model's. {did_you_mean(rows[at].label, names, 'It has')} "
        'If it was trained on other classes, give them in order as "labels" (--labels A,B,...).'
    )


def order_hint(labels: Ints, predicted: Ints, names: Sequence[str]) -> str:
    """Empty unless the model is consistently wrong, as it is if the names are in another order."""
    from scipy.optimize import linear_sum_assignment

    count = len(names)
    table = np.bincount(predicted * count + labels, minlength=count**2).reshape(count, count)
    outputs, meant = linear_sum_assignment(table + np.eye(count) / (count + 1), maximize=True)
    best, now = table[outputs, meant].sum() / len(labels), np.trace(table) / len(labels)
    chance = max(table.sum(0).max(), np.count_nonzero(table.sum(1)) * 2) / len(labels)
    if best < max(now, chance) + _SHORTFALL:
        return ""
    moved = [f"output {i} as {quoted(names[j])}" for i, j in enumerate(meant) if i != j]
    return (
        f"The names may be in another order than in training: accuracy would be {best:.0%} with "
        f'{listing(moved)}. Give the training order as "labels".'
    )
