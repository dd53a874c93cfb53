"""Results that hold what a model wrote, made up for the tests of how they are shown."""

import json

import sway
from sway.results.exhibits import Example, Examples
from sway.results.report import ItemValue

from helpers import reports

LOOP = '{"intent": "refund"}\n' * 150 + "the end"
TELLING = [
    Example(
        id="a",
        prompt="Where is my card?",
        reference='{"intent": "card_arrival"}',
        base='{\n\t"intent": "card_arrival"\r\n}',
        ft=LOOP,
        tags=["broken", "did not stop"],
        note="it loops",
    ),
    Example(id="b", prompt="我的卡在哪里" * 40, reference="卡", base=" \n", ft="", tags=["wrong"]),
    Example(
        id="c", prompt="أين بطاقتي؟", reference="yes", base="x" * 3000, ft="yes", tags=["fixed"]
    ),
    Example(id="d", prompt="The fourth", ft="no", tags=["broken"]),
    Example(id="e", prompt="The fifth", ft="fine"),
]


def result(rows, values=None, name="answers", **fields):
    """A probe whose `raw` is the mean of `values`, with its examples in the order given."""
    values = values or [0] * len(rows)
    items = [ItemValue(id=row.id, value=value) for row, value in zip(rows, values, strict=True)]
    usual = {"kind": "made_up", "statistic": "accuracy", "better": "higher"}
    return reports.result(
        name,
        raw=sum(values) / len(values) if values else None,
        items=sorted(items, key=lambda item: item.id),
        exhibits=[Examples(title="What it wrote", rows=rows)],
        **usual | fields,
    )


def hostile():
    """A probe for each hostile text, whose one example has it in every place."""
    rows = (
        Example(id=t, prompt=t, reference=t, base=t, ft=t, note=t, tags=["invalid"])
        for t in reports.HOSTILE
    )
    return reports.report(*(result([row], name=f"p{n}") for n, row in enumerate(rows)))


def hostile_as_shown(line_break):
    return [text.replace("\\r\\n", line_break) for text in reports.HOSTILE.values()]


SYSTEM = "You are the shop's assistant. " + "Be brief, and never guess a price. " * 8 + "Thanks."


def agent_item(n):
    """A chat that ends with a tool's result. Every third recorded answer is wrong."""
    call = {"type": "function", "function": {"name": "get_order", "arguments": {"id": n}}}
    right = f"It cost {300 + n}."
    return {
        "id": f"order-{n}",
        "topic": "refunds" if n % 2 else "delivery",
        "group": f"customer-{n}",
        "tools": [{"name": "get_order", "description": "Looks an order up", "parameters": {}}],
        "context": "Prices include tax.",
        "messages": [
            {"role": "system", "content": SYSTEM},
            {"role": "user", "content": "Hello"},
            {"role": "assistant", "content": "How can I help?"},
            {"role": "user", "content": f"What did order {n} cost?"},
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "name": "get_order", "content": json.dumps({"total": 300 + n})},
            {"role": "assistant", "content": right},
        ],
        "references": [str(300 + n)],
        "output": right if n % 3 else f"It cost {n} pounds.",
        "base_output": "It cost a lot." if n % 2 else right,
    }


def judged(folder, items, **fields):
    """The report of a real run on recorded answers."""
    (folder / "items.jsonl").write_text("".join(json.dumps(item) + "\n" for item in items))
    probe = {"name": "right", "kind": "task_accuracy", "target": "items.jsonl", "match": "exact"}
    (folder / "suite.yaml").write_text(json.dumps({"version": 1, "suite": [probe | fields]}))
    return sway.run(folder / "suite.yaml")
