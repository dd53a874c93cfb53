"""Tiny mixture-of-experts models, simulated runs, and plain references for the routing probes."""

from pathlib import Path

import numpy as np

EXPERTS, TOP_K = 8, 2
_SHARED = {"intermediate_size": 16, "num_key_value_heads": 2, "num_experts_per_tok": TOP_K}
_LOCAL = {**_SHARED, "num_local_experts": EXPERTS}
_LATENT = {"kv_lora_rank": 8, "qk_rope_head_dim": 4, "qk_nope_head_dim": 4, "v_head_dim": 8}
FAMILIES = {
    "granitemoe": _LOCAL,
    "mixtral": _LOCAL,
    "qwen3_moe": {"num_experts": EXPERTS, "num_hidden_layers": 3, "mlp_only_layers": [1]},
    "olmoe": {**_SHARED, "num_experts": EXPERTS},
    "deepseek_v3": {
        **_SHARED,
        "num_key_value_heads": 4,
        "num_hidden_layers": 3,
        "first_k_dense_replace": 1,
        "n_routed_experts": EXPERTS,
        "moe_intermediate_size": 12,
        "n_group": 4,
        "topk_group": 1,
        "q_lora_rank": None,
        **_LATENT,
    },
    "gpt_oss": {**_LOCAL, "head_dim": 8, "sliding_window": 6},
    "llama4_text": {
        **_LOCAL,
        "head_dim": 8,
        "intermediate_size_mlp": 16,
        "num_hidden_layers": 4,
        "interleave_moe_layer_step": 2,
    },
    "jetmoe": {**_LOCAL, "kv_channels": 8},
    "longcat_flash": {
        "num_layers": 2,
        "num_hidden_layers": 4,
        "n_routed_experts": EXPERTS - 3,
        "zero_expert_num": 3,
        "moe_topk": TOP_K,
        "ffn_hidden_size": 16,
        "expert_ffn_hidden_size": 8,
        "q_lora_rank": 8,
        "head_dim": 4,
        **_LATENT,
    },
}


def reference_selections(model, ids):
    """{layer: a set of experts for each token}, from the routers' outputs on one sequence."""
    import torch

    found, hooks = {}, []
    for name, module in model.named_modules():
        if name.endswith((".gate", ".router")) and "attention" not in name:

            def keep(_module, _inputs, output, name=name):
                # Llama 4 gives each expert's weight, which is 0 unless chosen; JetMoE, logits.
                chosen = output[2] if len(output) == 3 else output[0 if len(output) == 2 else 4]
                chosen = next(
                    (
                        part
                        for part in output[1:2]
                        if len(output) == 2 and not part.is_floating_point()
                    ),
                    chosen,
                )
                chosen = chosen.topk(TOP_K).indices if chosen.is_floating_point() else chosen
                layer = int(name.split("layers.")[1].split(".")[0])
                found[layer] = [set(row) for row in chosen.reshape(-1, TOP_K).tolist()]

            hooks.append(module.register_forward_hook(keep))
    with torch.no_grad():
        model(input_ids=torch.tensor([ids]))
    for hook in hooks:
        hook.remove()
    return found


def simulate(rng, labels, tokens, layers=2, experts=32, top_k=4, planted=(), lift=3.0):
    """Counts [runs, layers × experts] of top-k routing. Each run has preferences of its own.

    Popularity is skewed, so that some experts are sparse. `planted` holds (column, topic) pairs:
    experts of middling popularity whose score is `lift` higher in that topic.
    """
    popularity = rng.normal(0, 1.5, layers * experts)
    popularity[[column for column, _ in planted]] = 0
    counts = []
    for label, length in zip(labels, np.broadcast_to(tokens, len(labels)), strict=True):
        score = popularity + rng.normal(0, 0.3, len(popularity))
        score[[column for column, topic in planted if topic == label]] += lift
        noisy = score.reshape(layers, experts) + rng.gumbel(size=(length, layers, experts))
        chosen = np.argpartition(-noisy, top_k)[..., :top_k] + experts * np.arange(layers)[:, None]
        counts.append(np.bincount(chosen.ravel(), minlength=len(popularity)))
    return np.array(counts)


def write_stats(folder, counts, labels, experts=32):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for index, (row, label) in enumerate(zip(counts, labels, strict=True)):
        lines = (f"{i // experts} {i % experts} {n}\n" for i, n in enumerate(row.tolist()) if n)
        (folder / f"topic{label}_{index}.txt").write_text("".join(lines))
    return folder
