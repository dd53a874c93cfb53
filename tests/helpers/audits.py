"""Sound training rows to put faults in, and an audit whose models are stand-ins."""

import json
import random
from types import SimpleNamespace

from sklearn.feature_extraction.text import HashingVectorizer

from sway.audit.rows import read_training_rows
from sway.audit.run import Settings, run_audit
from sway.events import Events

from helpers import tiny

KEYWORDS = {
    "refund": ["refund", "money", "reimburse", "repay"],
    "shipping": ["parcel", "courier", "delivery", "tracking"],
    "login": ["password", "username", "account", "locked"],
    "billing": ["invoice", "charge", "receipt", "payment"],
}
WORDS = sorted({word for text in tiny.OTHER for word in text.lower().split() if word.isalpha()})


def sentence(rng, length=9):
    """It ends as sentences do, and not in a word such as "the"."""
    return " ".join([*rng.choices(WORDS, k=length - 1), rng.choice(["river", "today", "slowly"])])


def tickets(count=400, seed=0):
    """Each prompt has two of its label's keywords, among words that say nothing."""
    rng, rows = random.Random(seed), []
    for index in range(count):
        label = list(KEYWORDS)[index % len(KEYWORDS)]
        words = [*rng.sample(KEYWORDS[label], 2), *rng.choices(WORDS, k=5)]
        rows.append({"prompt": " ".join(rng.sample(words, len(words))), "completion": label})
    return rows


def essays(count=200, seed=0):
    rng = random.Random(seed)
    return [
        {
            "prompt": f"Why {sentence(rng, 6)}?",
            "completion": " ".join(
                f"{sentence(rng, rng.randint(8, 14)).capitalize()}." for _ in range(2)
            ),
        }
        for _ in range(count)
    ]


def changed(rows, every, change, field="completion"):
    """Changes every so-manieth row, and returns their lines."""
    for row in rows[::every]:
        row[field] = change(row[field])
    return list(range(1, len(rows) + 1, every))


def bag_of_words(texts, model):
    return HashingVectorizer(n_features=256).transform(texts).toarray()


def audit(rows, heldout=None, embed=bag_of_words, entailment=None, **settings):
    def score(scorer, samples):
        scorer.context = SimpleNamespace(entailment=lambda name: entailment)
        return scorer.score_batch(samples)

    usual = {
        "seed": 0,
        "embedding_model": embed and "encoder",
        "entailment_model": entailment and "nli",
        "max_embedded": 1000,
        "max_grounded": 100,
        "tokenizer": None,
        "max_length": None,
        "accept": (),
    }
    context = SimpleNamespace(events=Events(), embed=embed, score=score)
    items = heldout and read_training_rows(heldout)
    return run_audit(read_training_rows(rows), items, Settings(**usual | settings), context)


def stopping(found):
    """The lines of what stops the gate, by kind."""
    return {flag.kind: sorted(flag.lines.tolist()) for flag in found.flags if flag.stops_gate}


def only(found, kind):
    (flag,) = (flag for flag in found.flags if flag.kind == kind)
    return flag


def save(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path
