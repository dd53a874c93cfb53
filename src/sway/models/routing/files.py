"""Stats folders: one file for each run, named <topic>_<index>.txt, of `layer expert count`."""

import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from sway.errors import MAX_LISTED, InputError, listing, quoted
from sway.models.routing.counts import Recording, RoutingCounts, in_order, stem
from sway.results.record import Record
from sway.stats.arrays import Floats, Ints
from sway.suite.items.readers.base import Note
from sway.suite.items.readers.decoding import read_text

FORMAT_VERSION = 1
MANIFEST = "runs.json"
GATES = "gates.safetensors"

_FIELDS = {"layer": 2**31 - 1, "expert": 2**31 - 1, "count": 10**12}
"""Each with its largest value."""
_HEADER = re.compile(r"^[ \t]*-0*([1-9]\d*)(?:[ \t](.*))?$", re.MULTILINE | re.ASCII)
_MODEL = {"1": "models of different shapes", "2": "different models"}
"""The headers `-1 layers experts` and `-2 version engine`, and what it means if they differ."""
_LIKE_A_RUN = re.compile(r".+_\d+(\.\w+)*")
_FOREIGN = re.compile(r"[^0-9 \t\n]")


class Manifest(Record):
    """What file names cannot hold: groups, prompt ids, and topics that are no valid name."""

    runs: list[Recording]


def read_stats(folder: Path, note: Note) -> RoutingCounts:
    """Raises InputError, which names each malformed line."""
    runs: list[Recording] = []
    tables: list[tuple[Ints, Ints]] = []
    problems: list[str] = []
    models: dict[str, dict[str, list[str]]] = {header: defaultdict(list) for header in _MODEL}
    for run in sorted(_listed(folder, note), key=in_order):
        path = folder / run.file
        try:
            keys, counts, headers = _read_run(path, note)
        except InputError as error:
            if run.topic:
                problems += error.problems
            else:
                note(f"{path} is not a stats file, and is left out.")
            continue
        if not len(keys):
            note(f"{path} is an empty run, and is left out.")
        elif not run.topic:
            problems.append(f"{path}: its name has no topic. Rename it to <topic>_<index>.txt.")
        else:
            runs.append(run)
            tables.append((keys, counts))
            for header in headers.keys() & _MODEL:
                models[header][headers[header]].append(run.file)
    for header, files in models.items():
        if len(files) > 1:
            said = "; ".join(
                f'"-{header} {value}" in {listing(own)}' for value, own in files.items()
            )
            problems.append(
                f"{folder}: the runs' headers name {_MODEL[header]} ({said}). Experts' numbers do "
                "not carry from one model to another, so keep each model's runs in its own folder."
            )
    if problems:
        raise InputError(*problems)
    if not runs:
        if inner := sorted({p.parent.name for p in folder.glob("*/*") if stem(p.name) != p.name}):
            raise InputError(
                f"{folder}: there are no runs in this folder, and its subfolders "
                f"({listing(inner)}) are not read. Name the one that holds the runs, or gather "
                "them here as <topic>_<index>.txt."
            )
        raise InputError(
            f"{folder}: there are no runs in this folder. Add files named <topic>_<index>.txt, "
            'with lines of "layer expert count".'
        )
    if unnumbered := [run for run in runs if _has_no_index(run)]:
        readings = (f"{run.file} as {quoted(run.topic)}" for run in unnumbered)
        note(
            f"{folder}: the topic ends at a name's last underscore, so sway reads "
            f"{listing(readings)}. If the rest belongs to the topic, add an index, as in _0.txt."
        )
    known = np.unique(tables[0][0])
    for keys, _ in tables[1:]:
        if len(new := keys[known[np.searchsorted(known, keys).clip(max=len(known) - 1)] != keys]):
            known = np.union1d(known, new)
    matrix = np.zeros((len(runs), len(known)), dtype=np.intp)
    for row, (keys, counts) in zip(matrix, tables, strict=True):
        np.add.at(row, np.searchsorted(known, keys), counts)
    gates = _read_gates(folder / GATES, runs, matrix, note) if (folder / GATES).exists() else None
    return RoutingCounts(runs, known >> 32, known & 0xFFFFFFFF, matrix, gates)


def _read_gates(path: Path, runs: list[Recording], counts: Ints, note: Note) -> Floats | None:
    """Under each run's name: a row of counts and one of gate weights, for its records in order."""
    try:
        saved = load_file(path)
    except (OSError, SafetensorError):
        saved = {}
    gates = np.zeros(counts.shape)
    for row, own, run in zip(gates, counts, runs, strict=True):
        if run.file not in saved or not np.array_equal(saved[run.file][0], own[own > 0]):
            note(f"{path} does not hold the gates of {run.file}, so saliency is left out.")
            return None
        row[own > 0] = saved[run.file][1]
    return gates


def stats_files(runs: RoutingCounts) -> dict[str, Callable[[Path], object]]:
    """The folder that reads back as these runs: file names, and how to write each."""

    def write(counts: Ints, path: Path) -> None:
        np.savetxt(path, np.column_stack([runs.layers, runs.experts, counts])[counts > 0], "%d")

    manifest = Manifest(runs=list(runs.recordings)).model_dump_json(indent=1).encode() + b"\n"
    rows = zip(runs.recordings, runs.counts, strict=True)
    files: dict[str, Callable[[Path], object]] = {
        run.file: partial(write, own) for run, own in rows
    }
    if runs.gates is not None:
        both = zip(runs.recordings, np.stack([runs.counts, runs.gates], axis=1), strict=True)
        tensors = {run.file: np.ascontiguousarray(own[:, own[0] > 0]) for run, own in both}
        files[GATES] = lambda path: path.write_bytes(save(tensors))
    return {**files, MANIFEST: lambda path: path.write_bytes(manifest)}


def _has_no_index(run: Recording) -> bool:
    topic, _, index = stem(run.file).rpartition("_")
    return topic.strip() == run.topic and not re.search(r"\d", index)


def _listed(folder: Path, note: Note) -> list[Recording]:
    try:
        names = {p.name for p in folder.iterdir() if not p.name.startswith(".") and not p.is_dir()}
    except OSError as error:
        raise InputError(
            f"{folder}: cannot list it: {error.strerror}. Name the folder of the stats files."
        ) from None
    others = {name for name in names if stem(name) == name}
    names -= others
    if unread := sorted(filter(_LIKE_A_RUN.fullmatch, others)):
        note(f"{folder}: only .txt and .coli_usage files are read, and not {listing(unread)}.")
    if not (folder / MANIFEST).exists():
        return [Recording(name, stem(name).rpartition("_")[0].strip()) for name in names]
    path = folder / MANIFEST
    try:
        listed = {r.file: r for r in Manifest.model_validate_json(read_text(path, note)).runs}
    except ValidationError as error:
        raise InputError(
            f"{path}: this is no list of runs ({error.errors()[0]['msg']}). Correct it, or "
            "remove it to take the topics from the file names."
        ) from None
    if extra := sorted(names - listed.keys()):
        note(f"{path} does not list {listing(extra)}: left out. Remove it to read every file.")
    if missing := sorted(listed.keys() - names):
        note(f"{path} lists {listing(missing)}, which the folder lacks.")
    return [run for name, run in listed.items() if name in names]


def _read_run(path: Path, note: Note) -> tuple[Ints, Ints, dict[str, str]]:
    """Each record's (layer, expert) as one number, its count unless that is 0, and the headers."""
    headers: dict[str, str] = {}

    def skip(header: re.Match[str]) -> str:
        words = (header[2] or "").split()
        version, headers[header[1]] = words[:1], " ".join(words)
        if header[1] == "2" and version != [str(FORMAT_VERSION)]:
            line = header.string.count("\n", 0, header.start()) + 1
            raise InputError(
                f"{path}:{line}: sway reads version {FORMAT_VERSION} of this format, not "
                f"{quoted(''.join(version))}. Save the run as version {FORMAT_VERSION}."
            )
        return ""

    text = _HEADER.sub(skip, read_text(path, note).replace("\xa0", " "))
    table = _table(text)
    if table is None:
        faults = (f"{path}:{line}: {fault}" for line, fault in _faults(text))
        raise InputError(*islice(faults, MAX_LISTED))
    layer, expert, count = table[table[:, 2] > 0].T
    return layer << 32 | expert, count.copy(), headers


def _table(text: str) -> Ints | None:
    """[records, 3], or None if `_faults` has something to say."""
    if _FOREIGN.search(text):
        return None
    if not text.strip():
        return np.empty((0, len(_FIELDS)), dtype=np.intp)
    try:
        table = np.loadtxt(io.StringIO(text), dtype=np.intp, ndmin=2)
    except ValueError:
        return None
    fits = table.shape[1] == len(_FIELDS) and ((table >= 0) & (table <= [*_FIELDS.values()])).all()
    return table if fits else None


def _faults(text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.split("\n"), 1):
        words = re.findall(r"[^ \t]+", line)
        if words and len(words) != len(_FIELDS):
            fix = 'Write three whole numbers with spaces between: "layer expert count".'
            yield number, f"{quoted(line)} is no record. {fix}"
            continue
        for (name, most), word in zip(_FIELDS.items(), words, strict=False):
            digits = re.fullmatch(r"0*([0-9]{1,18})", word)
            if not digits or int(digits[1]) > most:
                wanted = f"a whole number from 0 to {most:,}"
                yield number, f"the {name} is {quoted(word)}. Make it {wanted}, or remove the line."
                break
