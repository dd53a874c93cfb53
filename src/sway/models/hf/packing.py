"""Items into batches. The plan depends only on the items and the layout, never on a view."""

import zlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sway.models.hf.batching import Batch, Mode, Piece
from sway.models.hf.tokens import Encoded

ROW_TOKENS = 128
"""Attention costs the square of a row's length, so many short rows beat one long row."""

MIN_PREFIX = 16
MIN_PREFIX_SAVING = 256
"""Tokens that sharing a prefix must save, to pay for its own forward pass."""
MIN_PREFIX_SAVING_ON_CUDA = 2048
"""There the shortest pass takes as long as launching its kernels does."""

BUCKETS_PER_DOUBLING = 8
"""Sizes are rounded up by less than an eighth, and by a twentieth on average."""
WIDTH_STEP = 16
"""CUDA's memory-efficient attention copies a mask whose rows are not so aligned."""

MIN_BORROWED_SHARE = 0.2
"""Of an item's tokens. Chaining items for less would lose more to padding than it saves, unless
they are so short that they fill any gap."""
SHORT_PER_ROW = 8
"""Items are short if so many fit in a row."""

FILLS_A_GPU = 4096
"""Tokens. A batch that has so many gains less by growing than it would lose to padding."""

RUN_BATCHES = 4
"""Items are packed in runs of at most so many batches. Changing an item changes only its run's."""


@dataclass(frozen=True)
class Layout:
    mode: Mode
    batch_tokens: int
    batch_positions: int
    """The most wanted positions in a batch, each of which costs a vocabulary of logits."""
    row_tokens: int = ROW_TOKENS
    share_up_to: int = 0
    """The longest item, and the longest row with its prefix, in which tokens may be shared."""
    rope_switch: int | None = None
    """LongRoPE changes frequencies for a whole batch once any item is longer than this."""
    dense_up_to: int | None = None
    """A longer item runs whole and alone, since sparse attention depends on its row's width."""
    min_prefix_saving: int = MIN_PREFIX_SAVING
    bucket_up_to: int = 0
    """Batches take their shapes from a few buckets, where a row is then no wider than this."""

    def bucket_width(self, width: int) -> int:
        rounded = rounded_up(width, WIDTH_STEP)
        return rounded if rounded <= min(self.bucket_up_to, self.batch_tokens) else width


def rounded_up(size: int, least_step: int = 1, per_doubling: int = BUCKETS_PER_DOUBLING) -> int:
    step = max(least_step, (1 << size.bit_length() - 1) // per_doubling)
    return -(-size // step) * step


class _Chain(NamedTuple):
    """Neighbours in a row, each of which borrows its first tokens from the one before."""

    pieces: list[Piece]
    length: int
    wanted: int


def plan_batches(items: Sequence[Encoded], layout: Layout) -> list[Batch]:
    switch = layout.rope_switch or np.inf
    pieces = [
        # Tokens after the last wanted position cannot affect it, unless they switch LongRoPE.
        Piece(i, item, 0, len(item.ids) if len(item.ids) > switch else int(item.positions[-1]) + 1)
        for i, item in enumerate(items)
    ]
    dense = layout.dense_up_to or np.inf
    sparse = [replace(p, stop=len(p.item.ids)) for p in pieces if len(p.item.ids) > dense]
    batches = [Batch([[piece]]) for piece in sparse]
    pieces = [piece for piece in pieces if len(piece.item.ids) <= dense]
    short = min(switch, layout.share_up_to)
    groups = _by_prefix([piece for piece in pieces if piece.stop <= short], layout)
    for group in filter(None, groups):
        room = layout.share_up_to - group[0].start
        widest = min(layout.bucket_up_to - group[0].start, room)
        within = replace(layout, row_tokens=min(layout.row_tokens, room), bucket_up_to=widest)
        batches += _fill(_chained(group, within, room), within)
    for low, high in ((short, switch), (switch, np.inf)):
        batches += _fill([_alone(piece) for piece in pieces if low < piece.stop <= high], layout)
    return batches


def _by_prefix(pieces: list[Piece], layout: Layout) -> list[list[Piece]]:
    """Groups that start alike, with their shared start cut off, and then the rest."""
    rest: list[Piece] = []
    alike: dict[bytes, list[Piece]] = {}
    for piece in pieces:
        if piece.item.positions[0] >= MIN_PREFIX:
            alike.setdefault(piece.item.ids[:MIN_PREFIX].tobytes(), []).append(piece)
        else:
            rest.append(piece)
    groups = []
    for group in alike.values():
        length = min(_in_common(group[0], piece) for piece in group)
        if length * (len(group) - 1) >= layout.min_prefix_saving:
            groups.append([replace(piece, start=length) for piece in group])
        else:
            rest += group
    return [*groups, rest]


def _in_common(lender: Piece, piece: Piece) -> int:
    """How many of its first tokens an item could take from another. None of them is wanted."""
    length = min(lender.stop, int(piece.item.positions[0]))
    differ = np.flatnonzero(piece.item.ids[:length] != lender.item.ids[:length])
    return int(differ[0]) if len(differ) else length


def _alone(piece: Piece) -> _Chain:
    return _Chain([piece], piece.length, len(piece.item.positions))


def _chained(pieces: list[Piece], layout: Layout, room: int) -> list[_Chain]:
    """Sorted by their tokens, items that start alike are neighbours."""
    chains: list[_Chain] = []
    for piece in sorted(pieces, key=lambda piece: piece.item.ids[: piece.stop].tobytes()):
        if chains:
            last = chains[-1]
            linked = replace(piece, start=_in_common(last.pieces[-1], piece))
            length, wanted = last.length + linked.length, last.wanted + len(piece.item.positions)
            longest = min(max(layout.row_tokens, 2 * piece.length), room, layout.batch_tokens)
            short = piece.length <= layout.row_tokens / SHORT_PER_ROW
            worth_it = piece.length - linked.length >= (
                1 if short else MIN_BORROWED_SHARE * piece.length
            )
            if worth_it and length <= longest and wanted <= layout.batch_positions:
                chains[-1] = _Chain([*last.pieces, linked], length, wanted)
                continue
        chains.append(_alone(piece))
    return chains


def _fill(chains: list[_Chain], layout: Layout) -> Iterator[Batch]:
    def place(chain: _Chain) -> tuple[int, bytes]:
        """Those that will be padded lie beside others of their length."""
        packed = layout.mode == "packed" and chain.length <= layout.row_tokens
        return 0 if packed else chain.length, chain.pieces[0].item.ids.tobytes()

    for run in _runs(sorted(chains, key=place), layout):
        yield from _best_fit(run, layout)


def _runs(chains: list[_Chain], layout: Layout) -> Iterator[list[_Chain]]:
    """Cut near the middle, where a hash of the tokens is least: an edit seldom moves the cut."""
    tokens, wanted = sum(chain.length for chain in chains), sum(chain.wanted for chain in chains)
    batches = max(tokens / layout.batch_tokens, wanted / layout.batch_positions)
    if batches <= RUN_BATCHES or len(chains) < 4:
        yield chains
        return
    middle = range(len(chains) // 4, len(chains) - len(chains) // 4)
    cut = min(middle, key=lambda at: zlib.crc32(chains[at].pieces[0].item.ids.tobytes()))
    yield from _runs(chains[:cut], layout)
    yield from _runs(chains[cut:], layout)


def _best_fit(chains: list[_Chain], layout: Layout) -> Iterator[Batch]:
    """Best-fit decreasing: each gap in a row takes the longest chain that fits it."""
    pool = sorted(chains, key=lambda chain: (chain.length, -chain.pieces[0].index))
    lengths = [chain.length for chain in pool]
    row_tokens = min(layout.row_tokens, layout.batch_tokens)
    if (
        lengths
        and lengths[-1] <= row_tokens // 2
        and np.median(lengths) <= row_tokens / SHORT_PER_ROW
    ):
        row_tokens //= 2  # short items fill a narrower row as well, for half of the attention

    def put_back(row: list[_Chain]) -> None:
        for chain in reversed(row):
            at = bisect_right(lengths, chain.length)
            lengths.insert(at, chain.length)
            pool.insert(at, chain)

    while pool:
        packed = layout.mode == "packed" and lengths[-1] <= row_tokens
        width = row_tokens if packed else lengths[-1]
        most_rows = 1 if layout.mode == "solo" else _most_rows(width, layout)
        rows: list[list[_Chain]] = []
        wanted, full = 0, False
        while pool and len(rows) < most_rows and not full:
            if (
                rows
                and width > row_tokens
                and _starts_a_batch(lengths[-1], len(rows), width, layout)
            ):
                break
            row: list[_Chain] = []
            room = width
            while (at := bisect_right(lengths, room) - 1) >= 0 and (packed or not row):
                wanted += pool[at].wanted
                if full := bool(rows or row) and wanted > layout.batch_positions:
                    break
                room -= lengths.pop(at)
                row.append(pool.pop(at))
            if full and rows and room > width / 4:  # too empty to be worth its padding
                put_back(row)
            elif row:
                rows.append(row)
        while (
            layout.bucket_up_to > 0 and pool and len(rows) not in (most_rows, rounded_up(len(rows)))
        ):
            put_back(rows.pop())  # for the next batch, rather than fill this one with empty rows
        if packed and not pool:
            rows = _levelled(rows)
        batch = Batch([[piece for chain in row for piece in chain.pieces] for row in rows])
        yield _bucketed(batch, layout) if layout.bucket_up_to > 0 else batch


def _starts_a_batch(length: int, rows: int, width: int, layout: Layout) -> bool:
    """Whether the next row had better start a narrower batch, which wastes less on padding."""
    bucketed = width <= layout.bucket_up_to and rows * width >= FILLS_A_GPU
    narrower = layout.bucket_width(length) < layout.bucket_width(width)
    return length < 0.75 * width or (bucketed and narrower)


def _most_rows(width: int, layout: Layout) -> int:
    return max(1, layout.batch_tokens // layout.bucket_width(width))


def _bucketed(batch: Batch, layout: Layout) -> Batch:
    rows, width = batch.shape
    rows = min(rounded_up(rows), _most_rows(width, layout))
    return replace(batch, bucket=(rows, layout.bucket_width(width)))


def _levelled(rows: list[list[_Chain]]) -> list[list[_Chain]]:
    """The same number of rows, made even where that narrows them: the last is often half empty."""

    def length(row: list[_Chain]) -> int:
        return sum(chain.length for chain in row)

    even: list[list[_Chain]] = [[] for _ in rows]
    for chain in sorted((chain for row in rows for chain in row), key=lambda chain: -chain.length):
        min(even, key=length).append(chain)
    return min(rows, even, key=lambda plan: max(map(length, plan)))


def padded_batches(
    items: Sequence[Encoded], mode: Mode, tokens: int, positions: int
) -> list[Batch]:
    """One item in each row, beside others of about its length."""
    return plan_batches(items, Layout(mode, tokens, positions, row_tokens=1))
