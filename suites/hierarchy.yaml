# yaml-language-server: $schema=../schemas/suite.schema.json
#
# A small Matryoshka SAE on Pythia-70M's residual stream. sae/train_sae.py makes it again.
version: 1
models:
  base: {base: EleutherAI/pythia-70m-deduped}
suite:
  - name: tree  # Do its later features refine its earlier ones?
    kind: hierarchy
    sae: sae/pythia-70m  # its cfg.json gives the hook and the blocks
    texts: sae/hierarchy.txt
