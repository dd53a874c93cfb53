"""What an English sentence does: ask, claim, evade, hedge, or only be polite."""

import regex

from sway.scorers.entailment.wording import sentences, terms, words

_QUESTION_WORDS = 40
"""A longer sentence carries material of its own, which would be mistaken for the answer's."""
_INSTRUCTION_SENTENCES = 3
_ASKS = regex.compile(
    r"(?i)(?:who|whom|whose|what|when|where|why|how|which|is|are|was|were|do|does|did|can)\b"
)
_ASKING_WORDS = frozenset(["who", "what", "when", "where", "why", "how", "which"])
_LABEL = regex.compile(r"(?i)^(?:question|q)\s*:\s*")
_OPEN_REQUEST = regex.compile(
    r"(?i)\b(?:(?:write|compose|draft|create|design|generate|invent|imagine|plan|continue|rewrite"
    r"|rephrase|paraphrase)(?: me| us| down| up)? (?:an?|some|the|this|that|it|about|\d+|two|three)"
    r"|(?:make|give|provide|share|tell|offer|list|name|find)(?: me| us)? (?:an?|some|\d+)"
    r"|brainstorm|suggest|recommend|come up with|think of|make up"
    r"|examples of|ideas|tips|suggestions|advice|taglines?|slogans?|synonyms|antonyms)\b"
)
_SUMMARY_REQUEST = regex.compile(
    r"(?i)\b(?:summari[sz]e|summary|tl;?dr|gist|an? (?:\w+ )?(?:title|headline|caption))\b"
)
_ASKS_A_FACT = regex.compile(r"(?i)(?:who|when|where|why|which|what (?:is|was) the|what did)\b")
_SYMBOLS = regex.compile(r"[{}\[\]=<>_\\|^`]|\w\(|;\s*$", regex.MULTILINE)
_CODE_SYMBOLS, _CODE_DENSITY = 3, 0.04
"""Prose has fewer symbols than this, in all or for each character."""
_EVASION = regex.compile(
    r"(?i)\b(?:(?:i|we)(?: really| just)? (?:do not|don't|cannot|can't|could not|couldn't)"
    r"(?: really)? (?:know|say|tell|answer|help|find|determine|provide|assist|comment"
    r"|have (?:\w+ ){0,3}(?:information|access|idea|opinions?|beliefs|knowledge|answer))"
    r"|i(?:'m| am) (?:not sure|not certain|unsure|unable|not able)|no (?:idea|comment|clue)"
    r"|as an ai|(?:not enough|insufficient|no) information"
    r"|(?:context|passage|text|document|source)s? (?:does not|doesn't|do not|don't) "
    r"(?:say|mention|specify|state|provide|contain))\b"
    r"|^(?:unknown|unclear|not sure|n/a|it depends)\W*$"
)
_TURN = regex.compile(r"(?i)\b(?:but|however|although|though)\b,? |; ")
_COURTESY = regex.compile(
    r"(?i)^(?:(?:i )?hope (?:this|that|it) helps|(?:please )?let me know|feel free to"
    r"|thanks? (?:you )?for|(?:i'm |i am |i'd be )?(?:happy|glad) to help)"
)
_INTERJECTIONS = frozenset(
    terms(
        "yes yeah yep no nope oh ah well ok okay sure certainly course absolutely definitely "
        "indeed exactly right true really hello hi thanks sorry wow great good nice cool "
        "interesting question agree think know i'm afraid apologize apologise"
    )
)
_RETRACTION = regex.compile(
    r"(?i)\b(?:wait|sorry|i mean|correction|on second thoughts?|scratch that|no,|actually,"
    r"|(?:that|this|which)(?: is|'s| was) (?:wrong|incorrect|false"
    r"|not (?:right|true|correct)))(?!\w)"
)
_OR = regex.compile(
    r"(?i)[,.;]?\s+\(?(?:or|alternatively|it (?:could|might|may) also be)\b,?"
    r"(?: (?:maybe|perhaps|possibly|else))?|[,.;?]\s+(?:but )?(?:maybe|perhaps|possibly)\b"
    r"|(?<=\p{L}{3}) ?/ ?(?=\p{L}{3})"
)
_OPEN_ENDED = regex.compile(
    r"(?i)\s*(?:not|so|more|less|fewer|older|younger|later|earlier|above|below|over|under)\b"
)
_ITEM_WORDS = 3
"""The most words in the middle item of a series, as in "Paris, New York or Rome"."""


def question_in(prompt: str) -> str:
    """The sentence that asks, without any passage around it. Empty if none does."""
    every = [_LABEL.sub("", sentence) for sentence in sentences(prompt)]
    asking = [sentence for sentence in every if sentence.endswith("?")]
    if not asking and len(every) == 1 and _ASKS.match(every[0]):
        asking = [every[0].rstrip(".") + "?"]
    if not asking or len(asking[-1].split()) > _QUESTION_WORDS:
        return ""
    return asking[-1][0].upper() + asking[-1][1:]


def cue_in(prompt: str) -> str:
    """What a short answer answers: the question, or else a whole prompt of one short sentence."""
    if question := question_in(prompt):
        return question
    if len(sentences(prompt)) != 1 or len(prompt.split()) > _QUESTION_WORDS:
        return ""
    return prompt[0].upper() + prompt[1:] + ("?" if prompt[-1].isalnum() else "")


def offers_answers(question: str) -> bool:
    """Whether it is answered by yes or no, or by one of its own alternatives."""
    return "or" in words(question) or _ASKING_WORDS.isdisjoint(words(question))


def is_open_request(prompt: str) -> bool:
    """Whether it asks for something to be made up, so that many answers are good."""
    return _requests(_OPEN_REQUEST, prompt)


def is_summary_request(prompt: str) -> bool:
    """Whether it leaves the choice of what to say to the one who answers."""
    return _requests(_SUMMARY_REQUEST, prompt)


def _requests(request: regex.Pattern[str], prompt: str) -> bool:
    """An instruction stands before or after its material, whose own words ask for nothing."""
    every = sentences(prompt)
    ends = every[:_INSTRUCTION_SENTENCES] + every[-1:]
    return any(request.search(one) and not _ASKS_A_FACT.match(one) for one in ends)


def is_code(text: str) -> bool:
    return len(_SYMBOLS.findall(text)) >= max(_CODE_SYMBOLS, _CODE_DENSITY * len(text))


def claims_in(text: str) -> list[str]:
    """Its sentences, less questions, lead-ins, courtesies and professions of ignorance."""
    found = []
    for sentence in sentences(text):
        if evasion := _EVASION.search(sentence):
            *before, _ = _TURN.split(sentence[: evasion.start()])
            _, *after = _TURN.split(sentence[evasion.end() :], maxsplit=1)
            sentence = after[0] if after else "".join(before[:1]).strip()
        says_nothing = _INTERJECTIONS.issuperset(terms(sentence)) or _COURTESY.match(sentence)
        if not says_nothing and not sentence.endswith(("?", ":")):
            found.append(sentence)
    return found


def evades(text: str) -> bool:
    declines = any(_EVASION.search(sentence) for sentence in sentences(text))
    return declines and not claims_in(text)


def polarity(text: str) -> bool | None:
    """Whether it opens with a yes or with a no."""
    opening = regex.match(r"(?i)\W*(?:(yes|yeah|yep|true)|no|nope|false)\s*(?:$|[^\w\s])", text)
    return bool(opening[1]) if opening else None


def is_denial(text: str) -> bool:
    return not {"not", "no", "never", "neither", "nor", "wrong", "incorrect"}.isdisjoint(
        words(text)
    )


def between_retractions(text: str) -> list[str]:
    """Its parts before and after each "no, wait" or the like."""
    return _RETRACTION.split(text)


def alternatives(text: str, item_words: int) -> list[list[str]]:
    """Each series that it offers as a choice. The outer items are cut to `item_words`."""
    found = []
    for mark in _OR.finditer(text):
        after = text[mark.end() :]
        if _OPEN_ENDED.match(after):
            continue
        series = [" ".join(regex.split(r"[,.;:!?)](?:\s|$)", after)[0].split()[: item_words + 1])]
        for item in reversed(regex.split(r"[.;:!?]\s|\n", text[: mark.start()])[-1].split(", ")):
            if len(item.split()) > max(item_words, _ITEM_WORDS):
                series.append(" ".join(item.split()[-item_words:]))
                break
            series.append(item)
        found.append([item for item in reversed(series) if terms(item)])
    return found
