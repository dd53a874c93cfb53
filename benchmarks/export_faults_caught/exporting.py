"""Exports of one adapter, sound and broken, made as their users make them."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import torch
from huggingface_hub import snapshot_download
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.shared import chat_training


def _run(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True, capture_output=True)


def _edit(path: Path, **changes: Any) -> None:
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


@dataclass(frozen=True)
class Shipper:
    folder: Path
    adapter: Path
    llama_cpp: Path

    @property
    def base(self) -> str:
        return snapshot_download(
            chat_training.SMOL, allow_patterns=["*.json", "*.txt", "model.safetensors"]
        )

    def _once(self, name: str, make: Callable[[Path], object]) -> Path:
        if not (path := self.folder / name).exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            make(unfinished := path.with_name(f"unfinished-{name}"))
            unfinished.rename(path)
        return path

    def scaled(self, strength: float) -> Path:
        return self._once(
            f"x{strength}", lambda to: chat_training.scaled(to, self.adapter, strength)
        )

    def merged(self, adapter: Path, *, on_q4: bool = False) -> Path:
        def make(to: Path) -> None:
            model = AutoModelForCausalLM.from_pretrained(self.base, dtype=torch.float32)
            kind = gguf.GGMLQuantizationType.Q4_0
            for name, weight in model.named_parameters():
                if on_q4 and "_proj" in name:
                    rounded = gguf.dequantize(gguf.quantize(weight.data.numpy(), kind), kind)
                    weight.data = torch.from_numpy(rounded)
            merged = PeftModel.from_pretrained(model, adapter).merge_and_unload()
            merged.to(torch.bfloat16).save_pretrained(to)
            AutoTokenizer.from_pretrained(adapter).save_pretrained(to)

        return self._once(f"{adapter.name}-merged{'-on-q4' if on_q4 else ''}", make)

    def _converted(self, name: str, model: object) -> Path:
        script = self.llama_cpp / "convert_hf_to_gguf.py"
        flags = ("--outtype", "f16", "--outfile")
        return self._once(
            f"{name}.gguf", lambda to: _run(sys.executable, script, model, *flags, to)
        )

    def base_gguf(self) -> Path:
        return self._converted("base", self.base)

    def merged_gguf(self, adapter: Path, *, on_q4: bool = False) -> Path:
        merged = self.merged(adapter, on_q4=on_q4)
        return self._converted(merged.name, merged)

    def quantised(self, model: Path, precision: str, *flags: str) -> Path:
        name = f"{model.stem}-{precision}{'-edited' * bool(flags)}.gguf"
        return self._once(name, lambda to: _run("llama-quantize", *flags, model, to, precision))

    def _lora(self, adapter: Path, to: Path) -> Path:
        script = self.llama_cpp / "convert_lora_to_gguf.py"
        _run(sys.executable, script, adapter, "--base", self.base, "--outfile", to)
        return to

    def case(self, name: str, folder: Path) -> tuple[Path, Path, Path | None]:
        """The adapter, its export, and the exported base if that is needed."""
        adapter = self.scaled(1.0)
        merged, own, under = self.merged(adapter), folder / "export", None
        match name:
            case "merged in bf16":
                own = merged
            case "GGUF LoRA" | "GGUF LoRA that loses rsLoRA":
                if "rsLoRA" in name:  # the same fine-tune, with its strength written that way
                    adapter = shutil.copytree(adapter, folder / "adapter", dirs_exist_ok=True)
                    _edit(adapter / "adapter_config.json", use_rslora=True, lora_alpha=16 / 8**0.5)
                own = self._lora(adapter, folder / "lora.gguf")
                under = self.quantised(self.base_gguf(), "Q8_0")
            case "merged at half strength":
                own = self.merged(self.scaled(0.5))
            case "the base, as Q8_0":
                own = self.quantised(self.base_gguf(), "Q8_0")
            case "merged into Q4_0 weights, and quantised again":
                own = self.quantised(self.merged_gguf(adapter, on_q4=True), "Q4_0")
            case "ternary weights (TQ2_0)":
                own = self.quantised(self.merged_gguf(adapter), "TQ2_0")
            case "GGUF that adds an EOS token":
                flags = ("--override-kv", "tokenizer.ggml.add_eos_token=bool:true")
                own = self.quantised(self.merged_gguf(adapter), "Q8_0", *flags)
            case "another chat template":
                shutil.copytree(merged, own, dirs_exist_ok=True)
                (own / "chat_template.jinja").write_text(chat_training.PLAIN)
            case "another eos_token_id":
                shutil.copytree(merged, own, dirs_exist_ok=True)
                _edit(own / "generation_config.json", eos_token_id=0)
        return adapter, own, under
