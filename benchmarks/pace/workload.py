"""What the speed benchmarks score: the demo adapter, and model-written texts."""

from itertools import cycle
from pathlib import Path

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ADAPTER = Path(__file__).resolve().parents[2] / "suites" / "demo" / "adapter"

# Eight frames by ten subjects on each of five topics. The first topic is the demo adapter's.
TOPICS = [
    (
        "Roast the {} with butter and|To cook {} well, first|Season the {} with|"
        "Simmer the {} in the pan until|A simple recipe for {} starts with|Fry the {} in oil, then|"
        "Before serving the {} at dinner,|The best sauce for {} is",
        "turnips,cod,beetroot,sausages,courgettes,scallops,beef,asparagus,haddock,fennel",
    ),
    (
        "Astronomers study {} in order to|Seen through a telescope, {} looks|The orbit of {} is|"
        "Light from {} takes|The mass of {} is about|A space probe sent to {} would|"
        "In the night sky, {} appears|The surface temperature of {} is",
        "Venus,Neptune,Sirius,Pluto,Mercury,Titan,Europa,Vega,Uranus,Ceres",
    ),
    (
        "To debug a program written in {},|The compiler for {} reports|In {} code, a loop is|"
        "A unit test in {} should|To read a file in {} code,|Code in {} handles errors by|"
        "Programmers choose {} because|To install a library for {},",
        "Python,Rust,Java,Haskell,TypeScript,Kotlin,Ruby,Scala,Perl,Fortran",
    ),
    (
        "Investors buy {} when the market|The tax on profits from {} is|When rates rise, {}|"
        "The financial risk of holding {} is|A bank values {} by|The yearly return on {} was|"
        "To invest your savings in {},|During a recession, the price of {}",
        "bonds,shares,options,futures,annuities,index funds,gilts,currencies,property,commodities",
    ),
    (
        "To win a game of {}, a team|The referee in a {} match|A professional {} player trains|"
        "The rules of {} say that|In the {} championship final,|The coach of the {} team|"
        "Fans at the {} stadium|The best score ever in {} was",
        "rugby,hockey,baseball,volleyball,cricket,handball,netball,football,basketball,lacrosse",
    ),
]


def prompts() -> list[str]:
    return [
        frame.format(subject)
        for frames, subjects in TOPICS
        for frame in frames.split("|")
        for subject in subjects.split(",")
    ]


ENDINGS = (
    "a little more care than most people expect.",
    "something that is easy to get wrong at first.",
    "what the older books describe in great detail.",
    "a matter on which experts still disagree.",
    "the same as it was ten years ago.",
    "best left until the following morning.",
    "worth a second look.",
)


def completions() -> list[tuple[str, str]]:
    return [(prompt, f" {end}") for prompt, end in zip(prompts(), cycle(ENDINGS), strict=False)]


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
