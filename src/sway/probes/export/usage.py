"""Whether an export is used as the fine-tune was: the same token ids and stop tokens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple

from sway.errors import listing
from sway.models.requests import Columns
from sway.probes.criteria import Holds
from sway.results.record import Record
from sway.stats.arrays import shared_start
from sway.suite.items import Item

Decode = Callable[[Sequence[int]], str]
_SHOWN = 6
_DATE_FORMATS = ("%d %b %Y", "%d %B %Y", "%Y-%m-%d", "%B %d, %Y", "%b %d, %Y")
_DATE_TOKENS = 4
"""By so many tokens the lengths of two dates may differ."""


class Difference(Record):
    """The first place at which the export reads other tokens than the fine-tune."""

    id: str
    position: int
    ft_ids: list[int]
    export_ids: list[int]
    ft_text: str
    export_text: str


class Token(NamedTuple):
    """A token of the fine-tune's, and where it first occurs."""

    piece: str
    item: str
    position: int


@dataclass(frozen=True)
class Usage:
    criterion: Holds
    difference: Difference | None = None
    lacks_stop_token: bool = False

    @property
    def is_wrong(self) -> bool:
        return not self.criterion.condition and self.criterion.otherwise == "fail"


def failed(name: str, said: str, difference: Difference | None = None) -> Usage:
    return Usage(Holds(name=name, condition=False, fails=said), difference)


def _first(name: str, ours: list[int], theirs: list[int], decode: Decode) -> Difference:
    at = shared_start(ours, theirs)
    one, other = ours[at : at + _SHOWN], theirs[at : at + _SHOWN]
    texts = {"ft_text": decode(one), "export_text": decode(other)}
    return Difference(id=name, position=at, ft_ids=one, export_ids=other, **texts)


def other_vocabulary(vocabulary: dict[int, Token], decode: Decode) -> Usage | None:
    """The export's text for each of the fine-tune's ids. Alone, one may lose a leading space."""
    for n, (piece, name, at) in vocabulary.items():
        if (own := decode([n])).strip() != piece.strip():
            return failed(
                "tokenizer",
                f"the export has another vocabulary: token {n} is {piece!r} for the fine-tune, "
                f"and {repr(own) if own else 'unknown'} for the export",
                Difference(
                    id=name, position=at, ft_ids=[n], export_ids=[n], ft_text=piece, export_text=own
                ),
            )
    return None


def same_prompts(
    items: Sequence[tuple[str, Item]], ft: Columns, export: Columns, decode: Decode, day: str | None
) -> Usage:
    """`day` is the date that the fine-tune's template was given, if it asks for one."""
    if "prompt_ids" not in export:
        return _same_lengths(items, ft, export, _DATE_TOKENS if day else 0)
    pairs = zip(items, ft["prompt_ids"], export["prompt_ids"], strict=True)
    differing = [
        (name, item, ours.tolist(), theirs.tolist())
        for (name, item), ours, theirs in pairs
        if ours.tolist() != theirs.tolist()
        and not (day and _only_the_date(decode(ours), decode(theirs), day))
    ]
    if not differing:
        holds = "it reads the same token ids"
        return Usage(Holds(name="token_ids", condition=True, holds=holds, fails=""))
    name, item, ours, theirs = differing[0]
    first = _first(name, ours, theirs, decode)
    ended = theirs[:-1] == ours and theirs[-1] in ft["stop_tokens"][0]
    added = ours[1:] == theirs or theirs[1:] == ours or ended  # a BOS or an EOS
    same_text = added or decode(ours) == decode(theirs) or not item.is_chat
    return failed(
        "tokenizer" if same_text else "chat_template",
        f"the export reads other tokens than the fine-tune in {len(differing):,} of {len(items):,} "
        f"prompts. From token {first.position}, the fine-tune reads {first.ft_text!r} "
        f"{first.ft_ids}, and the export {first.export_text!r} {first.export_ids}",
        first,
    )


def _only_the_date(ours: str, theirs: str, day: str) -> bool:
    """An engine gives its template the real date, in its own time zone."""
    days = [date.today() + timedelta(shift) for shift in (0, -1, 1)]
    fixed = date.fromisoformat(day)
    return ours != theirs and any(
        theirs.replace(today.strftime(form), fixed.strftime(form), 1) == ours
        for today in days
        for form in _DATE_FORMATS
    )


def _same_lengths(
    items: Sequence[tuple[str, Item]], ft: Columns, export: Columns, slack: int
) -> Usage:
    pairs = zip(items, map(len, ft["prompt_ids"]), export["prompt_tokens"], strict=True)
    differing = [(item, a, b) for (_, item), a, b in pairs if b and abs(a - b) > slack]
    if not export["prompt_tokens"].any():
        said = "the server does not say what it reads, so its chat template cannot be checked"
        return Usage(Holds(name="token_ids", condition=False, fails=said, otherwise="warn"))
    if not differing:
        holds = "its prompts have the same lengths; the server does not show their token ids"
        return Usage(Holds(name="token_ids", condition=True, holds=holds, fails=""))
    item, ours, theirs = differing[0]
    return failed(
        "chat_template" if item.is_chat else "tokenizer",
        f"the server reads another number of tokens than the fine-tune in {len(differing):,} of "
        f"{len(items):,} prompts: {theirs:,} in the first, where the fine-tune reads {ours:,}",
    )


def same_stops(ft: Columns, theirs: Sequence[int], pieces: dict[int, str]) -> Usage:
    """A further stop token matters only if the fine-tune writes it within an answer."""
    ours = ft["stop_tokens"][0].tolist()
    written = {token for ids in ft["token_ids"] for token in ids.tolist()}
    missing = [token for token in ours if token not in theirs]
    early = [token for token in theirs if token not in ours and token in written]

    def named(tokens: Sequence[int]) -> str:
        return listing(f"{pieces.get(token, 'a token')} ({token})" for token in tokens)

    if used := [token for token in missing if token in written]:
        return failed(
            "stop_tokens",
            f"the export does not stop on {named(used)}, with which the fine-tune ends its answers",
        )
    if early and (ft["finish"] == "stop").mean() < 0.5:
        said = (
            f"the export stops on {named(early)}, and the fine-tune writes that and goes on. The "
            "export is probably right: add that token to the generation_config.json of the "
            "adapter's base, or of the full fine-tune"
        )
        return Usage(Holds(name="stop_tokens", condition=False, fails=said, otherwise="warn"))
    if early:
        return failed(
            "stop_tokens",
            f"the export stops on {named(early)}, which the fine-tune writes within its answers",
        )
    criterion = Holds(
        name="stop_tokens",
        condition=not missing,
        holds="it stops on the same tokens",
        fails=f"the export does not stop on {named(missing)}, as the fine-tune does, though no "
        "answer here ends so",
        otherwise="warn",
    )
    return Usage(criterion, lacks_stop_token=bool(missing))
