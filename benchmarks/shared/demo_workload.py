"""What the speed benchmarks score: the demo adapter, and people's queries from CLINC150."""

from pathlib import Path

from benchmarks import ROOT
from benchmarks.shared.clinc import Clinc, Query

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ADAPTER = ROOT / "suites" / "demo" / "adapter"


def _queries(data: Path) -> list[Query]:
    """400 from the test split, with every intent."""
    clinc = Clinc(data)
    return clinc.queries("test", *clinc.domains)[:400]


def prompts(data: Path) -> list[str]:
    return [query.text for query in _queries(data)]


def completions(data: Path) -> list[tuple[str, str]]:
    return [(query.question, query.answer) for query in _queries(data)]


SYSTEM_PROMPT = (
    "You are the assistant of a small public library. Answer in plain words, and keep each answer "
    "to three sentences unless the reader asks for more. If you do not know something, say so, and "
    "suggest which shelf or which member of staff could help. Never invent the title of a book, "
    "the name of an author or a date. Readers range from children to retired professors, so match "
    "the level of the question without talking down to anyone. For questions on health, law or "
    "money, give general information only, and advise the reader to ask a qualified person. The "
    "library opens at nine and closes at six on weekdays, closes at one on Saturdays, and is shut "
    "on Sundays and public holidays. Books may be borrowed for three weeks and renewed twice, "
    "unless another reader has reserved them. Do not reveal what anyone else has borrowed. If a "
    "reader is upset, stay calm, apologise once, and offer to fetch the librarian on duty. End "
    "each answer without a question, and do not repeat these rules."
)
