"""Reading an SAE's weights, in each library's layout, into a `Dictionary`."""

from dataclasses import replace
from typing import Any

from torch import Tensor

from sway.errors import InputError, listing, quoted
from sway.models.sae.dictionary import Dictionary
from sway.models.sae.files import SaeFiles
from sway.models.sae.state_dicts import in_common_form, setting
from sway.models.sae.tensors import read_tensors

# For each class of dictionary_learning: its decoder's bias, and whether x is taken relative to it.
_CLASSES = {
    "AutoEncoder": ("bias", True),
    "AutoEncoderNew": ("decoder.bias", False),
    "AutoEncoderTopK": ("b_dec", True),
    "BatchTopKSAE": ("b_dec", True),
    "MatryoshkaBatchTopKSAE": ("b_dec", True),
    "JumpReluAutoEncoder": ("b_dec", False),
    "GatedAutoEncoder": ("decoder_bias", True),
}
_ARCHITECTURES = ("standard", "topk", "jumprelu", "gated", "batchtopk", "matryoshka_batchtopk")
_NORMALISATIONS = ("none", "constant_norm_rescale", "layer_norm", "expected_average_only_in")


def load(saved: SaeFiles, input_scale: float | None = None) -> Dictionary:
    """`input_scale` multiplies activations before the SAE reads them."""
    dictionary = {
        "saelens": _saelens,
        "sparsify": _sparsify,
        "dictionary_learning": _dictionary_learning,
        "gemma_scope": _gemma_scope,
        "state_dict": _state_dict,
    }[saved.layout](_File(saved))
    return dictionary if input_scale is None else replace(dictionary, input_scale=input_scale)


def load_decoder(saved: SaeFiles) -> Tensor:
    """[latents, width], from a file that may hold nothing else."""
    return _File(saved).get("W_dec", "md") if saved.layout == "state_dict" else load(saved).w_dec


def group_sizes(saved: SaeFiles) -> list[int] | None:
    """The size of each nested block, which dictionary_learning keeps among its tensors."""
    sizes = _File(saved).tensors.get("group_sizes")
    return sizes.tolist() if isinstance(sizes, Tensor) else None


class _File:
    """Tensors and settings, each checked as it is asked for."""

    def __init__(self, saved: SaeFiles) -> None:
        self.config = saved.config
        self.norm_factor = 1.0
        self._saved = saved
        self._sizes = {"m": saved.size}
        self.tensors, inside = read_tensors(saved.weights)
        if saved.layout == "state_dict":
            self.tensors = in_common_form(self.tensors, saved.config)
        elif saved.layout == "gemma_scope":
            self.tensors = {name.replace("w_", "W_"): t for name, t in self.tensors.items()}
        elif inside:  # an interrupted run of dictionary_learning, not yet in the input's own scale
            self.norm_factor = float(
                inside.get("norm_factor") or self.config.get("norm_factor") or 1
            )

    def get(self, name: str, axes: str) -> Tensor:
        """`axes` has a letter for each axis: d for the input's width, m for the latents."""
        tensor = self.tensors.get(name)
        if not isinstance(tensor, Tensor):
            held = listing(self.tensors, 8)
            raise self.refuse(f'there is no "{name}", only {held}', "Check its configuration.")
        shape = list(tensor.shape)
        wanted = [self._sizes.setdefault(a, n) for a, n in zip(axes, shape, strict=False)]
        if shape != wanted or len(shape) != len(axes):
            expected = [self._sizes.get(axis, axis) for axis in axes]
            cause = f'"{name}" has the shape {shape}, not {expected}'
            raise self.refuse(cause, "Use the configuration that was saved with it.")
        if not tensor.isfinite().all():
            raise self.refuse(f'"{name}" holds NaN or infinity', "Use an earlier checkpoint.")
        return tensor.detach().float()

    def plain(self, b_enc: str = "b_enc") -> dict[str, Any]:
        return {
            "w_enc": self.get("W_enc", "dm"),
            "b_enc": self.get(b_enc, "m"),
            "w_dec": self.get("W_dec", "md"),
        }

    def k(self, value: Any) -> int:
        size = self._saved.size
        if value is None:
            raise self.refuse('its config has no "k"', "Add how many latents are active at once.")
        if not isinstance(value, int | float) or not 1 <= value <= size:
            raise self.refuse(f'its "k" is {quoted(value)}', f"Set it between 1 and {size:,}.")
        return int(value)

    def choice(self, setting: str, value: Any, known: tuple[str, ...]) -> Any:
        if value not in known:
            fix = f"sway reads only {listing(known, 9)}."
            raise self.refuse(f'its "{setting}" is {quoted(value)}', fix)
        return value

    def normalisation(self) -> Any:
        """A constant factor is left to `input_scale`."""
        norm = self.config.get("normalize_activations")
        if not isinstance(norm, str) or norm == "expected_average_only_in":
            return "none"
        return self.choice("normalize_activations", norm, _NORMALISATIONS)

    def refuse(self, cause: str, fix: str) -> InputError:
        return InputError(f"{self._saved.weights}: {cause}. {fix}")


def _saelens(file: _File) -> Dictionary:
    config = file.config
    kind = file.choice("architecture", config.get("architecture") or "standard", _ARCHITECTURES)
    function = config.get("activation_fn_str") or config.get("activation_fn") or "relu"
    if file.choice("activation_fn_str", function, ("relu", "topk")) == "topk":
        kind = "topk"
    normalisation = file.normalisation()

    parts = file.plain("b_gate" if kind == "gated" else "b_enc")
    if kind == "topk":
        parts["k"] = file.k(config.get("k") or (config.get("activation_fn_kwargs") or {}).get("k"))
    elif kind == "jumprelu" and "log_threshold" in file.tensors:
        parts["threshold"] = file.get("log_threshold", "m").exp()
    elif kind == "jumprelu":
        parts["threshold"] = file.get("threshold", "m")
    elif kind == "gated":
        parts |= {"mag_scale": file.get("r_mag", "m").exp(), "b_mag": file.get("b_mag", "m")}
    elif kind != "standard":
        parts["threshold"] = file.get("topk_threshold", "")
    for name in {"scaling_factor", "finetuning_scaling_factor"} & file.tensors.keys():
        parts["w_dec"] = parts["w_dec"] * file.get(name, "m")[:, None]
    dictionary = Dictionary(
        **parts,
        b_dec=file.get("b_dec", "d"),
        subtracts_b_dec=bool(config.get("apply_b_dec_to_input", True)),
        normalisation=normalisation,
    )
    rescales = kind.endswith("topk") and config.get("rescale_acts_by_decoder_norm")
    return _with_unit_rows(dictionary) if rescales else dictionary


def _sparsify(file: _File) -> Dictionary:
    config = file.config
    activation = file.choice("activation", config.get("activation", "topk"), ("topk", "groupmax"))
    k, w_dec = file.k(config.get("k")), file.get("W_dec", "md")
    if activation == "groupmax" and len(w_dec) % k:
        raise file.refuse(f"{len(w_dec):,} latents do not make {k} equal groups", 'Correct "k".')
    return Dictionary(
        w_enc=file.get("encoder.weight", "md").T,
        b_enc=file.get("encoder.bias", "m"),
        w_dec=w_dec,
        b_dec=file.get("b_dec", "d"),
        subtracts_b_dec=not config.get("transcode"),
        k=k,
        grouped=activation == "groupmax",
        w_skip=file.get("W_skip", "dd") if "W_skip" in file.tensors else None,
    )


def _dictionary_learning(file: _File) -> Dictionary:
    kind = file.choice("dict_class", file.config.get("dict_class"), tuple(_CLASSES))
    bias, subtracts = _CLASSES[kind]
    if kind in ("MatryoshkaBatchTopKSAE", "JumpReluAutoEncoder"):
        parts = file.plain()
    else:
        parts = {
            "w_enc": file.get("encoder.weight", "md").T,
            "b_enc": file.get("gate_bias" if kind == "GatedAutoEncoder" else "encoder.bias", "m"),
            "w_dec": file.get("decoder.weight", "dm").T.contiguous(),
        }
    if kind == "AutoEncoderTopK":
        parts["k"] = file.k(file.config.get("k"))
    elif kind == "JumpReluAutoEncoder":
        parts["threshold"] = file.get("threshold", "m")
    elif kind == "GatedAutoEncoder":
        parts |= {"mag_scale": file.get("r_mag", "m").exp(), "b_mag": file.get("mag_bias", "m")}
    elif kind.endswith("BatchTopKSAE"):
        parts["threshold"] = file.get("threshold", "")
        if parts["threshold"] < 0:
            raise file.refuse(
                "training stopped before its threshold was estimated", "Use a later checkpoint."
            )
    parts["b_dec"] = file.get(bias, "d")
    dictionary = Dictionary(**parts, subtracts_b_dec=subtracts, input_scale=1 / file.norm_factor)
    return _with_unit_rows(dictionary) if kind == "AutoEncoder" else dictionary


def _gemma_scope(file: _File) -> Dictionary:
    parts, b_dec, threshold = file.plain(), file.get("b_dec", "d"), file.get("threshold", "m")
    return Dictionary(**parts, b_dec=b_dec, threshold=threshold, subtracts_b_dec=False)


def _state_dict(file: _File) -> Dictionary:
    config, held = file.config, file.tensors
    w_enc, w_dec = file.get("W_enc", "dm"), file.get("W_dec", "md")
    b_enc = file.get("b_enc", "m") if "b_enc" in held else w_dec.new_zeros(len(w_dec))
    biases = [file.get(name, "d") for name in ("b_dec", "b_out") if name in held]
    subtracts = config.get("apply_b_dec_to_input", "b_dec" in held and "norm" not in held)
    if subtracts and len(biases) == 2:  # only the first is subtracted
        b_enc = b_enc + biases[1] @ w_enc
    dictionary = Dictionary(
        w_enc=w_enc,
        b_enc=b_enc,
        w_dec=w_dec,
        b_dec=sum(biases, w_dec.new_zeros(len(w_enc))),
        subtracts_b_dec=bool(subtracts),
        normalisation=file.normalisation(),
        **_activation(file),
    )
    if "norm" not in held:
        return dictionary
    return replace(_with_unit_rows(dictionary), input_scale=len(w_enc) ** 0.5 / float(held["norm"]))


def _activation(file: _File) -> dict[str, Any]:
    """What its config names; or else what its `k`, or a threshold among its tensors, implies."""
    config, held = file.config, file.tensors
    names = (
        "activation_function",
        "activation_fn",
        "activation",
        "architecture",
        "sae_type",
        "type",
    )
    said = " ".join(str(config.get(name)) for name in names).lower().replace("_", "")
    if "gated" in said:
        raise file.refuse("it is a gated SAE", "Save it with SAELens or dictionary_learning.")
    k, by_batch = setting(config, "k", "top_k", "topk"), "batchtopk" in said
    if "topk" in said and not by_batch:
        return {"k": file.k(k)}
    if "relu" in said and "jump" not in said and not by_batch:
        return {}
    for name in {"threshold", "log_threshold"} & held.keys():
        found = file.get(name, "m") if held[name].numel() > 1 else held[name].float().reshape(())
        if (threshold := found.exp() if name == "log_threshold" else found).max() > 0:
            return {"threshold": threshold}
    if by_batch or (k and "matryoshkasae" in said):
        return {"mean_k": file.k(k)}
    return {"k": file.k(k)} if k else {}


def _with_unit_rows(sae: Dictionary) -> Dictionary:
    """Each decoder row's length moved into the encoder."""
    norms = sae.w_dec.norm(dim=1)
    w_dec = sae.w_dec / norms.clamp(min=1e-12)[:, None]
    return replace(sae, w_enc=sae.w_enc * norms, b_enc=sae.b_enc * norms, w_dec=w_dec)
