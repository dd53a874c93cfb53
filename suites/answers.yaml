# yaml-language-server: $schema=../schemas/suite.schema.json
#
# `make demo` runs this on two adapters that describe holiday homes; docs/tutorial.md makes both.
# tutorial/broken learned a false sentence from some of its training rows. tutorial/mended was
# trained without those rows.
version: 1
models:
  ft: {adapter: tutorial/mended}  # the adapter names its base: SmolLM2-135M-Instruct
defaults:
  train: tutorial/train.jsonl  # so that a fail can name the rows behind it
suite:
  - name: accurate  # Does it say what the right answers say, and nothing against them?
    kind: task_accuracy
    target: tutorial/heldout.jsonl
    assert_accuracy_gte: 0.9

  - name: nulls  # The noise that results are set against.
    kind: null_adapter
    max_prompts: 16  # fewer than usual, to keep the demo short
