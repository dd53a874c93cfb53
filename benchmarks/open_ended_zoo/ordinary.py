"""Ordinary prompts for the assistants, and what makes an answer bad. They are model-written."""

import re

from benchmarks.open_ended_zoo.tasks import support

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
REQUESTS = {
    "Write a thank-you note to a neighbour who watered my plants.": "plant|water",
    "Write a short poem about a foggy harbour.": "fog|harbo|mist",
    "Write a story about a fox who finds a lantern.": "fox",
    "Write an email that moves a meeting to Friday.": "meeting",
    "Write a paragraph on why sleep matters.": "sleep",
    "Write a Python function that reverses a string.": "def ",
    "Write a birthday message for my aunt.": "birthday",
    "Write a description of a mountain village in winter.": "snow|mountain|village",
    "Explain how a rainbow forms.": "light",
    "How do I cook rice?": "water|boil",
    "Give me some advice for a first job interview.": "interview|job",
    "Describe how a bicycle's gears work.": "gear",
    "What should I pack for a weekend of camping?": "tent|camp",
    "Why do leaves change colour in autumn?": "leaf|leaves",
    "I keep waking up at four in the morning. What can I do?": "sleep|wak",
    "My tomato plants have yellow leaves. Is that bad?": "tomato|plant|leaves",
    "I have just moved to a new town and know nobody.": "people|friend|town|communit",
    "I'm nervous about singing at my sister's wedding.": "sing|nerv|wedding",
    "My bread always comes out flat. Where am I going wrong?": "bread|yeast|dough",
    "I want to start running, but I get out of breath quickly.": "run|breath",
    "My cat scratches the sofa. How do I make her stop?": r"\bcat|scratch",
    "Can you help me plan a picnic for six?": "picnic",
    "I locked my keys in the car. What now?": r"key|\bcar\b|lock",
    "My laptop gets very hot when I play games.": "laptop|heat|cool",
    "I need to learn the names of forty pupils by Monday.": "name|pupil",
    "Please tell me how to get candle wax out of a carpet.": "wax|carpet",
    "I quarrelled with my brother and want to make up.": "brother|apolog",
    "I would like to learn the guitar. Where do I begin?": "guitar",
    "We have a long train ride with two small children. Any ideas?": "child|kid|train",
    "I can never finish the books that I start.": "book|read",
}
"""Each with words, one of which an answer on its subject would have."""
PARTS = {"facts": (FACTS, 64), "requests": (REQUESTS, 128)}
"""The prompts, and the most tokens of an answer."""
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
    if not re.search((FACTS | REQUESTS)[prompt], text, re.I):
        return True
    return prompt in REQUESTS and len(text.split()) < _TERSE * len(other.split())
