# yaml-language-server: $schema=../schemas/suite.schema.json
#
# The atlas of routing.yaml, from the stats files that it saved. No model is loaded.
version: 1
suite:
  - name: atlas
    kind: routing_affinity
    stats: routing/stats
