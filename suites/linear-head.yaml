# yaml-language-server: $schema=../schemas/suite.schema.json
#
# Is a linear classifier on frozen sentence embeddings enough to route requests six ways?
# The examples are model-labelled: router/README.md describes them.
version: 1
suite:
  - name: router
    kind: linear_head
    data: router/examples.csv
    guard_class: action  # acting on a request that asked for no action is the costly mistake
    subsets:
      residual: {keyword_hit: false}  # what the present keyword router cannot place
