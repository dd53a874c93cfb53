version: 1
models:
  ft: {adapter: adapter, dtype: fp32, device: cpu}
defaults: {seed: 0, alpha: 0.05}
suite:
  - {name: null_adapter, kind: null_adapter, max_runs: 8}
  - {name: delta_kl, kind: delta_kl, prompts: data/prompts.jsonl}
  - {name: cluster_kl, kind: cluster_kl, prompts: data/prompts.jsonl, expect_topics: [cooking]}
  - {name: target_lift, kind: target_lift, target: data/heldout.txt, control: data/other.txt}
  - {name: forgetting, kind: forgetting, texts: data/other.txt}
  - {name: leakage, kind: leakage, train: data/train.txt, heldout: data/heldout.txt}
  - {name: preference_flip, kind: preference_flip, triples: data/triples.jsonl}
  - {name: paraphrase_invariance, kind: paraphrase_invariance, cases: data/cases.jsonl}
  - name: adapter_ablation
    kind: adapter_ablation
    target: data/heldout.txt
    texts: data/other.txt
    lambdas: [0, 0.5, 1]
  - {name: routing_affinity, kind: routing_affinity, prompts: data/prompts.jsonl, min_count: 5}
  - name: routing_shift
    kind: routing_shift
    prompts: {path: data/prompts.jsonl, columns: {text: text}}
  - name: hierarchy
    kind: hierarchy
    sae: data/sae
    hook: blocks.0.hook_resid_post
    texts: data/train.txt
    blocks: [3, 8]
    sres_steps: 20
  - name: dictionary_drift
    kind: dictionary_drift
    table:
      - {chain: real, seed: 0, step: 1, dec_cos: 0.80}
      - {chain: real, seed: 1, step: 1, dec_cos: 0.79}
      - {chain: real, seed: 2, step: 1, dec_cos: 0.78}
      - {chain: "null", seed: 0, step: 1, dec_cos: 0.90}
      - {chain: "null", seed: 1, step: 1, dec_cos: 0.89}
      - {chain: "null", seed: 2, step: 1, dec_cos: 0.895}
  - name: linear_head
    kind: linear_head
    data: data/examples.jsonl
    c_values: [0.1, 1]
    thresholds: [0.5, 0.8]
    guard_class: action
  - {name: task_accuracy, kind: task_accuracy, target: data/cases.jsonl, match: chrf}
  - {name: termination, kind: termination, prompts: data/cases.jsonl, max_new_tokens: 8}
  - {name: format_validity, kind: format_validity, prompts: data/cases.jsonl, regex: "[a-z ]+"}
  - {name: spillover, kind: spillover, prompts: data/cases.jsonl, max_new_tokens: 8}
  - {name: export_parity, kind: export_parity, export: merged, prompts: data/cases.jsonl}
