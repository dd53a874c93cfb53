# yaml-language-server: $schema=../schemas/suite.schema.json
#
# sway trains SAE chains on the demo fine-tune and on its base, on the same tokens in the same order.
version: 1
models:
  ft: {adapter: demo/adapter}
suite:
  - name: drift  # Do features move further than retraining alone moves them?
    kind: dictionary_drift
    texts: sae/drift.txt
    hook: blocks.14.hook_resid_post
    num_latents: 256
    steps: 2
    updates: 100
    loss_tokens: 200
