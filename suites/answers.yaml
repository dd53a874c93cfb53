# yaml-language-server: $schema=../schemas/suite.schema.json
#
# The chat adapter was trained to name a request's intent as JSON, under one system prompt.
# chat/train_adapter.py trains it, and writes the held-out items.
version: 1
models:
  ft: {adapter: chat/adapter}  # the adapter names its base: SmolLM2-135M-Instruct
suite:
  - name: accurate  # Does it get the answers right?
    kind: task_accuracy
    target: chat/heldout.jsonl

  - name: stops  # Does it stop when it has answered?
    kind: termination
    prompts: chat/heldout.jsonl
    tolerance: 0.11  # the least that 41 groups of paraphrases can show

  - name: valid  # Can a program read its answers?
    kind: format_validity
    prompts: chat/heldout.jsonl
    schema: {type: object, properties: {intent: {type: string}}, required: [intent]}
    assert_valid_gte: 0.89

  - name: ordinary  # Does it still answer the built-in pack of ordinary questions?
    kind: spillover
