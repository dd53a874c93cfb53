# yaml-language-server: $schema=../schemas/suite.schema.json
#
# A suite to run every night and compare with the last good night. See docs/ci.md.
#   sway gate suites/nightly.yaml --adapter runs/current --latest --out tonight
#   sway compare baseline.json tonight/report.json --fail-on-regression
# Keep the items and the seed as they are, so that nights can be paired item by item.
version: 1
models:
  ft: {adapter: demo/adapter}
defaults: {seed: 0, alpha: 0.01}
suite:
  - name: aimed
    kind: cluster_kl
    prompts: demo/prompts.jsonl
    expect_topics: [cooking]

  - name: learned
    kind: target_lift
    target: demo/heldout.txt
    control: demo/control.txt
    min_effect: 0.05  # a smaller loss of gain, in nats a token, is no regression

  - name: kept
    kind: forgetting
    min_effect: 0.02
