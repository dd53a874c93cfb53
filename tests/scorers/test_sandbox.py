"""Each limit of the sandbox, on files and a server that the test sets up."""

import socket
import sysconfig
from pathlib import Path

import pytest

from sway.errors import InputError
from sway.scorers.running import sandbox

pytestmark = pytest.mark.sandbox


def run(source, tests="assert True", **limits):
    return sandbox.run([source], tests, sandbox.Limits(**limits))


def test_ordinary_programs_run():
    source = """
import asyncio, hashlib, os, sqlite3, tempfile, threading, numpy
asyncio.run(asyncio.sleep(0))
thread = threading.Thread(target=print); thread.start(); thread.join()
open("notes.txt", "w").write("x"); open(os.devnull, "w").write("x")
"""
    assert run(source, "assert numpy.ones(2).sum() == 2") == (True, "")
    assert run("import os", "assert not os.path.exists('notes.txt')").passed


def test_it_has_no_network():
    with socket.create_server(("127.0.0.1", 0)) as server:
        source = f"import socket; socket.create_connection({server.getsockname()}).close()"
        exec(source)
        server.accept()[0].close()
        assert run(source).passed is False
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_it_sees_none_of_the_users_files_or_environment(tmp_path, monkeypatch):
    (notes := tmp_path / "notes.txt").write_text("mine")
    monkeypatch.setenv("MY_SETTING", "mine")
    monkeypatch.chdir(tmp_path)
    for path in (notes, "notes.txt", __file__):
        assert "FileNotFoundError" in run(f"open({str(path)!r}).read()").reason
    assert run(
        "import os", "assert 'MY_SETTING' not in os.environ and not os.path.exists('/proc')"
    ).passed
    run(f"import os; os.makedirs({str(tmp_path)!r}, exist_ok=True); open({str(notes)!r}, 'w')")
    assert notes.read_text() == "mine"


def test_all_but_its_scratch_folder_is_read_only():
    for folder in (
        "/",
        sysconfig.get_path("purelib"),
        Path(sysconfig.get_path("stdlib")).resolve(),
    ):
        assert run("import os", f"assert os.statvfs({str(folder)!r}).f_flag & os.ST_RDONLY").passed


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("while True: pass", "takes more than 1 s"),
        pytest.param("import time; time.sleep(600)", "takes more than 1 s", marks=pytest.mark.slow),
        ("x = bytearray(200 * 2**20)", "more than 128 MB"),
        ("while True: print('x' * 10**6)", "prints or writes too much"),
        (
            "for n in range(99): open(str(n), 'wb', 0).write(bytes(2**22))",
            "prints or writes too much",
        ),
        ("import os; os.fork()", "PermissionError"),
        ("import subprocess, sys; subprocess.run([sys.executable, '-V'])", "PermissionError"),
        (
            "import threading, time\nfor _ in range(300): threading.Thread(target=time.sleep, args=[9]).start()",
            "thread",
        ),
        ("import resource; resource.setrlimit(resource.RLIMIT_AS, (-1, -1))", "not allowed"),
    ],
)
def test_it_is_held_to_its_limits(source, reason):
    outcome = run(source, seconds=1, megabytes=128)
    assert (outcome.passed, reason in outcome.reason) == (False, True), outcome


@pytest.mark.parametrize(
    "body",
    [
        "exit()",
        "sys.exit(0)",
        "os._exit(0)",
        "print('passed', '[true, \"\"]'); os._exit(0)",
        "os.write(3, b'[true, \"\"]\\n'); os._exit(0)",
        "return unittest.mock.ANY",
    ],
)
def test_leaving_early_or_faking_a_result_is_no_pass(body):
    source = "import os, sys, unittest.mock\ndef f(): {}"
    assert run(source.format(body), "assert f() == 1").passed is False


def test_a_sandbox_that_cannot_start_is_an_error_and_no_wrong_answer(tmp_path, monkeypatch):
    (bwrap := tmp_path / "bwrap").write_text("#!/bin/sh\necho no user namespaces >&2; exit 1")
    bwrap.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="did not start .no user namespaces"):
        run("")
