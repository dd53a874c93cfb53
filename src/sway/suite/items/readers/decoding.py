"""A file's text, a block at a time. chardet says how the bytes are encoded."""

import codecs
import re
from collections.abc import Iterator
from itertools import chain, pairwise
from pathlib import Path

from sway.errors import InputError
from sway.suite.items.readers.base import Note, format_suffix, open_bytes

BLOCK_BYTES = 2**18

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or a spreadsheet",
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"PAR1\x15": "a Parquet file",
    b"{\\rtf": "rich text",
    b"version https://git-lfs": "a Git LFS pointer (run `git lfs pull`)",
}
_STRUCTURED = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".yaml", ".yml"}
# Nearly any bytes are valid Windows-1252: another script gives "Ïðèâåò", and UTF-8 gives "Ã©".
_MOJIBAKE = re.compile(
    rb"[\xc0-\xff]{4}|[\x80-\xff]{6}|\xef\xbb\xbf|[\xc2-\xc5][\x80-\xbf]|(\xe2|\xf0\x9f)[\x80-\xbf]{2}"
)
_DAMAGE = re.compile("[\udc00-\udcff]")
DAMAGED = "this row has bytes that are not UTF-8 text. Correct it, and save it as UTF-8."


def is_damaged(text: str) -> bool:
    """Whether what was read with `mark_damage` had a NUL, or bytes that could not be decoded."""
    return not text.isascii() and bool(_DAMAGE.search(text))


def read_text(path: Path, note: Note) -> str:
    return "".join(read_blocks(path, note))


def read_lines(path: Path, note: Note, *, mark_damage: bool = False) -> Iterator[str]:
    """Each line, without its newline."""
    last = ""
    for block in read_blocks(path, note, mark_damage=mark_damage):
        *lines, last = (last + block).split("\n")
        yield from lines
    yield last


def read_blocks(path: Path, note: Note, *, mark_damage: bool = False) -> Iterator[str]:
    """The text in pieces, with every kind of line ending as a newline."""
    held = "\n"  # so that the first line loses its byte-order mark as the others do
    start = 1
    for block in _decode(path, note, mark_damage):
        text = held + block
        body = text.rstrip("\r\n\x1a\ufeff")
        held = text[len(body) :]
        if body:
            yield _tidy(body)[start:]
            start = 0
    yield _tidy(held.removesuffix("\x1a"))[start:]


def _tidy(text: str) -> str:
    text = re.sub(r"\r(?:\r?\n)?", "\n", text) if "\r" in text else text
    return re.sub("\n\ufeff+", "\n", text) if "\ufeff" in text else text


def _decode(path: Path, note: Note, mark_damage: bool) -> Iterator[str]:
    """The first block that is more than plain ASCII settles the encoding."""
    encoding, line, before = "ascii", 1, b""
    errors = "surrogateescape" if mark_damage else "strict"
    decoder = codecs.getincrementaldecoder(encoding)()
    for data, after in pairwise(chain(_byte_blocks(path), [b""])):
        if encoding == "ascii" and (not data.isascii() or b"\0" in data):
            encoding = _encoding_of(before + data + after)
            decoder = codecs.getincrementaldecoder(encoding)(errors)
        if encoding == "cp1252" and _MOJIBAKE.search(data):
            if not mark_damage:
                raise _undecodable(path, line, data + after, "utf-8")
            encoding, decoder = "utf-8", codecs.getincrementaldecoder("utf-8")(errors)
        if encoding == "cp1252":
            note(f"{path} is not UTF-8; it was read as Windows-1252.")
        try:
            text = decoder.decode(data, final=not after)
        except UnicodeDecodeError as error:
            raise _undecodable(path, line, error.object, error.encoding) from None
        if mark_damage:
            text = text.replace("\0", "\udc00")
        if "\0" in text:
            line += text.count("\n", 0, text.index("\0"))
            raise InputError(
                f"{path}:{line}: there is a NUL byte, so this is not text. Save as UTF-8."
            )
        line, before = line + text.count("\n"), data
        yield text


def _encoding_of(data: bytes) -> str:
    import chardet

    found = chardet.detect(
        data, max_bytes=len(data), include_encodings=_ENCODINGS, compat_names=False
    )
    return found["encoding"] or "utf-8"


def _byte_blocks(path: Path) -> Iterator[bytes]:
    with open_bytes(path) as file:
        data = file.read(BLOCK_BYTES)
        for signature, what in _NOT_TEXT.items():
            if data.startswith(signature):
                raise InputError(
                    f"{path}: this is {what}, not plain text. Correct the end of its name, or "
                    "save it as UTF-8 text."
                )
        if data.startswith(b"```") and format_suffix(path) in _STRUCTURED:
            raise InputError(
                f"{path}:1: this is inside a Markdown code fence. Remove the ``` lines."
            )
        while data:
            yield data
            data = file.read(BLOCK_BYTES)


def _undecodable(path: Path, line: int, data: bytes, encoding: str) -> InputError:
    text = data.decode(encoding, "replace")
    line += text.partition("\ufffd")[0].count("\n")
    cause = "this line is not UTF-8, and the file is neither UTF-8 nor Windows-1252 throughout"
    if encoding.startswith(("utf-16", "utf-32")):
        cause = f"this is damaged {encoding.upper()}"
    return InputError(f"{path}:{line}: {cause}. Save the whole file as UTF-8.")
