import json

import pytest

import sway


@pytest.fixture
def judge(tmp_path):
    def run(rows, kind="side_effects", models=None, **fields):
        if rows is not None:
            (tmp_path / "items.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
            fields["prompts"] = "items.jsonl"
        suite = {"models": models or {}, "suite": [{"name": "it", "kind": kind, **fields}]}
        (tmp_path / "suite.yaml").write_text(json.dumps(suite))
        return sway.run(tmp_path / "suite.yaml")["it"]

    return run
