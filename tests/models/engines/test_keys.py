"""A server is sent its own key and no other, and no key is written anywhere."""

import json

import pytest

from sway import InputError
from sway.models.engines.keys import key_for
from sway.suite.engines import Engine, server_of

from helpers import harness, judges, servers, stand_ins
from helpers.stand_ins import ACCURACY

KEY = "sk-made/up-secret"


def sent(server):
    return {headers.get("authorization") for *_, headers in server.seen}


def on(server):
    return {"kind": "openai", "url": server.url, "model": "m"}


@pytest.fixture
def two():
    with (
        servers.answering(stand_ins.hosted()) as ft,
        servers.answering(stand_ins.hosted(lambda _: "No idea")) as base,
    ):
        yield ft, base


def test_each_server_gets_the_key_that_names_it(two, tmp_path, monkeypatch):
    ft, base = two
    monkeypatch.setenv("SWAY_API_KEY", "for-nobody")
    keys = f"127.0.0.1=for-another-port,\n127.0.0.1:{ft.server_port}=for-ft== {base.url}=for-base"
    monkeypatch.setenv("SWAY_API_KEYS", keys)
    report = harness.run(tmp_path, ACCURACY, models={"base": on(base), "ft": on(ft)})
    assert (report.verdict, sent(ft), sent(base)) == (
        "pass",
        {"Bearer for-ft=="},
        {"Bearer for-base"},
    )


@pytest.mark.parametrize("other", ["base", "judge"])
def test_a_key_that_names_no_server_goes_to_none_of_several(other, two, tmp_path, monkeypatch):
    """Even if this run leaves the other unused, as it does the judge."""
    ft, second = two
    monkeypatch.setenv("SWAY_API_KEY", KEY)
    harness.run(tmp_path, ACCURACY, models={other: on(second), "ft": on(ft)})
    assert sent(ft) | sent(second) == {None}


def test_an_export_counts_among_the_servers(two, noise, tmp_path, monkeypatch):
    export, judge = two
    monkeypatch.setenv("SWAY_API_KEY", KEY)
    probe = {"kind": "export_parity", "export": export.url, "prompts": stand_ins.ROWS[:2]}
    harness.run(tmp_path, probe, models={"ft": {"adapter": noise}, "judge": judge.url})
    assert sent(export) == {None}


def test_check_counts_its_judge_before_it_asks_any_server(two, tmp_path, monkeypatch):
    ft, judge = two
    monkeypatch.setenv("SWAY_API_KEY", KEY)
    (data := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, stand_ins.ROWS[:8])))
    given = ("--data", data, "--judge", judge.url, "--html", tmp_path / "a.html")
    harness.cli(
        "check", f"{{url: {ft.url}, model: m}}", "--base", f"{{url: {ft.url}, model: b}}", *given
    )
    assert sent(ft) | sent(judge) == {None}


def test_check_counts_its_export_before_it_asks_any_server(two, noise, tmp_path, monkeypatch):
    export, base = two
    monkeypatch.setenv("SWAY_API_KEY", KEY)
    monkeypatch.setattr("sway.cli.execution.execute", lambda *_, **__: (None, 0))
    (data := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, stand_ins.ROWS[:8])))
    harness.cli("check", noise, "--base", base.url, "--data", data, "--export", export.url)
    assert sent(base) == {None}


def test_one_key_serves_every_model_on_one_server(tmp_path, monkeypatch):
    monkeypatch.setenv("SWAY_API_KEY", KEY)
    with servers.answering(stand_ins.inference_server(stand_ins.doubles)) as server:
        assert stand_ins.run(tmp_path, server, base="base", model="tuned").verdict == "pass"
    with servers.answering(judges.served(lambda _: "Yes")) as judge:
        judges.rulings(judge.url, "So?")
    assert sent(server) == sent(judge) == {f"Bearer {KEY}"}


def test_a_server_that_was_sent_no_key_says_how_to_give_it_one(two, tmp_path, monkeypatch):
    monkeypatch.setenv("SWAY_API_KEY", KEY)
    with servers.answering(lambda *_: (401, {})) as ft:
        said = harness.run(tmp_path, ACCURACY, models={"base": on(two[1]), "ft": on(ft)})
    assert f'SWAY_API_KEYS="127.0.0.1:{ft.server_port}=KEY"' in said.probes[0].message


@pytest.mark.parametrize("keys", [KEY, f"={KEY}", f"host:port={KEY}", f"hôte={KEY}"])
def test_a_bad_list_of_keys_is_refused_without_being_shown(keys, two, tmp_path, monkeypatch):
    monkeypatch.setenv("SWAY_API_KEYS", keys)
    with pytest.raises(InputError, match="SWAY_API_KEYS") as refusal:
        stand_ins.run(tmp_path, two[0], revision="1")
    assert (KEY in str(refusal.value), two[0].seen) == (False, [])


def test_a_server_is_its_host_and_port():
    urls = ["https://API.a.invalid:443/v1", "http://api-a.invalid/x", "http://[::1]:8000/v1"]
    assert [*map(server_of, urls)] == ["api.a.invalid", "api-a.invalid", "[::1]:8000"]


@pytest.mark.parametrize("status", [200, 400, 401, 500])
def test_a_key_that_a_reply_repeats_is_written_nowhere(status, tmp_path, cache, monkeypatch):
    monkeypatch.setenv("SWAY_API_KEY", KEY)
    for name in ("API_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "for-another-server")
    echo = f"bad {KEY}" if status == 200 else (status, {"error": {"message": f"bad {KEY}"}})
    with servers.answering(stand_ins.hosted(lambda _: echo)) as server:
        suite = harness.write_suite(
            tmp_path, ACCURACY, models={"ft": on(server) | {"revision": "1"}}
        )
        said = harness.cli("run", suite, "--out", tmp_path / "out").output
        said += harness.cli("run", suite, "--debug").output
    files = [path for folder in (tmp_path, cache) for path in folder.rglob("*") if path.is_file()]
    assert ("bad [key]" in (tmp_path / "out" / "report.json").read_text()) == (status != 401)
    assert "up-secret" not in said + repr([path.read_bytes() for path in files])
    assert sent(server) == {f"Bearer {KEY}"}
    assert "for-another-server" not in repr(server.seen)


def test_a_placeholder_key_is_left_in_answers(two, tmp_path, monkeypatch):
    monkeypatch.setenv("SWAY_API_KEY", "2")
    assert stand_ins.run(tmp_path, two[0]).probes[0].raw == 1


def test_a_placeholder_key_does_not_garble_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv("SWAY_API_KEY", "x")
    with servers.answering(stand_ins.hosted(refuses=["max_tokens"])) as server:
        assert stand_ins.run(tmp_path, server).probes[0].raw == 1


@pytest.mark.parametrize(
    ("entry", "schemes"),
    [
        ("localhost", ["http", "https"]),
        ("localhost:80", ["http"]),
        ("localhost:443", ["https"]),
        ("https://localhost/v1", ["https"]),
    ],
)
def test_an_entry_holds_for_its_own_port_and_scheme(entry, schemes, monkeypatch):
    monkeypatch.delenv("SWAY_API_KEY", raising=False)
    monkeypatch.setenv("SWAY_API_KEYS", f"{entry}={KEY}")
    keys = {s: key_for(Engine(url=f"{s}://localhost/v1")) for s in ("http", "https")}
    assert [scheme for scheme, key in keys.items() if key.secret] == schemes
