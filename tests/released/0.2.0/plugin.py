"""A third party's probe, written against sway 0.2.0. It uses only what the docs showed."""

import json
from typing import ClassVar, Literal

import numpy as np

from sway.probes import kit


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

    def assess(self, context):
        measurement, likelihood = self.measurements()
        scored = context.measure(likelihood)
        gain, units = scored["gain"], self.prompts.units
        low, high = kit.mean_interval(gain, units, context.rng("interval"))
        p = kit.bootstrap_mean((gain, units), context.rng("test"), 0.01).p_above(low - 1)
        js = context.measure(measurement)["js"]
        facts = {
            "measure": js.shape == (len(self.prompts),) and js.min() > 0,
            "rng": context.rng("a").random()
            == context.rng("a").random()
            != context.rng("b").random(),
            "embed": callable(context.embed),
            "likelihood": np.allclose(gain, (scored["view"] - scored["base"]) / scored["tokens"]),
            "interval": low < gain.mean() < high,
            "holm": np.allclose(kit.holm([0.01, 0.04]), [0.02, 0.04]),
            "pack": len(kit.general_pack()) >= 100,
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
