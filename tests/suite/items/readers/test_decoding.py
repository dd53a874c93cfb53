import gzip

import pytest

import sway
from sway.suite.items.readers import decoding

WESTERN = [
    "café",
    "Müller",
    "Zoë\n",
    "é\n",
    "où\n",
    "5€\n",
    '{"text": "£5"}\n',
    "it’s",
    "déjà\n" * 30,
]
OTHERS = [
    "text\nДля шляп\n",
    "id,text\n1,你好\n",
    "a 😀\n",
    "a \x1b[0m\n",
    "# coding: latin-1 é\n",
]
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.fixture
def read(tmp_path):
    def text_of(data):
        notes = []
        (tmp_path / "a.txt").write_bytes(data)
        return decoding.read_text(tmp_path / "a.txt", notes.append), bool(notes)

    return text_of


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_short_files_are_read_as_written(read, encoding):
    for text in WESTERN + ([] if encoding == "cp1252" else OTHERS):
        if encoding.endswith(("-le", "-be")):
            text *= 3  # with no mark, a few bytes cannot show that they are UTF-16
        assert read(text.encode(encoding)) == (text, encoding == "cp1252")


@pytest.mark.parametrize("encoding", UNICODE)
def test_the_end_of_a_block_may_fall_anywhere(read, monkeypatch, encoding):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 32)
    for length in range(20, 70):
        start = "a" * length
        data = f"{start}😀é\r\n\ufeffb\r\r\nc\r\rd\r\n\x1a".encode(encoding)
        assert read(data)[0] == f"{start}😀é\nb\nc\n\nd\n"


def test_one_late_accent_settles_the_encoding(read):
    text = "plain\n" * 100_000 + "café\n"
    assert read(text.encode("cp1252")) == (text, True)
    assert read(gzip.compress(text.encode())) == (text, False)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("Привет, мир".encode("cp1251"), ":1: this line is not UTF-8"),
        ("text\nこんにちは、世界\n".encode("shift_jis"), ":2: this line is not UTF-8"),
        ("é\n".encode() * 100_000 + b"\xe9\n", ":100001: this line is not UTF-8"),
        (b"\xef\xbb\xbfa\ncaf\xe9\n", ":2: this line is not UTF-8"),
        ("é\n".encode("utf-16-le"), "UTF-8"),
        ("café\n".encode() + "café\n".encode("cp1252"), ":2: this line is not UTF-8"),
        (b"one line\nand\0 another\n", ":2: there is a NUL byte"),
        ("a\nb".encode("utf-16")[:-1], "UTF-8"),
        (gzip.compress(b"a\n" * 99)[:-9], "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
    ids=range(10),
)
def test_what_would_be_misread_is_refused(read, data, message):
    with pytest.raises(sway.InputError, match=message):
        read(data)


def test_utf_16_that_was_appended_to_plain_text_is_refused(read, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 32)
    with pytest.raises(sway.InputError, match=":9: there is a NUL byte"):
        read(b"one\n" * 8 + "and two\n".encode("utf-16-le") * 4)


def test_utf_8_is_never_taken_for_windows_1252_that_looks_more_natural(read):
    for text in (
        "Ã©\n",
        "§§§ ±±± ¶¶¶\n",
        '<meta charset="windows-1252"> é',
        "°\n",
        "天空是蓝色的\n",
    ):
        assert read(text.encode()) == (text, False)
