"""Have each library save small random SAEs, with what it encodes and decodes.

`make test-sae-files` runs this in an environment that has those libraries, and not sway.
"""

import importlib
import importlib.util
import json
import shutil
import sys
import types
from pathlib import Path

import numpy as np
import sae_lens
import sparsify
import torch

WIDTH, SIZE, K = 12, 48, 6
OUT = Path(sys.argv[1])
torch.manual_seed(0)
torch.set_grad_enabled(False)
X = 2 * torch.randn(64, WIDTH) + 0.5


def randomised(sae):
    for name, tensor in sae.state_dict().items():
        if tensor.is_floating_point():
            drawn = 0.5 * torch.randn_like(tensor)
            tensor.copy_(drawn.abs() if name.endswith("threshold") else drawn)
    return sae.eval()


def expect(name, latents, decoded, x=X):
    np.savez(OUT / name / "expected", x=x, latents=latents, decoded=decoded)


def expect_saelens(name, folder, x=X):
    sae = sae_lens.SAE.load_from_disk(folder, dtype="float32")
    latents = sae.encode(x)
    expect(name, latents, sae.decode(latents), x)


def write_saelens():
    shape = {"d_in": WIDTH, "d_sae": SIZE}
    options = {
        "plain": {},
        "unsubtracted": {"apply_b_dec_to_input": False},
        "rescaled": {"normalize_activations": "constant_norm_rescale"},
        "layer_norm": {"normalize_activations": "layer_norm"},
    }
    kinds = {
        "standard": ("Standard", {}),
        "topk": ("TopK", {"k": K}),
        "topk_by_norm": ("TopK", {"k": K, "rescale_acts_by_decoder_norm": True}),
        "jumprelu": ("JumpReLU", {}),
        "gated": ("Gated", {}),
    }
    for kind, (stem, own) in kinds.items():
        for option, settings in options.items():
            name = f"saelens-{kind}-{option}"
            config = getattr(sae_lens, f"{stem}SAEConfig")(**shape, **own, **settings)
            randomised(getattr(sae_lens, f"{stem}SAE")(config)).save_model(OUT / name)
            expect_saelens(name, OUT / name)

    nested = {"matryoshka_widths": [8, 24, SIZE]}
    for stem, own in {"BatchTopK": {}, "MatryoshkaBatchTopK": nested}.items():
        config = getattr(sae_lens, f"{stem}TrainingSAEConfig")(**shape, k=K, **own)
        sae = randomised(getattr(sae_lens, f"{stem}TrainingSAE")(config))
        sae.save_model(OUT / f"saelens-{stem}-checkpoint")
        sae.save_inference_model(OUT / f"saelens-{stem}-export")
        for form in ("checkpoint", "export"):
            expect_saelens(f"saelens-{stem}-{form}", OUT / f"saelens-{stem}-export")

    ours = shutil.copytree(
        Path(__file__).parents[3] / "suites/sae/pythia-70m", OUT / "saelens-ours"
    )
    expect_saelens(ours.name, ours, torch.randn(8, 512))


def write_sparsify():
    for name, settings in {
        "topk": {"num_latents": SIZE},
        "expansion": {"expansion_factor": 4},
        "groupmax": {"num_latents": SIZE, "activation": "groupmax"},
        "transcoder": {"num_latents": SIZE, "transcode": True, "skip_connection": True},
    }.items():
        sae = randomised(sparsify.SparseCoder(WIDTH, sparsify.SparseCoderConfig(k=K, **settings)))
        sae.save_to_disk(OUT / f"sparsify-{name}")
        found = sae(X, X)
        latents = torch.zeros(len(X), SIZE).scatter(1, found.latent_indices, found.latent_acts)
        expect(f"sparsify-{name}", latents, found.sae_out)


def write_dictionary_learning():
    """Its classes' state, saved as its training loop does. Its __init__ would need nnsight."""
    root = Path(importlib.util.find_spec("dictionary_learning").origin).parent
    for name in ("dictionary_learning", "dictionary_learning.trainers"):
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [str(root.parent / name.replace(".", "/"))]
    for kind, (module, *more) in {
        "AutoEncoder": ("dictionary",),
        "AutoEncoderNew": ("dictionary",),
        "GatedAutoEncoder": ("dictionary",),
        "JumpReluAutoEncoder": ("dictionary",),
        "AutoEncoderTopK": ("trainers.top_k", K),
        "BatchTopKSAE": ("trainers.batch_top_k", K),
        "MatryoshkaBatchTopKSAE": ("trainers.matryoshka_batch_top_k", K, [8, 16, 24]),
    }.items():
        made = getattr(importlib.import_module(f"dictionary_learning.{module}"), kind)
        sae, folder = randomised(made(WIDTH, SIZE, *more)), OUT / f"dictionary_learning-{kind}"
        folder.mkdir()
        torch.save(sae.state_dict(), folder / "ae.pt")
        trainer = {"dict_class": kind, "activation_dim": WIDTH, "dict_size": SIZE, "k": K}
        (folder / "config.json").write_text(json.dumps({"trainer": trainer}))
        sae = made.from_pretrained(folder / "ae.pt")
        expect(folder.name, sae.encode(X), sae.decode(sae.encode(X)))


write_saelens()
write_sparsify()
write_dictionary_learning()
expect_saelens("sway", OUT / "sway")
