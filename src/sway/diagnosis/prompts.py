"""Tests for a model that is asked otherwise than it was trained."""

from sway.diagnosis.case import Case, Loss
from sway.models.requests import Generate
from sway.models.views import FT
from sway.probes.symptoms import BadAnswers, WrongAnswers
from sway.scorers.reading.answer import read_answers
from sway.suite.items import Item, Items
from sway.suite.items.rows import Message

START_TOKENS = 16
"""A wrong first token shows at once, so only the start of each answer is written."""
MENDED_SHARE = 0.25
"""Of the sample: so many more must start rightly without the space. Chance flips far fewer."""
NEGLIGIBLE_LOSS = 0.05
"""Nats a token. With less loss than this it knows the answers as it is asked, so another format
may do better still, but cannot be what is wrong."""
FAR_BETTER = 0.5
"""Any rewording moves the loss a little. The format that was trained on at least halves it."""
FORMATS = {
    "Alpaca's format": "Below is an instruction that describes a task. Write a response that "
    "appropriately completes the request.\n\n### Instruction:\n{}\n\n### Response:\n",
    "ChatML": "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n",
    "the [INST] format": "[INST] {} [/INST] ",
    '"User:" and "Assistant:" lines': "User: {}\nAssistant: ",
    "no template at all": "{}\n",
}


def trailing_space(case: Case[WrongAnswers]) -> str | None:
    """The loss cannot show this: scoring tokenises the space together with the answer."""
    prompts = [item.asked.prompt for item in case.questions]
    spaced = [prompt for prompt in prompts if isinstance(prompt, str) and prompt.endswith(" ")]
    if not spaced or len(spaced) < len(prompts):
        return None

    def start_right(texts: list[str]) -> int:
        items = Items([Item(prompt=text) for text in texts], case.questions.places)
        request = Generate(items=items, truncate=True, max_new_tokens=START_TOKENS)
        starts = [answer.text.strip() for answer in read_answers(case.context.measure(request))]
        rights = (item.target.references[0].strip() for item in case.questions)
        return sum(
            bool(start) and (start.startswith(right) or right.startswith(start))
            for start, right in zip(starts, rights, strict=True)
        )

    now, without = start_right(spaced), start_right([text.rstrip(" ") for text in spaced])
    if without - now < MENDED_SHARE * len(spaced):
        return None
    return (
        "Your prompts end in a space, which in training was part of the answer's first token. "
        f"Without it, {without} of {len(spaced)} answers start rightly, against {now}."
    )


def other_format(case: Case[BadAnswers]) -> str | None:
    """One in which the fine-tune does far better, and not only because its base does."""
    questions, provenance = case.questions, case.context.provenance
    if not questions or provenance.task != "causal" or any(item.tools for item in questions):
        return None
    (own,) = case.loss_on_answers(FT)
    if own.ft < NEGLIGIBLE_LOSS:
        return None
    pairs = [(item.question, item.target.references[0]) for item in questions]
    rewritten = {
        name: [Item(prompt=form.format(asked), completion=said) for asked, said in pairs]
        for name, form in FORMATS.items()
    }
    if provenance.chat_template and not questions[0].is_chat:
        rewritten["its chat template"] = [
            Item(prompt=[Message(role="user", content=asked)], completion=said)
            for asked, said in pairs
        ]
    tried = {name: case.losses(Items(own, questions.places))[0] for name, own in rewritten.items()}
    name, best = min(tried.items(), key=lambda entry: entry[1].ft)
    if best.ft > FAR_BETTER * own.ft or best.left > FAR_BETTER * min(own.left, 1):
        return None
    return (
        f"It was probably trained with another prompt format: with {name}, its loss on the right "
        f"answers falls from {Loss(own.ft, best.ft)}."
    )
