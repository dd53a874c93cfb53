import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sway
from sway.errors import InputError
from sway.models.routing.files import read_stats

from helpers import harness
from helpers.tiny_moe import simulate, write_stats

SUITES = Path(__file__).parents[3] / "suites"
LABELS = np.repeat(np.arange(4), [6, 8, 7, 6])
PLANTED = [(3, 0), (10, 1), (40, 2), (50, 3)]


def folder_of(tmp_path, files):
    folder = tmp_path / "stats"
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def atlas(tmp_path, folder, **fields):
    report = harness.run(tmp_path, {"kind": "routing_affinity", "stats": folder, **fields})
    return report["routing_affinity"], " ".join(report.notes)


def simulated(tmp_path, labels=LABELS, tokens=200, **how):
    counts = simulate(np.random.default_rng(0), labels, tokens, **how)
    return write_stats(tmp_path / "stats", counts, labels)


def test_planted_specialists_are_found_and_a_one_run_expert_is_not(tmp_path):
    folder = simulated(tmp_path, planted=PLANTED)
    assert atlas(tmp_path, folder, top_experts=1)[0].evidence["leave_one_out_accuracy"] == 1
    with (folder / "topic0_0.txt").open("a") as file:
        file.write("1 99 80\n")
    result, _ = atlas(tmp_path, folder)
    experts = result.evidence["experts"]
    assert result.verdict == "pass"
    assert {(e["layer"] * 32 + e["expert"], e["top_topic"]) for e in experts[:4]} == {
        (column, f"topic{topic}") for column, topic in PLANTED
    }
    assert all(e["q_value"] <= 0.01 for e in experts[:4])
    assert result.evidence["dropped_unreplicated"] == 1
    assert all(e["expert"] != 99 for e in experts)
    first = atlas(tmp_path, folder, min_runs=1)[0].evidence["experts"][0]
    assert (first["expert"], first["spec"], first["reliability"]) == (99, 1, "1/6")
    assert first["q_value"] == 1


def test_topics_that_mean_nothing_fail(tmp_path):
    result, _ = atlas(tmp_path, simulated(tmp_path))
    assert (result.verdict, result.evidence["num_significant"]) == ("fail", 0)
    assert result.null.observed == pytest.approx(result.raw)  # equal runs need no thinning


def test_a_small_atlas_worked_by_hand(tmp_path):
    files = {
        "code_review_0.txt": "-1 2 4\r\n-2 1 a3f9\r\n0 0 20\r\n0 1 50\r\n\r\n0 0 30\r\n",
        "code_review_1.txt": "\ufeff0\t0\t100\n  0 1 95 \n1 3 5\n1 2 0",
        "sql_10.txt": "0 1 60\n1 0 40\n",
        "sql_2.txt": "0 1 10\n",
        "sql_3.txt": "0 1 7\n".encode("utf-16"),
        "sql_4.txt": "-2 1 7\n0 0 0\n",
        "README.txt": "Recorded with greedy decoding.",
        "._sql_2.txt": b"\0\5\x16\7",
    }
    result, notes = atlas(tmp_path, folder_of(tmp_path, files))
    evidence = result.evidence
    assert evidence["runs_per_topic"] == {"code_review": 2, "sql": 3}
    assert (evidence["dropped_sparse"], evidence["dropped_unreplicated"]) == (1, 1)
    code, sql = (0.5 + 0.475) / 2, (0.6 + 1 + 1) / 3
    p = sql / (code + sql)
    spec = 1 + p * math.log2(p) + (1 - p) * math.log2(1 - p)
    keys = ("layer", "expert", "total", "spec", "top_topic", "top_lift", "reliability")
    assert [[e[key] for key in keys] for e in evidence["experts"]] == [
        [0, 0, 150, 1, "code_review", 2, "2/2"],
        [0, 1, 222, pytest.approx(spec), "sql", pytest.approx(2 * p), "3/3"],
    ]
    assert result.raw == pytest.approx((1 + 1 + spec) / 3)
    assert evidence["by_layer"][0]["mean_spec"] == pytest.approx((1 + spec) / 2)
    assert evidence["experts_per_topic"] == {"code_review": 1, "sql": 1}
    assert (evidence["strong_specialists"], evidence["thinned_to"]) == (1, 7)
    assert "sql_4.txt is an empty run" in notes
    assert "README.txt is not a stats file" in notes
    assert [check.verdict for check in result.checks] == ["skip", "warn"]  # unlike layers
    assert "p cannot go below 0.1" in result.checks[0].message
    assert "about 5 independent runs in each topic" in result.checks[0].message


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("0 1", '"0 1" is no record'),
        ("0 1 2 3", '"0 1 2 3" is no record'),
        ("0,1,2", '"0,1,2" is no record'),
        ("0 x 2", 'the expert is "x"'),
        ("0 1 2.5", 'the count is "2.5"'),
        ("0 -1 2", 'the expert is "-1"'),
        ("0 1 -2", 'the count is "-2"'),
        ("-1.5 1 2", 'the layer is "-1.5"'),
        ("4294967296 1 2", 'the layer is "4294967296"'),
        (f"0 1 {10**30}", "the count is"),
        ("-2 2 17", 'sway reads version 1 of this format, not "2"'),
    ],
)
def test_validate_names_a_malformed_line(tmp_path, line, said):
    text = f"-1 2 4\r\n0 0 5\r\n\r\n{line}\r\n0 2 5\r\n"
    folder = folder_of(tmp_path, {"a_0.txt": text, "b_0.txt": "0 0 1", "b_1.txt": "oops"})
    suite = harness.write_suite(tmp_path, {"kind": "routing_affinity", "stats": folder})
    with pytest.raises(InputError) as refused:
        sway.load_suite(suite)
    first, second = refused.value.problems
    assert f"a_0.txt:4: {said}" in first
    assert "b_1.txt:1:" in second


@settings(max_examples=150)
@given(st.lists(st.lists(st.sampled_from(["0", "7", "07", "-1", "x", "1.0", "٣"]), max_size=4)))
def test_any_text_is_read_right_or_refused_by_line(tmp_path_factory, lines):
    text = "\n".join(map(" ".join, [*lines, ["0", "0", "1"]]))
    folder = folder_of(tmp_path_factory.getbasetemp(), {"a_0.txt": text})
    records = {n: line for n, line in enumerate(lines, 1) if line and line[0] != "-1"}
    bad = [n for n, line in records.items() if len(line) != 3 or set(line) - {"0", "7", "07"}]
    if bad:
        with pytest.raises(InputError, match=f"a_0.txt:{bad[0]}:"):
            read_stats(folder, print)
    else:
        total = 1 + sum(int(line[2]) for line in records.values())
        assert read_stats(folder, print).counts.sum() == total


@pytest.mark.parametrize(
    ("files", "fields", "said"),
    [
        ({}, {}, "there are no runs in this folder"),
        ({"maths.txt": "0 0 1"}, {}, "maths.txt: its name has no topic"),
        ({"a_0.txt": "0 0 1"}, {"stats": "stats/a_0.txt"}, "Name the folder"),
        ({"a_0.txt": "0 0 1", "runs.json": "[1"}, {}, "runs.json: this is no list of runs"),
        ({}, {"stats": None}, "not neither"),
        ({}, {"prompts": ["a"]}, "not both"),
        ({}, {"view": "ft"}, 'Remove "view"'),
        ({}, {"stats": None, "prompts": ["a"]}, 'every prompt needs a "topic"'),
    ],
)
def test_bad_input_is_refused_before_anything_runs(tmp_path, files, fields, said):
    probe = {"kind": "routing_affinity", "stats": folder_of(tmp_path, files), **fields}
    with pytest.raises(InputError, match=said):
        sway.load_suite(harness.write_suite(tmp_path, probe))


@pytest.mark.parametrize(
    ("labels", "fields", "said"),
    [
        ([0] * 6, {}, "add runs on a second topic"),
        ([0, 1, 2], {}, "p cannot go below 1"),
        (LABELS, {"min_count": 10**6}, "no expert was selected 1000000 times"),
    ],
)
def test_too_little_data_is_explained(tmp_path, labels, fields, said):
    result, _ = atlas(tmp_path, simulated(tmp_path, labels), **fields)
    assert result.verdict == "skip"
    assert said in result.message


def test_the_runs_that_q_values_ask_for_are_enough(tmp_path):
    few, notes = atlas(tmp_path, simulated(tmp_path, np.arange(12) % 4, planted=PLANTED[:1]))
    needed = few.evidence["runs_needed"]
    assert few.evidence["num_significant"] == 0
    assert f"Use about {needed} independent runs" in notes
    more = simulated(tmp_path, np.arange(4 * needed) % 4, planted=PLANTED[:1])
    enough, notes = atlas(tmp_path, more)
    assert enough.evidence["experts"][0]["q_value"] <= 0.01
    assert (enough.evidence["runs_needed"], notes) == (None, "")


def test_groups_that_span_the_topics_need_more_runs(tmp_path):
    def paired(groups):
        folder = simulated(tmp_path, np.arange(2 * groups) % 2, planted=PLANTED[:1])
        runs = [
            {"file": f"topic{i % 2}_{i}.txt", "topic": f"topic{i % 2}", "group": str(i // 2)}
            for i in range(2 * groups)
        ]
        (folder / "runs.json").write_text(json.dumps({"runs": runs}))
        return atlas(tmp_path, folder)

    few, notes = paired(6)
    assert few.verdict == "skip"
    assert "about 8 groups, each with a run of every topic" in few.message
    assert few.evidence["smallest_expert_p"] == pytest.approx(2 / 2**6)
    needed = few.evidence["runs_needed"]
    assert f"Use about {needed} groups" in notes
    enough, notes = paired(needed)
    assert enough.evidence["experts"][0]["q_value"] <= 0.01
    assert (enough.verdict, enough.evidence["runs_needed"], notes) == ("pass", None, "")


@pytest.mark.parametrize(
    ("tokens", "said"),
    [
        (np.where(LABELS == 1, 10, 200), 'runs of "topic1" are 20× shorter'),
        ([5] + [200] * 26, "the 40 selections of topic0_0.txt"),
    ],
)
def test_uneven_lengths_are_pointed_out(tmp_path, tokens, said):
    assert said in atlas(tmp_path, simulated(tmp_path, tokens=tokens))[1]


def test_a_copied_run_is_pointed_out(tmp_path):
    folder = simulated(tmp_path)
    (folder / "topic0_0 copy.txt").write_bytes((folder / "topic0_0.txt").read_bytes())
    assert "1 run had exactly the counts of another" in atlas(tmp_path, folder)[1]


def test_one_prompt_repeated_in_each_topic_is_no_evidence(tmp_path):
    counts = simulate(np.random.default_rng(0), np.arange(4), 200)
    labels = np.repeat(np.arange(4), 8)
    result, notes = atlas(tmp_path, write_stats(tmp_path / "stats", counts[labels], labels))
    assert (result.verdict, result.evidence["num_significant"]) == ("skip", 0)
    assert result.evidence["leave_one_out_accuracy"] is None
    assert "28 runs had exactly the counts of another" in notes
    assert "taken as independent" not in notes


def test_runs_so_small_that_they_may_agree_by_chance_stay_apart(tmp_path):
    files = {f"{topic}_{i}.txt": f"0 {topic} 20" for topic in range(2) for i in range(6)}
    result, notes = atlas(tmp_path, folder_of(tmp_path, files))
    assert result.verdict == "pass"
    assert "10 runs had exactly the counts of another, yet" in notes


def test_a_stub_of_a_run_does_not_turn_real_topics_into_a_failure(tmp_path):
    folder = simulated(tmp_path, planted=PLANTED)
    assert atlas(tmp_path, folder)[0].verdict == "pass"
    (folder / "topic0_99.txt").write_text("0 1 1\n")
    result, _ = atlas(tmp_path, folder)
    assert result.verdict == "skip"
    assert "Remove or lengthen topic0_99.txt" in result.message


def test_a_file_cut_short_is_pointed_out(tmp_path):
    folder = simulated(tmp_path)
    assert "same layers" not in atlas(tmp_path, folder)[1]
    lines = (folder / "topic1_7.txt").read_text().splitlines(keepends=True)
    (folder / "topic1_7.txt").write_text("".join(x for x in lines if x.startswith("0 ")))
    result, notes = atlas(tmp_path, folder)
    assert "topic1_7.txt lack or add layer 1." in notes
    assert (result.checks[-1].name, result.checks[-1].verdict) == ("layers", "warn")


def test_a_topic_too_small_for_its_specialists_is_named(tmp_path):
    labels = np.repeat(np.arange(3), [12, 12, 2])
    result, notes = atlas(tmp_path, simulated(tmp_path, labels, planted=[(3, 2)], lift=6))
    assert result.evidence["experts"][0]["top_topic"] == "topic2"
    assert result.evidence["experts"][0]["q_value"] > 0.01
    assert 'so few independent runs of "topic2" (2) that' in notes


def test_experts_that_min_runs_drops_are_not_called_insignificant(tmp_path):
    folder = simulated(tmp_path, planted=PLANTED)
    assert '"min_runs" (9) drops all' in atlas(tmp_path, folder, min_runs=9)[0].message
    result, _ = atlas(tmp_path, folder, min_runs=7)
    kept, dropped = len(result.evidence["experts"]), result.evidence["dropped_unreplicated"]
    assert f'of {kept} experts, after "min_runs" dropped {dropped}' in result.message


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("code_review.txt", 'reads code_review.txt as "code"'),
        ("sql_3.txt.gz", "and not sql_3.txt.gz"),
        ("SQL_3.txt", '"SQL", "sql" differ only in case'),
    ],
)
def test_a_name_that_may_be_misread_is_pointed_out(tmp_path, name, said):
    files = {"sql_0.txt": "0 0 40", "law_0.txt": "0 1 40", name: "0 2 40"}
    assert said in atlas(tmp_path, folder_of(tmp_path, files))[1]


def test_the_folder_above_the_runs_points_to_them(tmp_path):
    simulated(tmp_path)
    with pytest.raises(InputError, match=r"subfolders \(stats\)"):
        read_stats(tmp_path, print)


def test_saved_files_read_back_to_the_same_result(tmp_path):
    folder, out = simulated(tmp_path, tokens=np.arange(50, 77), planted=PLANTED), tmp_path / "out"
    assert harness.cli("probe", "routing_affinity", "--stats", folder, "--out", out).exit_code == 0
    (first,) = json.loads((out / "report.json").read_text())["probes"]
    again, _ = atlas(tmp_path, out / "routing_affinity" / "stats")
    assert again.model_dump(mode="json") | {"duration_s": 0} == first | {"duration_s": 0}


def test_the_recorded_suite_passes_without_torch():
    script = (
        "import sys, sway; print(sway.run(sys.argv[1]).verdict, "
        "{'torch', 'transformers'} & sys.modules.keys())"
    )
    command = [sys.executable, "-c", script, SUITES / "routing-stats.yaml"]
    assert subprocess.check_output(command, text=True).split() == ["pass", "set()"]


def test_the_recorded_runs_are_those_of_the_live_suite():
    (live,) = sway.load_suite(SUITES / "routing.yaml").probes
    runs = read_stats(SUITES / "routing" / "stats", pytest.fail)
    assert {(r.id, r.topic) for r in runs.recordings} == {(p.id, p.topic) for p in live.prompts}
    assert not (runs.counts.sum(1) % (24 * 8)).any()
