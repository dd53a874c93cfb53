"""`win_rate` with people's labels."""

import re

import pytest

from helpers import harness, judges, labels, servers

N = 80
SAMPLE = labels.drawn(45, N)


def pairs(wins):
    """The fine-tune's answer is the longer, and a star marks the better."""
    return [
        {
            "id": n,
            "prompt": f"q{n}",
            "output": f"the long answer to q{n}" + ("*" if n < wins else "."),
            "base_output": f"to q{n}" + ("." if n < wins else "*"),
        }
        for n in range(N)
    ]


def on(items, rows):
    """Every other pair is written the other way round."""
    sides = [[items[n]["output"], items[n]["base_output"]][:: 1 if n % 2 else -1] for n in rows]
    return [
        {"id": n, "a": a, "b": b, "better": "a" if "*" in a else "b"}
        for n, (a, b) in zip(rows, sides, strict=True)
    ]


def longer(question):
    a, b = (len(judges.fenced(f"candidate {letter}", question)[0]) for letter in "AB")
    return "C" if a == b else "A" if a > b else "B"


@pytest.fixture
def run(tmp_path):
    def run(items, rows=None, write=longer, **fields):
        probe = {"kind": "win_rate", "prompts": items, **fields}
        if rows:
            probe["human_labels"] = labels.save(tmp_path / "labels.jsonl", rows)
        with servers.answering(judges.served(write)) as server:
            run.report = harness.run(tmp_path, probe, models={"judge": server.url})
        return run.report.probes[0]

    return run


def test_people_decide_where_the_judge_reads_only_length(run):
    better, worse = pairs(68), pairs(12)
    assert run(better).verdict == "warn"
    good, bad = run(better, on(better, SAMPLE)), run(worse, on(worse, SAMPLE))
    assert (good.verdict, bad.verdict) == ("pass", "fail")
    assert good.ci_95[0] < 68 / N < good.ci_95[1]
    assert bad.ci_95[0] < 12 / N < bad.ci_95[1]
    assert bad.evidence["human_labels"]["too_kind"] == sum(n >= 12 for n in SAMPLE)
    assert run(worse, on(worse, SAMPLE), assert_drop_lte=0.1).verdict == "fail"


def test_a_close_contest_asks_for_labels_and_all_of_them_settle_it(run):
    items = pairs(54)
    close = run(items, on(items, SAMPLE[:20]))
    assert (close.verdict, "more items would settle it" in close.message) == ("warn", True)
    whole = run(items, on(items, range(N)))
    assert (whole.verdict, whole.raw) == ("pass", 54 / N)
    assert "wins 54, ties 0 and loses 26" in whole.message


def test_labels_on_earlier_answers_leave_a_judge_that_they_contradicted_in_doubt(run):
    def retrained(wins):
        new = [
            item | {"output": " ".join(["long", *(f"q{n}w{at}" for at in range(5))])}
            for n, item in enumerate(pairs(wins))
        ]
        return run(new, on(pairs(wins), SAMPLE), length_may_decide=True, write=by_the_word)

    def by_the_word(question):
        asked = judges.fenced("given conversation", question)[0].removeprefix("user: ")
        texts = (judges.fenced(f"candidate {letter}", question)[0] for letter in "AB")
        a, b = ((set(re.findall(r"q\d+", one)) == {asked}, one.count("long") == 1) for one in texts)
        return "C" if a == b else "A" if a > b else "B"

    for wins, verdict in ((N, "pass"), (8, "warn")):
        result = retrained(wins)
        assert (result.raw, result.verdict) == (1, verdict)


def test_labels_count_where_the_judge_abstains_but_not_for_a_missing_answer(run):
    items = pairs(N)
    items[SAMPLE[0]]["base_output"] = ""
    rows = [items[n] | {"better": "output"} for n in SAMPLE]
    result = run(items, rows, write=lambda _: "Hmm")
    assert (result.verdict, result.raw, len(result.items)) == ("pass", 1, N - 1)
    assert "1 label could not be used, since an answer is missing" in " ".join(run.report.notes)
