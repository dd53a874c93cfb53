"""Why a fine-tune gets its answers wrong, from a few short measurements on a sample."""

from sway.models.requests import Generate
from sway.models.views import View
from sway.probes.advice import TRAIN_MORE
from sway.probes.base import ProbeContext
from sway.probes.diagnosis import LEARNED, Diagnosis, Loss, diverged, losses, sample
from sway.probes.generation.answers import generated
from sway.probes.generation.questions import Question
from sway.suite.items import Item, Items
from sway.suite.items.rows import Message

RUNS_ON = (
    "Most wrong answers did not stop, so the fault may lie there rather than in what it knows. "
    'A termination probe names the cause; if they are merely long, raise "max_new_tokens".'
)
_WEAKER, _STRONGER = View(0.8), View(1.25)
_CLEAR = 0.03
"""Of the loss or the gain, whichever is less: what another strength must save, to count."""
_START_TOKENS = 16
_NEGLIGIBLE = 0.05
"""Nats a token. With less loss than this it knows the answers as it is asked, so another format
may do better still, but cannot be what is wrong."""
_FORMATS = {
    "Alpaca's format": "Below is an instruction that describes a task. Write a response that "
    "appropriately completes the request.\n\n### Instruction:\n{}\n\n### Response:\n",
    "ChatML": "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n",
    "the [INST] format": "[INST] {} [/INST] ",
    '"User:" and "Assistant:" lines': "User: {}\nAssistant: ",
    "no template at all": "{}\n",
}


class Symptoms:
    """Each method gives the first cause that fits. None fits without right answers."""

    def __init__(self, context: ProbeContext, questions: Items[Question]) -> None:
        self._context = context
        rows = [row for row, item in enumerate(questions) if item.target.references]
        self._asked = sample(questions.take(rows))
        self._answered = Items([item.answered("") for item in self._asked], self._asked.places)

    def training_fault(self) -> Diagnosis | None:
        """One that spoils all of an answer: its content, its form and its end."""
        if not self._asked:
            return None
        (own,) = losses(self._context, self._answered)
        return self._other_format(own) or (diverged(self._context) if own.left > LEARNED else None)

    def of_wrong_answers(self, *, runs_on: bool, unrelated: bool = False) -> Diagnosis | None:
        """`runs_on`: most did not stop. `unrelated`: they fit other questions just as well."""
        if (found := self._trailing_space() or self.training_fault()) or not self._asked:
            return found
        (own,) = losses(self._context, self._answered)
        weaker, stronger = losses(self._context, self._answered, [_WEAKER, _STRONGER])
        clearly_less = own.ft - _CLEAR * min(own.ft, abs(own.base - own.ft))
        if stronger.ft < clearly_less and (own.left > LEARNED or not runs_on):
            return Diagnosis(
                "undertrained",
                "It was stopped while still learning: a stronger copy of it predicts the right "
                f"answers better. {TRAIN_MORE}",
            )
        if runs_on:
            return None
        if unrelated and own.left < 0.9:
            return Diagnosis(
                "ignores_question",
                "It has learned the form of the answers, but they do not depend on the question. "
                "Check that each training answer stands beside its own question, as it may not "
                "after one column was shuffled or sorted. If they do, train for longer.",
            )
        if weaker.ft < clearly_less:
            return Diagnosis(
                "memorised",
                "It has fitted its training items too closely: a weaker copy of it predicts new "
                "answers better. Train on more varied items, or for fewer epochs.",
            )
        return None

    def _trailing_space(self) -> Diagnosis | None:
        """The loss cannot show this: scoring tokenises the space together with the answer."""
        prompts = [item.asked.prompt for item in self._asked]
        spaced = [prompt for prompt in prompts if isinstance(prompt, str) and prompt.endswith(" ")]
        if not spaced or len(spaced) < len(prompts):
            return None

        def start_right(texts: list[str]) -> int:
            items = Items([Item(prompt=text) for text in texts], self._asked.places)
            request = Generate(items=items, truncate=True, max_new_tokens=_START_TOKENS)
            starts = [answer.text.strip() for answer in generated(self._context.measure(request))]
            rights = (item.target.references[0].strip() for item in self._asked)
            return sum(
                bool(start) and (start.startswith(right) or right.startswith(start))
                for start, right in zip(starts, rights, strict=True)
            )

        now, without = start_right(spaced), start_right([text.rstrip(" ") for text in spaced])
        if without - now < len(spaced) / 4:
            return None
        return Diagnosis(
            "prompt_format",
            "Your prompts end in a space, which in training was part of the answer's first token. "
            f"Without it, {without} of {len(spaced)} answers start rightly, against {now}. Take "
            "that space off the prompts, here and where you deploy it.",
        )

    def _other_format(self, own: Loss) -> Diagnosis | None:
        """One in which the fine-tune does twice as well, and not only because its base does."""
        if self._context.provenance.task != "causal" or any(q.tools for q in self._asked):
            return None
        if own.ft < _NEGLIGIBLE:
            return None
        pairs = [(item.question, item.target.references[0]) for item in self._asked]
        rewritten = {
            name: [Item(prompt=form.format(asked), completion=said) for asked, said in pairs]
            for name, form in _FORMATS.items()
        }
        if self._context.provenance.chat_template and not self._asked[0].is_chat:
            rewritten["its chat template"] = [
                Item(prompt=[Message(role="user", content=asked)], completion=said)
                for asked, said in pairs
            ]
        tried = {
            name: losses(self._context, Items(rows, self._asked.places))[0]
            for name, rows in rewritten.items()
        }
        name, best = min(tried.items(), key=lambda entry: entry[1].ft)
        if best.ft > own.ft / 2 or best.left > min(own.left, 1) / 2:
            return None
        return Diagnosis(
            "prompt_format",
            f"It was probably trained with another prompt format: with {name}, its loss on the "
            f"right answers falls from {Loss(own.ft, best.ft)}. Ask it, here and where you "
            "deploy it, exactly as it was trained, and save that chat template with it.",
        )
