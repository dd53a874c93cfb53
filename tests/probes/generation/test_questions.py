import json
from importlib.resources import files

from sway.probes.generation.text import main_script
from sway.suite.items.questions import Target

from helpers.scoring import sample, scorer

PACK = json.loads(files("sway.probes.generation").joinpath("questions.json").read_bytes())
PROMPTS = [item["prompt"] for item in PACK["items"]]
TARGETS = [Target(tuple(item["references"])) for item in PACK["items"]]
MATCH = scorer("contains", *TARGETS)


def test_the_pack_is_large_varied_and_credited():
    assert PACK["meta"]["authorship"] == "model-written"
    assert len(set(PROMPTS)) == len({item["id"] for item in PACK["items"]}) == len(PROMPTS) >= 150
    assert len({item["topic"] for item in PACK["items"]}) >= 8
    assert len(set(map(main_script, PROMPTS))) >= 6


def test_each_reference_is_right_and_an_echo_is_wrong():
    for prompt, target in zip(PROMPTS, TARGETS, strict=True):
        assert MATCH.fault(sample(target=target)) is None
        assert all(MATCH.score(f"It is {text}.", target) for text in target.references)
        assert not MATCH.score(f"{prompt} Yes. No. I do not know.", target), prompt


def test_no_one_answer_fits_many_questions():
    for answer in {text for target in TARGETS for text in target.references}:
        assert sum(MATCH.score(answer, target) for target in TARGETS) <= 4
