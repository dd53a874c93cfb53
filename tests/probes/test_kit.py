"""What a plugin can do with `sway.probes.kit` alone."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np
import pytest
from pydantic import Field

import sway
from sway.models.hf import pretrained
from sway.models.requests import Request
from sway.probes import kit
from sway.probes.likelihood.forgetting import Forgetting
from sway.runner import result_cache

from helpers import chatty, harness, tiny


class Rebuilt(kit.ModelProbe):
    """`forgetting`, again, as it is where no temperature can be set."""

    category: ClassVar = "calibration"

    kind: Literal["rebuilt"] = "rebuilt"
    texts: kit.Items[kit.Item] = Field(default_factory=kit.general_pack)
    tolerance: float = 0.1

    @property
    def topic_tolerance(self):
        return self.tolerance

    def measurements(self):
        return [kit.LogLikelihood(items=self.texts, truncate=self.truncate)]

    def assess(self, context):
        loss, units = -context.measure(*self.measurements())["gain"], self.texts.units

        def limits(tail):
            return kit.bootstrap_mean((loss, units), context.rng("limits"), tail).limits(tail)

        bound = kit.Bound(
            name="tolerance",
            what="the rise in loss",
            value=loss.mean(),
            limit=self.tolerance,
            limits=limits,
            units=units.max() + 1,
            units_for_pass=100,
            if_better=f"the loss fell by {-loss.mean():.3g}",
        )
        return kit.Finding(
            raw=loss.mean(),
            ci_95=kit.mean_interval(loss, units, context.rng("interval")),
            criteria=[
                bound,
                self.no_topic_worse(self.texts, units, -loss),
            ],
            items=kit.item_values(self.texts, loss),
            evidence=kit.Evidence(),
        )


@pytest.mark.parametrize(("tolerance", "verdict"), [(5, "pass"), (0.001, "fail")])
def test_forgetting_is_rebuilt_from_the_kit(trained, tmp_path, monkeypatch, tolerance, verdict):
    harness.install(monkeypatch, rebuilt=Rebuilt)
    plain = property(lambda probe: probe.likelihood(probe.texts))
    monkeypatch.setattr(Forgetting, "retention", plain)
    known = [{"text": text, "topic": "ab"[n % 2]} for n, text in enumerate(tiny.OTHER)]
    texts = {"texts": known} if verdict == "fail" else {}  # else the built-in pack
    probes = [{"kind": kind, "tolerance": tolerance, **texts} for kind in ("forgetting", "rebuilt")]
    ours, theirs = harness.run(
        tmp_path, *probes, adapter=trained, defaults={"truncate": True}
    ).probes
    same = {"verdict", "raw", "ci_95", "items"}
    assert theirs.model_dump(include=same) == ours.model_dump(include=same)
    assert (theirs.verdict, theirs.checks[0]) == (verdict, ours.checks[0])
    topics = [
        {check.name: check.verdict for check in one.checks}["topics"] for one in (ours, theirs)
    ]
    assert topics == [verdict, verdict]


@dataclass(frozen=True, kw_only=True)
class Gradients(Request):
    description: ClassVar = "gradients"


class Greedy(Rebuilt):
    kind: Literal["greedy"] = "greedy"

    def measurements(self):
        return [Gradients(items=self.texts)]


def test_a_request_that_the_model_lacks_is_refused_before_it_loads(noise, tmp_path, monkeypatch):
    harness.install(monkeypatch, greedy=Greedy)
    monkeypatch.setattr(pretrained, "load_weights", lambda *_, **__: pytest.fail("loaded"))
    with pytest.raises(sway.InputError, match='probe "greedy" needs gradients, which'):
        harness.run(tmp_path, {"kind": "greedy"}, adapter=noise)


class Writer(kit.Probe):
    category: ClassVar = "structure"
    kind: Literal["writer"] = "writer"
    size: int

    def assess(self, context):
        return kit.Finding(
            raw=1,
            criteria=[kit.Holds(name="written", condition=True, fails="")],
            evidence=kit.Evidence(),
            artifacts={"w/eights": lambda path: path.write_bytes(b"x" * self.size), "empty": b""},
        )


@pytest.mark.parametrize(("size", "cached"), [(10, True), (100_000, False)])
def test_a_large_artifact_is_written_out_and_never_cached(
    tmp_path, monkeypatch, cache, size, cached
):
    harness.install(monkeypatch, writer=Writer)
    monkeypatch.setattr(result_cache, "_KEPT_BYTES", 1000)
    suite = harness.write_suite(tmp_path, {"kind": "writer", "size": size})
    harness.cli("run", suite, "--out", tmp_path / "first")
    assert "from the cache" in harness.cli("run", suite).stderr
    assert ("from the cache" in harness.cli("run", suite, "--out", tmp_path).stderr) == cached
    assert (tmp_path / "writer" / "w" / "eights").read_bytes() == b"x" * size
    assert (tmp_path / "writer" / "empty").read_bytes() == b""
    assert sum(path.stat().st_size for path in cache.rglob("*") if path.is_file()) < 20_000


class Clumsy(Writer):
    kind: Literal["clumsy"] = "clumsy"

    def assess(self, context):
        def write(path):
            np.save(path, np.arange(1 // self.size))  # which adds ".npy" unless it is there

        return replace(super().assess(context), artifacts={"a.npy": write, "b": bytearray(b"b")})


def test_a_writer_runs_only_when_asked_and_its_failure_is_its_probes_own(tmp_path, monkeypatch):
    harness.install(monkeypatch, clumsy=Clumsy)
    probes = [{"kind": "clumsy", "name": name, "size": n} for n, name in enumerate(("bad", "good"))]
    suite = harness.write_suite(tmp_path, *probes)
    assert harness.cli("gate", suite).exit_code == 0
    assert harness.cli("gate", suite, "--out", tmp_path).exit_code == 3
    assert [r.verdict for r in sway.Report.load(tmp_path / "report.json").probes] == [
        "error",
        "pass",
    ]
    assert np.load(tmp_path / "good" / "a.npy").tolist() == [0]
    assert (tmp_path / "good" / "b").read_bytes() == b"b"


class Stops(kit.ModelProbe):
    """`termination`, again."""

    category: ClassVar = "calibration"
    kind: Literal["stops"] = "stops"
    prompts: kit.Items[kit.Question]
    tolerance: float

    def measurements(self):
        asked = kit.Items([item.asked for item in self.prompts], self.prompts.places)
        return [kit.Generate(items=asked, max_new_tokens=64)]

    def assess(self, context):
        (request,) = self.measurements()
        answers = kit.read_answers(context.measure(request))
        endless = np.array([answer.finish != "stop" for answer in answers], float)
        units = request.items.units.max() + 1
        bound = kit.Bound(
            name="tolerance",
            what="the share of answers that loop or run on",
            value=endless.mean(),
            limit=self.tolerance,
            limits=lambda tail: kit.share_limits(endless.mean(), units, tail),
            units=units,
        )
        return kit.Finding(raw=endless.mean(), criteria=[bound], evidence=kit.Evidence())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "tolerance", "verdict"),
    [({}, 0.1, "pass"), ({}, 0.01, "warn"), ({"masked": chatty.END}, 0.1, "fail")],
)
def test_termination_is_rebuilt_from_the_kit(
    chat_adapter, tmp_path, monkeypatch, how, tolerance, verdict
):
    harness.install(monkeypatch, stops=Stops)
    asked = {"prompts": chatty.HELD_OUT, "tolerance": tolerance}
    probes = [{"kind": kind, **asked} for kind in ("termination", "stops")]
    ours, theirs = harness.run(tmp_path, *probes, adapter=chat_adapter(**how)).probes
    assert (theirs.verdict, theirs.raw, theirs.checks[0]) == (verdict, ours.raw, ours.checks[0])
    assert ours.verdict == verdict
