# yaml-language-server: $schema=../schemas/suite.schema.json
#
# An expert atlas of a real mixture-of-experts model: 24 layers of 32 experts, 8 for each token.
# It downloads 2.7 GB and needs about 8 GB of memory; routing-stats.yaml needs neither.
version: 1
models:
  base: {base: ibm-granite/granite-3.1-1b-a400m-instruct}
suite:
  - name: atlas  # Which experts belong to which topic?
    kind: routing_affinity
    prompts: routing/prompts.jsonl
