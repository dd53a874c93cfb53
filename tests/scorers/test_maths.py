"""`match: math`."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from sway.scorers.auto import choose_match
from sway.suite.items.questions import Target

from helpers.scoring import sample, scorer

# fmt: off
CASES = [
    (r"4\sqrt{2}", [r"\boxed{\sqrt{32}}", r"The answer is 4\sqrt{2}.", "4√2", "4*sqrt(2)", r"So it is \(4 \sqrt 2\).", r"**Answer:** $4\sqrt{2}$", r"4\sqrt{2} \approx 5.66"], ["4", r"\boxed{4}", "2", "", "I do not know.", r"One guess is $4\sqrt{2}$, but it is $\boxed{3}$."]),
    ("4", [r"\boxed{4}", "x = 4", "It takes 4 hours.", "2 + 2 = 4", "#### 4", r"\boxed{4 \text{ cm}}", r"\boxed{3}. Wait, no: \boxed{4}", "It costs $4.", "答案是4。", "<answer>4</answer>", r"\boxed{4}. So the answer is \boxed{4}."], [r"4\sqrt{2}", r"The answer is 4\sqrt{2}.", "4√2", "-4", "14", "3 or 4", r"$\boxed{3}$ or $\boxed{4}$", r"\boxed{4}. No, the answer is 5.", "4x", r"4\pi"]),
    (r"Halve it, which gives $\boxed{\frac{1}{2}}$.", ["0.5", "1/2", r"\boxed{\dfrac{2}{4}}", r"\boxed{\frac12}"], ["1", "2", r"Halve it, which gives $\boxed{\frac{1}{3}}$."]),
    (r"9\pi", ["9π", "9*pi", r"The area is $\pi \cdot 9$."], ["9", r"7\pi"]),
    ("x^2 + 2x + 1", ["(x+1)^2", "It is x**2 + 2*x + 1.", "x² + 2x + 1"], ["1", "(x-1)^2"]),
    ("2m", ["m + m"], ["2", "2h"]),
    ("3", ["3 cm"], ["3x"]),
    ("(1, 2)", [r"\boxed{\left(1,2\right)}"], ["(2, 1)"]),
    (r"\boxed{-1, 3}", ["x = 3 or x = -1", r"$\boxed{3}$ and $\boxed{-1}$"], ["3"]),
    (r"[0, \infty)", ["[0, ∞)"], [r"(0, \infty)"]),
    ("0.0000001", ["10^{-7}"], ["0.0000002", "0"]),
    ("1000", ["1,000", "10^3"], ["100"]),
    (r"\boxed{\text{even}}", ["Even.", r"It is \boxed{\text{even}}"], [r"\boxed{\text{odd}}"]),
]
# fmt: on


@pytest.fixture(scope="module")
def math():
    return scorer("math")


@pytest.mark.parametrize(("reference", "right", "wrong"), CASES)
def test_answers_are_compared_as_mathematics(math, reference, right, wrong):
    answers = [*right, *wrong]
    scores = math.score_batch([sample(answer, reference) for answer in answers])
    assert {a: s.value for a, s in zip(answers, scores, strict=True)} == {
        a: a in right for a in answers
    }
    assert all(score.reason for score in scores[len(right) :])


@pytest.mark.parametrize(
    "answer", ["25t", "The area is 25 when the side is 5.", r"\boxed{\frac{1}{+} \oops}"]
)
def test_it_abstains_where_it_cannot_tell(math, answer):
    (score,) = math.score_batch([sample(answer, "25")])
    assert score.value is None
    assert score.reason


def test_an_endless_comparison_is_stopped_outside_the_main_thread():
    samples = [sample(answer, r"\sqrt{4}") for answer in (r"\boxed{9^{9^{9^{9}}}}", "2")]
    with ThreadPoolExecutor(1) as pool:
        endless, after = pool.submit(scorer("math", timeout=1).score_batch, samples).result()
    assert (endless.value, endless.reason, after.value) == (
        None,
        "comparing it takes more than 1 s",
        1,
    )


@pytest.mark.parametrize(
    ("odd", "name"),
    [
        (r"4\sqrt{2}", "math"),
        (r"So $\boxed{x+1}$.", "math"),
        ("3x + 1", "math"),
        ("n/a", "number"),
        (r"\frac{1}{2}", "number"),
        ("2020-01-02", "number"),
    ],
)
def test_auto_takes_it_for_a_few_symbolic_references(odd, name):
    assert choose_match([Target((text,)) for text in (odd, *map(str, range(20)))]) == name


@pytest.mark.parametrize(
    ("question", "reference", "answer", "value"),
    [
        ("Expand (x+1)^2.", "x^2 + 2x + 1", "(x+1)^2", None),
        ("Expand (x+1)^2.", "x^2 + 2x + 1", "1 + 2x + x^2", 1),
        ("Reduce 2/4 to lowest terms.", r"\frac{1}{2}", "2/4", None),
        ("Which is larger, 0.3 or 1/2?", r"\frac{1}{2}", "1/2", 1),
        ("The chance?", r"\frac{1}{4}", "1/2, not 1/4", 0),
        ("Differentiate the sine.", r"\cos x", "The derivative is cos(x).", 1),
    ],
)
def test_a_formula_that_is_copied_or_denied_is_no_right_answer(question, reference, answer, value):
    given = sample(answer, reference, question=question)
    assert scorer("math").score_batch([given])[0].value == value
