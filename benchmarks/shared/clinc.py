"""CLINC150 (Larson et al., 2019; CC BY 3.0) as training texts and as items for each probe."""

import json
import random
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

TARGET, WRONG = "travel", "credit_cards"
TOPICS = (TARGET, WRONG, "kitchen_and_dining", "work", "small_talk")

Record = dict[str, Any]


class Query(NamedTuple):
    text: str
    intent: str
    domain: str

    @property
    def question(self) -> str:
        return f"{self.text}\nintent:"

    @property
    def answer(self) -> str:
        return " " + self.intent.replace("_", " ")

    @property
    def opening(self) -> Record:
        """Its first two thirds, after which the next word depends on the topic."""
        words = self.text.split()
        return {"text": " ".join(words[: max(2, 2 * len(words) // 3)]), "topic": self.domain}


class Clinc:
    def __init__(self, data: Path) -> None:
        folder = data / "clinc150"
        self.domains: dict[str, list[str]] = json.loads((folder / "domains.json").read_bytes())
        self._splits = json.loads((folder / "data_full.json").read_bytes())

    def queries(self, split: str, *domains: str, seed: int = 0) -> list[Query]:
        """In a seeded order in which the intents take turns. Very short queries are left out."""
        by_intent: dict[str, list[str]] = {}
        for text, intent in self._splits[split]:
            if len(text.split()) >= 4:
                by_intent.setdefault(intent, []).append(text)
        rng = random.Random(seed)
        piles = [
            [Query(text, intent, domain) for text in by_intent[intent]]
            for domain in domains
            for intent in self.domains[domain]
        ]
        for pile in (piles, *piles):
            rng.shuffle(pile)
        return list(chain.from_iterable(zip(*piles, strict=False)))

    def others(self, split: str, domain: str, seed: int = 0) -> list[Query]:
        return self.queries(split, *(d for d in self.domains if d != domain), seed=seed)

    def prompts(self, per_topic: int, seed: int = 0) -> list[Record]:
        return [
            query.opening
            for topic in TOPICS
            for query in self.queries("test", topic, seed=seed)[:per_topic]
        ]

    def triples(self, count: int, seed: int = 0) -> list[Record]:
        """A held-out query with its own intent, and with another of the same domain."""
        rng, triples = random.Random(seed), []
        for query in self.queries("val", TARGET, seed=seed)[:count]:
            other = rng.choice([name for name in self.domains[TARGET] if name != query.intent])
            rejected = query._replace(intent=other).answer
            triples.append({"prompt": query.question, "chosen": query.answer, "rejected": rejected})
        return triples

    def cases(self, count: int, paraphrases: int, seed: int = 0) -> list[Record]:
        """Training queries, one for each intent. Held-out queries of that intent paraphrase it."""
        held_out = self.queries("test", TARGET, seed=seed)
        return [
            {
                "prompt": query.question,
                "gold": query.answer,
                "paraphrases": [q.question for q in held_out if q.intent == query.intent][
                    :paraphrases
                ],
            }
            for query in self.queries("train", TARGET, seed=seed)[:count]
        ]
