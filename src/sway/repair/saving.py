"""The model's current view as an ordinary peft adapter, with the original's config."""

import json
import shutil
from pathlib import Path

import torch
from peft import get_peft_model_state_dict
from safetensors.torch import save

from sway.errors import InputError, listing
from sway.files import write_atomically
from sway.models.hf.adapter.files import WEIGHTS, Adapter
from sway.models.hf.model import HFModel
from sway.models.hf.training_folder import CONFIG

_GENERATION_CONFIG = "generation_config.json"


def save_adapter(model: HFModel, original: Adapter, folder: Path) -> None:
    live = get_peft_model_state_dict(model.delta.peft_model, save_embedding_layers=False)
    if strays := [name for name in live if ".lora_" in name and name not in original.tensors]:
        raise InputError(
            f"{original.name}: peft renames its tensors on loading ({listing(strays, 1)}), so it "
            "cannot be repaired. Load it with peft, save it again, and repair that."
        )
    tensors = {
        name: live[name].detach().cpu()
        if name in live and live[name].shape == saved.shape
        else torch.tensor(saved)
        for name, saved in original.tensors.items()
    }
    folder.mkdir()
    own = {name: tensor.contiguous().clone() for name, tensor in tensors.items()}
    write_atomically(folder / WEIGHTS[0], save(own, {"format": "pt"}))
    config = original.config | {"base_model_name_or_path": model.provenance.base}
    (folder / CONFIG).write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")
    model.item_tokenizer.tokenizer.save_pretrained(folder)
    if (original.folder / _GENERATION_CONFIG).is_file():
        shutil.copyfile(original.folder / _GENERATION_CONFIG, folder / _GENERATION_CONFIG)
