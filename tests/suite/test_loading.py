import json
import textwrap

import jsonschema
import pytest
import yaml

import sway

from helpers import harness, tiny

PROBE = "suite: [{name: p, kind: delta_kl, prompts: [a]}]\n"


def load(folder, text):
    (folder / "suite.yaml").write_text(textwrap.dedent(text))
    return sway.load_suite(folder / "suite.yaml")


def test_every_problem_is_listed_at_once_with_its_line(tmp_path):
    (tmp_path / "bad.jsonl").write_text('{"text": "a", "id": 1}\n\n{"text": "b", "id": 1}\n')
    with pytest.raises(sway.InputError) as caught:
        load(
            tmp_path,
            """\
            models:
              ft: {adapter: ./gone, dtyp: bf16}
            defaults: {alpha: high}
            suite:
              - name: aimed
                kind: cluster_kl
                prompts: promts.txt
                num_cluster: 3
              - {name: aimed, kind: delta_k}
              - {name: third, kind: delta_kl, prompts: bad.jsonl, divergence: tv}
              - name: fourth
                kind: delta_kl
                prompts:
                  - fine
                  - {txt: typo}
            """,
        )
    message = str(caught.value).replace(f"{tmp_path}/", "")
    for expected in (
        'suite.yaml:2: "models.ft.adapter": "./gone" does not exist',
        'suite.yaml:2: unknown field "models.ft.dtyp". Did you mean "dtype"?',
        'suite.yaml:3: "defaults.alpha" must be a number, such as 0.5, not "high".',
        'suite.yaml:7: probe "aimed": "prompts": "promts.txt" does not exist',
        'suite.yaml:8: probe "aimed": unknown field "num_cluster". Did you mean "num_clusters"?',
        'suite.yaml:9: probe "aimed": unknown kind "delta_k". Did you mean "delta_kl"?',
        'suite.yaml:9: the name "aimed" is already used at suite.yaml:5',
        'suite.yaml:10: probe "third": "divergence" must be js or kl, not "tv".',
        'bad.jsonl:3: the id "1" is already used at bad.jsonl:1',
        'suite.yaml:15: unknown field "txt". Did you mean "text"?',
    ):
        assert expected in message


def test_a_misspelt_field_and_a_damaged_adapter_are_reported_together(adapter, tmp_path):
    (adapter / "adapter_model.safetensors").unlink()
    suite = harness.write_suite(tmp_path, {"kind": "delta_kl", "promts": ["a"]}, adapter=adapter)
    result = harness.cli("run", suite)
    assert result.exit_code == 2
    assert 'Did you mean "prompts"' in result.stderr
    assert "adapter_model.safetensors is missing" in result.stderr


def test_text_stays_text(tmp_path):
    suite = load(
        tmp_path,
        """
        defaults:
        suite:
          - name: no
            kind: delta_kl
            top_k: null
            assert_mean_gte: 1e-3
            prompts: [no, null, NA, 007, 1.10, 2026-01-01, {text: on, id: 010, topic: null}]
        """,
    )
    (probe,) = suite.probes
    assert (probe.name, probe.top_k, probe.assert_mean_gte) == ("no", None, 0.001)
    assert [i.text for i in probe.prompts] == [
        "no",
        "null",
        "NA",
        "007",
        "1.10",
        "2026-01-01",
        "on",
    ]
    assert (probe.prompts[-1].id, probe.prompts[-1].topic) == ("010", "null")


def test_a_dlm_sway_suite_loads_unchanged(noise, tmp_path):
    suite = load(
        tmp_path,
        f"""
        version: 1
        models:
          base: &model {{kind: hf, base: org/model, dtype: fp32, device: cpu, adapter: null}}
          ft: {{<<: *model, adapter: {noise}, trust_remote_code: false}}
        defaults:
          top_k: 256
          differential: true
          concurrent_probes: 2
          coverage_threshold: 0.6
          score_weights: {{adherence: 0.5, baseline: 0.0}}
        suite:
          - {{name: n, kind: null_adapter, runs: 3, cache: false, rank_multipliers: [0.5]}}
          - {{name: d, kind: delta_kl, prompts: &prompts [a, b], weight: 2}}
          - {{name: c, kind: cluster_kl, prompts: *prompts, top_k: 16}}
        """,
    )
    assert (suite.models.base, suite.models.adapter) == ("org/model", str(noise))
    assert [probe.top_k for probe in suite.probes[1:]] == [256, 16]
    assert [note.split('"')[1] for note in suite.notes] == [
        "defaults.differential",
        "defaults.concurrent_probes",
        "defaults.score_weights.baseline",
    ]


def test_paths_are_relative_to_the_suite_and_else_to_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "suites").mkdir()
    (tmp_path / "p.txt").write_text("outer")
    monkeypatch.chdir(tmp_path)
    text = "suite: [{name: p, kind: delta_kl, prompts: p.txt}]"
    outer = load(tmp_path / "suites", text)
    (tmp_path / "suites" / "p.txt").write_text("inner")
    inner = load(tmp_path / "suites", text)
    assert (outer.probes[0].prompts[0].text, "working directory" in outer.notes[0]) == (
        "outer",
        True,
    )
    assert (inner.probes[0].prompts[0].text, inner.notes) == ("inner", ())


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(25))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", 'a mapping with a "suite:" list'),
        ("suite: []", '"suite" is empty'),
        ("version: 2\n" + PROBE, "reads version 1, not 2"),
        (PROBE + PROBE, '"suite" is already set on line 1'),
        ("suite:\n\t- a", "spaces, not tabs"),
        ("suite: !!python/object/apply:os.getcwd []", "is not plain data"),
        ("suite: " + "[" * 100_000, "limit of 32"),
        ("a: &a " + "[" * 20 + "]" * 20 + "\nb: " + "[" * 20 + "*a" + "]" * 20, "limit of 32"),
        ("suite: &a [*a]", "not defined above"),
        (BOMB, "limit of 1,000,000 nodes"),
        ("#" * (16 * 2**20 + 1), "limit of 16 MiB"),
        (PROBE.replace("[a]", "[The answer is: yes]"), "Quote the text"),
        ("models: {base: {dtype: bf16}, ft: {dtype: fp32}}\n" + PROBE, 'differ in "dtype"'),
        (
            "models: {base: {base: a, revision: x}, ft: {base: a, adapter: ., revision: y}}\n"
            + PROBE,
            'differ in "revision"',
        ),
        ("models: {base: {base: a, adapter: c}}\n" + PROBE, 'there is no "ft"'),
    ],
    ids=lambda value: value[:30],
)
def test_refusals(tmp_path, text, message):
    with pytest.raises(sway.InputError, match=message):
        load(tmp_path, text)


def test_remote_code_needs_the_flag_as_well(noise, tmp_path):
    models = {"ft": {"adapter": noise, "trust_remote_code": True}}
    suite = harness.write_suite(tmp_path, {"kind": "delta_kl", "prompts": ["a"]}, models=models)
    refused = harness.cli("run", suite)
    assert (refused.exit_code, "also pass --trust-remote-code" in refused.stderr) == (2, True)
    assert harness.cli("run", suite, "--trust-remote-code").exit_code == 0


@pytest.mark.parametrize(
    "path", sorted((tiny.ROOT / "suites").glob("*.yaml")), ids=lambda p: p.name
)
def test_shipped_suites_are_valid_and_follow_the_schema(path):
    assert harness.cli("validate", path).exit_code == 0
    schema = json.loads((tiny.ROOT / "schemas" / "suite.schema.json").read_text())
    data = yaml.safe_load(path.read_text())
    jsonschema.validate(data, schema)
    data["suite"][0]["misspelt"] = 1
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(data, schema)


def test_a_field_that_means_nothing_for_a_kind_is_noted(tmp_path):
    suite = load(
        tmp_path,
        """
        defaults: {alpha: 0.05}
        suite:
          - {name: n, kind: null_adapter, assert_z_gte: 5}
          - {name: a, kind: adapter_ablation, target: [a b], min_effect: 0.5}
          - {name: d, kind: delta_kl, prompts: [a], min_effect: 0.5}
        """,
    )
    assert [note.split('"')[1:4:2] for note in suite.notes] == [
        ["n", "assert_z_gte"],
        ["a", "min_effect"],
    ]
    assert "--min-effect" not in harness.cli("probe", "adapter_ablation", "--help").output


def test_one_adapter_on_both_sides_is_off_for_the_base(tmp_path):
    for name in ("one", "other"):
        (tmp_path / name).mkdir()
    path = tmp_path / "suite.yaml"
    models = "models: {base: {base: a, adapter: ./one}, ft: {base: a, adapter: %s}}\n"
    path.write_text(models % "one/" + PROBE)
    suite = sway.load_suite(path)
    assert (suite.models.base, suite.models.adapter) == ("a", str(tmp_path / "one"))
    assert "with that adapter off" in suite.notes[0]
    assert sway.load_suite(path, adapter=tmp_path / "other").models.adapter == str(
        tmp_path / "other"
    )
    path.write_text(models % "other" + PROBE)
    assert sway.load_suite(path).models.baseline.adapter == str(tmp_path / "one")
