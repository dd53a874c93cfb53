"""Telling a text that repeats itself without end."""

_LOOP_WINDOW = 6000
_LOOPS = ((5, 60), (3, 300))  # at least so many repeats, over so many characters
_LOOPS_WITHOUT_LETTERS = ((12, 200),)  # rules, empty table rows and zeros repeat honestly
FEWEST_REPEATS = min(repeats for repeats, _ in _LOOPS)
LONGEST_PERIOD = _LOOP_WINDOW // FEWEST_REPEATS


def is_loop(text: str) -> bool:
    """Whether the text ends in many exact repeats of one stretch. The last may be cut short."""
    tail = text.rstrip("\ufffd")[-_LOOP_WINDOW:][::-1]
    # The Z algorithm: same[p] is how far the tail agrees with itself moved by p.
    same, left, right = [0] * len(tail), 0, 0
    first_letter = next((i for i, char in enumerate(tail) if char.isalpha()), len(tail))
    for period in range(1, len(tail) // FEWEST_REPEATS + 1):
        n = min(right - period, same[period - left]) if period < right else 0
        while period + n < len(tail) and tail[n] == tail[period + n]:
            n += 1
        same[period] = n
        if period + n > right:
            left, right = period, period + n
        rules = _LOOPS if first_letter < period else _LOOPS_WITHOUT_LETTERS
        if any(period + n >= max(repeats * period, span) for repeats, span in rules):
            return True
    return text != text.rstrip() and is_loop(text.rstrip())
