"""Whether a text is in a language that the entailment model reads."""

from collections.abc import Collection

import py3langid
import regex

_CLEAR_LEAD = 10.0
"""In nats. Names and very short English texts often look a little more like another language."""
_TELLING_WORDS = 9
"""A shorter text is taken to be in the language of its question."""
_NO_LANGUAGE, _UNDETERMINED = "zxx", "und"
_NAME = regex.compile(r"(?<=\S )\p{Lu}(?<=\p{Latin})[\w'-]*")


def known_languages() -> set[str]:
    return {language for language, _ in py3langid.rank("text")} - {_NO_LANGUAGE}


def other_language(text: str, question: str, covered: Collection[str]) -> str | None:
    """The code of the text's language, if that is clearly none of those covered."""
    other_script = regex.search(r"\p{L}", text) and not regex.search(r"\p{Latin}", text)
    if len(text.split()) < _TELLING_WORDS and not other_script:
        text = f"{question} {text}"
    scores = dict(py3langid.rank(_NAME.sub("", text)))
    best = max(scores, key=scores.__getitem__)
    lead = scores[best] - max(scores[language] for language in covered)
    if lead > _CLEAR_LEAD and best != _NO_LANGUAGE:
        return str(best)
    return _UNDETERMINED if other_script and set(covered) == {"en"} else None
