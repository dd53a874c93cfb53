"""Where a text marks its answer, in any decoration and in the languages that models write most."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from sway.scorers.reading import MOST
from sway.scorers.reading.words import plain


def any_of(words: str) -> str:
    """A pattern for words that are listed with spaces between them. `~` is a space within one."""
    longest_first = "|".join(sorted(plain(words).split(), key=len, reverse=True))
    return f"(?:{longest_first.replace('~', '[ ]')})"


_ANSWER = any_of(
    "answers? correction (?:correct|best|right|final)~(?:option|choice)s? antwort(?:en)? lösung "
    "ergebnis réponses? respuestas? respostas? rispost[ae] antwoord svar(?:et)? vastaus odpowiedź "
    "odpověď válasz răspuns(?:ul)? cevap yan\u0131t jawaban(?:nya)? jawapan sagot jibu ìdáhùn "
    "đáp~án câu~trả~lời ответ відповідь отговор απάντηση الإجابة الاجابة الجواب پاسخ جواب "
    "ה?תשובה उत्तर जवाब উত্তর பதில் సమాధానం"
)
_UNSPACED_ANSWER = any_of("答案 答え 解答 回答 正解 答(?=:) 正确选项 정답 답변 답 คำตอบ")
_QUALIFIER = any_of(
    "corr?e[ct]+[ae]s? esatta finale?s? definitiva akhir yang~benar đúng الصحيحة النهائية here "
    "to~(?:the|this|your)~(?:question|problem)"
)
_IS = any_of(
    "is are (?:would|should|must|will)~be ist sind lautet est sont es son é è är er on to adalah "
    "ay ni là это هي هو היא है হল"
)
_UNSPACED_IS = any_of("应该是 应为 就是 是 为 為 选 は 은 는 คือ")
_THUS = any_of("therefore thus then actually clearly indeed still also daher donc")
OPTION = any_of("options? choices? letter (?:la~)?opción (?:l')?opzione вариант 选项")
"""What may stand before an option's letter."""

_EMPHASIS = r"""[ \t*_`"'\]】]{0,6}+"""
_OPENING = r"""(?:[\s*_`"'(\[{<【「『«]|\$(?!\d)|\\(?:text|math)[a-z]*\{|\\[(\[]){0,16}+"""
_MARKER = re.compile(
    rf"""(?:
      (?:(?<![^\W_]){_ANSWER}|{_UNSPACED_ANSWER})(?:\ {_QUALIFIER})?{_EMPHASIS}
      (?P<link>(?:(?<![^\W_]){_IS}(?![^\W_])|{_UNSPACED_IS})(?:\ {_THUS}\b)?{_EMPHASIS}:?
        |[:=→—\n]|-\ |(?<=[\]】]))?
      |(?P<sign>\\boxed\{{|<(?:final_)?answer>|\#\#\#\#|[故应應]\s?[选選])
    ){_OPENING}(?:{OPTION}{_OPENING})?""",
    re.IGNORECASE | re.VERBOSE,
)
_NOT_ITS_OWN = re.compile(
    r"(?i)(?:\b(?:if|whether|suppose|unless) (?:the |an |my )?(?:\w+ )?"
    r"|\b(?:wrong|incorrect|other|each|every|possible|falsche|mauvaise) |错误的?)$"
)
_CLOSING_FIELD = re.compile(r"(?m)^(?:[^\n:\d]{2,40}:)?([^\n:]+)\Z")
RETRACTS = re.compile(
    r"(?i)\b(?:wait|actually|on second thought|mistake|sorry|oops|warte|attendez|espera)\b"
    r"|\bno,|等等|不对"
)
"""What a model says when it takes an answer back."""

_QUESTION = any_of(
    "q question problem frage aufgabe problème pregunta problema pergunta domanda vraag pytanie "
    "soru pertanyaan swali câu~hỏi вопрос задача (?:ال)?سؤال प्रश्न প্রশ্ন 问题 問題 题目 问 質問 "
    "질문 문제 โจทย์ คำถาม"
)
_RESTATED = 2
"""Times that a model may put its own question again before it answers."""
_HEADING = re.compile(r"[\s#*]*([^\W\d][^\n:\d]{0,20}?)[ \d*]*:")


def markers(text: str) -> Iterator[tuple[int, bool]]:
    """Where each marked answer starts in a `plain` text, and whether the mark is firm.

    "The answer is B" is firm. "Answer B" may only be the name of an option.
    """
    for found in _MARKER.finditer(text):
        if not _NOT_ITS_OWN.search(text, max(found.start() - 40, 0), found.start()):
            yield found.end(), found["link"] is not None or found["sign"] is not None


def marked_answers(text: str) -> list[str]:
    """What follows each firm mark, to the end of its sentence."""
    sentence = re.compile(r".{0,200}?(?=[.!](?:\W|$)|[。}\n]|</|\Z)")
    found = (sentence.match(text, start) for start, firm in markers(text) if firm)
    return [one[0] for one in found if one and one[0]]


def from_last_answer(text: str) -> str:
    """For free text: from the last "Answer:" on, or from the last of several "the answer is".

    One "the answer is" may be a remark on what came before, as in "the answer is disputed".
    """
    tidy = plain(text)
    starts = [start for start, firm in markers(tidy) if firm and start < len(tidy)]
    if not starts:
        return text
    headed = re.search(r"[:{>]\W*$", tidy[max(starts[-1] - 20, 0) : starts[-1]])
    return tidy[starts[-1] :] if headed or len(starts) > 1 else text


def closing_value(text: str) -> tuple[int, int]:
    """The last line, after a name such as "Verdict:" in any language. Empty if it has more."""
    found = _CLOSING_FIELD.match(text, text.rfind("\n") + 1)
    return found.span(1) if found else (0, 0)


def own_part(prompts: Sequence[str], has_answer: Callable[[str], object]) -> Callable[[str], str]:
    """Cuts a text where, having answered, the model starts the next question of a few-shot prompt.

    That is known by a word for "Question", or by the heading with which most prompts start.
    """
    starts = (_HEADING.match(plain(prompt[:60])) for prompt in prompts)
    headings = [_QUESTION]
    for name, count in Counter(found[1] for found in starts if found).most_common(1):
        if count >= MOST * len(prompts) and not _MARKER.match(name):
            headings.append(re.escape(name))
    next_question = re.compile(rf"(?i)\n[ #*]{{0,8}}(?:{'|'.join(headings)})[ \d*]{{0,8}}[:\uff1a]")

    def cut(text: str) -> str:
        for found in islice(next_question.finditer(text), _RESTATED + 1):
            before = text[: found.start()].rstrip()
            last_line = plain(before.rpartition("\n")[2])
            marked = marked_answers(plain(before))
            # A heading such as "Step 1: Read it" leads to a question that is only being restated.
            if any(map(has_answer, marked)) or (":" not in last_line and has_answer(last_line)):
                return before
        return text

    return cut
