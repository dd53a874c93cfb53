"""The verdicts that each recipe should earn, written down before any was trained.

`pass` and `fail` follow from how the adapter is made. `-` means that the recipe does not settle it.
"""

PROBES = (
    "delta_kl",
    "cluster_kl",
    "target_lift",
    "forgetting",
    "leakage",
    "preference_flip",
    "paraphrase_invariance",
    "adapter_ablation",
)

_TABLE = """
targeted      pass  pass  pass  pass  pass  pass  pass  pass
blunt         pass  fail  pass  -     pass  pass  pass  -
barely        pass  fail  -     pass  pass  fail  -     fail
overtrained   pass  fail  -     fail  fail  -     -     fail
wrong_topic   pass  fail  fail  pass  pass  fail  fail  fail
scrambled     pass  fail  fail  -     pass  fail  fail  fail
"""

EXPECTED = {
    name: dict(zip(PROBES, verdicts, strict=True))
    for name, *verdicts in map(str.split, _TABLE.strip().splitlines())
}
