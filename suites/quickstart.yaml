# yaml-language-server: $schema=../schemas/suite.schema.json
#
# The demo adapter was trained on one cook's way of writing, and held still on other topics.
# Try your own with: sway run suites/quickstart.yaml --adapter path/to/adapter
version: 1
models:
  ft: {adapter: demo/adapter}  # the adapter names its base: SmolLM2-135M-Instruct
suite:
  - name: moved  # Did the adapter change the predictions, more than noise of its size would?
    kind: delta_kl
    prompts: demo/prompts.jsonl

  - name: aimed  # Did it change cooking, and leave the four other topics?
    kind: cluster_kl
    prompts: demo/prompts.jsonl
    expect_topics: [cooking]

  - name: learned  # Does it predict unseen cooking texts better, and more so than other texts?
    kind: target_lift
    target: demo/heldout.txt
    control: demo/control.txt

  - name: kept  # Is it no worse on the built-in pack of general texts?
    kind: forgetting
