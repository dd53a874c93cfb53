"""A third party's probe, written against sway 0.1.0. It uses only what the docs showed."""

import json
from typing import ClassVar, Literal

from sway.probes import kit


class EverythingEvidence(kit.Evidence):
    worst_prompt: str


class Everything(kit.Probe):
    """Asks its context for everything, and holds each answer to what it should be."""

    category: ClassVar = "adherence"
    evidence_type: ClassVar = EverythingEvidence

    kind: Literal["everything"] = "everything"
    prompts: kit.Items[kit.Item]

    def measurements(self):
        return [kit.NextTokenDivergence(items=self.prompts)]

    def assess(self, context):
        (measurement,) = self.measurements()
        js = context.measure(measurement)["js"]
        facts = {
            "measure": js.shape == (len(self.prompts),) and js.min() > 0,
            "rng": context.rng("a").random()
            == context.rng("a").random()
            != context.rng("b").random(),
            "embed": callable(context.embed),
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
            ],
            evidence=EverythingEvidence(worst_prompt=self.prompts[int(js.argmax())].plain),
            items=kit.item_values(self.prompts, js),
            exhibits=[kit.Table(title="JS", columns=["largest"], rows=[[float(js.max())]])],
            artifacts={"values/js.json": json.dumps(js.tolist()).encode()},
        )
