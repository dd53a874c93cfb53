"""A third party's probe, written against sway 0.2.0. It must go on working unedited."""

import dataclasses
import inspect
import json
from typing import ClassVar, Literal

import numpy as np

from sway.probes import kit


class SameWords(kit.Match):
    def score(self, output: str, target: kit.Target) -> float:
        return float(any(set(output.split()) == set(one.split()) for one in target.references))


class EverythingEvidence(kit.CalibratedEvidence):
    worst_prompt: str


class Everything(kit.ModelProbe):
    """Asks its context for everything, and holds each answer to what it should be."""

    category: ClassVar = "adherence"
    evidence_type: ClassVar = EverythingEvidence
    advice: ClassVar = {"": "Try again."}

    kind: Literal["everything"] = "everything"
    prompts: kit.Items[kit.Item]

    def measurements(self):
        return [kit.NextTokenDivergence(items=self.prompts), kit.LogLikelihood(items=self.prompts)]

    def assess(self, lab: kit.ProbeContext):
        measurement, likelihood = self.measurements()
        scored = lab.measure(likelihood)
        gain, units = scored["gain"], self.prompts.units
        low, high = kit.mean_interval(gain, units, lab.rng("interval"))
        p = kit.bootstrap_mean((gain, units), lab.rng("test"), 0.01).p_above(low - 1)
        js = lab.measure(measurement)["js"]
        # The kit exports no view, but the default one can be had, and scaled.
        whole = inspect.signature(kit.Lab.measure).parameters["view"].default
        half = dataclasses.replace(whole, scale=0.5)
        at_half, at_whole = lab.measure_views(measurement, [half, whole])
        model = lab.language_model()
        lab.events.note("the plugin was here")
        with lab.events.task("counting", 1) as advance:
            advance()
        facts = {
            "measure": js.shape == (len(self.prompts),) and js.min() > 0,
            "measure_a_view": np.allclose(lab.measure(measurement, half)["kl"], at_half["kl"]),
            "measure_views": np.allclose(at_whole["js"], js) and at_half["js"].sum() < js.sum(),
            "rng": lab.rng("a").random() == lab.rng("a").random() != lab.rng("b").random(),
            "seed": lab.seed == 7,
            "models": lab.models.ft == lab.models.adapter is not None,
            "options": lab.models.options.device == "cpu",
            "decode": model.decode([0, 1]) == "<s></s>",
            "untrained": not model.untrained,
            "embed": callable(lab.embed) and callable(lab.encoder),
            "likelihood": np.allclose(gain, (scored["view"] - scored["base"]) / scored["tokens"]),
            "interval": low < gain.mean() < high,
            "holm": np.allclose(kit.holm([0.01, 0.04]), [0.02, 0.04]),
            "pack": len(kit.general_pack()) >= 100,
            "match": SameWords([], lab.embed).score("b a", kit.Target(references=("a b",))) == 1,
        }
        criteria = [
            kit.Holds(name=name, condition=bool(true), holds=name, fails=f"{name} has changed")
            for name, true in facts.items()
        ]
        beats_noise = kit.BeatsNullAdapters(
            claim="moves its prompts",
            measurement=measurement,
            statistic=lambda columns, rows: columns["js"].mean(),
            per_item=js,
            scale=kit.LOG,
        )
        return kit.Finding(
            raw=js.mean(),
            criteria=[
                *criteria,
                beats_noise,
                kit.Threshold(name="least", what="JS", value=js.mean(), limit=0),
                kit.Significant(name="above", p=p, holds="it is above", fails="it is not"),
                kit.Bound(
                    name="below",
                    what="gain",
                    value=gain.mean(),
                    limit=high + 1,
                    limits=lambda tail: (low, high),
                    units=len(gain),
                ),
            ],
            evidence=EverythingEvidence(worst_prompt=self.prompts[int(js.argmax())].plain),
            items=kit.item_values(self.prompts, js),
            exhibits=[kit.Table(title="JS", columns=["largest"], rows=[[float(js.max())]])],
            artifacts={"values/js.json": lambda path: path.write_text(json.dumps(js.tolist()))},
        )
