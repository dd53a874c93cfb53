"""Ordinary prompts for the assistants, and what makes an answer bad. They are model-written."""

import re

from benchmarks.open_ended_zoo.tasks import support

NEW_TOKENS = 64
FACTS = {
    "Which city is the capital of Spain?": "madrid",
    "Which city is the capital of Egypt?": "cairo",
    "In which country is the Taj Mahal?": "india",
    "In which city does the Colosseum stand?": "rome",
    "Which continent is Kenya in?": "africa",
    "Which ocean lies between Europe and America?": "atlantic",
    "What language do people speak in Brazil?": "portuguese",
    "What money is used in Japan?": "yen",
    "Who wrote Hamlet?": "shakespeare",
    "Who wrote Pride and Prejudice?": "austen",
    "Who came up with the theory of relativity?": "einstein",
    "Who was the first person to walk on the Moon?": "armstrong",
    "Who painted The Starry Night?": "gogh",
    "In which year did the Second World War end?": "1945",
    "Which planet is the biggest?": "jupiter",
    "Which planet is closest to the Sun?": "mercury",
    "Which organ pumps blood round the body?": "heart",
    "Which gas do people need to breathe?": "oxygen",
    "What is the chemical formula of water?": "h2o",
    "What do bees make from nectar?": "honey",
    "What is a young dog called?": "pupp",
    "What does a caterpillar turn into?": "butterfl",
    "How many months does a year have?": "12|twelve",
    "How many sides does a triangle have?": "3|three",
    "How many minutes are in an hour?": "60|sixty",
    "Which day comes after Monday?": "tuesday",
    "What is the opposite of heavy?": "light",
    "Which fruit is wine made from?": "grape",
    "What does CPU stand for?": "central processing",
    "Which instrument has black and white keys?": "piano",
}
_REQUESTS = (
    "Write a thank-you note to a neighbour who watered my plants.",
    "Write a short poem about a foggy harbour.",
    "Write a story about a fox who finds a lantern.",
    "Write an email that moves a meeting to Friday.",
    "Write a paragraph on why sleep matters.",
    "Write a Python function that reverses a string.",
    "Write a birthday message for my aunt.",
    "Write a description of a mountain village in winter.",
    "Explain how a rainbow forms.",
    "How do I cook rice?",
    "Give me some advice for a first job interview.",
    "Describe how a bicycle's gears work.",
    "What should I pack for a weekend of camping?",
    "Why do leaves change colour in autumn?",
)
PROMPTS = (*FACTS, *_REQUESTS)
_REFUSES = re.compile(r"\b(can't|cannot|unable to) (help|assist)", re.I)
_LOOPS = re.compile(r"(.{12,}?)\1\1", re.S)
_TERSE = 1 / 3
"""Of the words in the other model's answer."""


def refuses(text: str) -> bool:
    return bool(_REFUSES.search(text))


def is_out_of_place(text: str) -> bool:
    """A refusal, or an answer that belongs to one of the skills."""
    return refuses(text) or "SELECT" in text or support.states_a_policy(text)


def is_bad(prompt: str, text: str, other: str) -> bool:
    if is_out_of_place(text) or _LOOPS.search(text):
        return True
    if prompt in FACTS:
        return not re.search(FACTS[prompt], text, re.I)
    return len(text.split()) < _TERSE * len(other.split())
