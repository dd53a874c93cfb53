"""One form for every SAE, whichever library saved it."""

import hashlib
import pickle
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Normalisation = Literal["none", "constant_norm_rescale", "layer_norm"]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Dictionary:
    w_enc: Tensor
    """[input width, latents]."""
    b_enc: Tensor
    """For a gated SAE, the gate's bias."""
    w_dec: Tensor
    """[latents, input width]."""
    b_dec: Tensor
    subtracts_b_dec: bool = True
    k: int | None = None
    """Keep only the k largest latents of each token."""
    grouped: bool = False
    """Keep instead the largest of each of k contiguous groups."""
    threshold: Tensor | None = None
    """A latent must exceed it, strictly. One number, or one for each latent."""
    mean_k: int | None = None
    """For a BatchTopK SAE that saved no threshold: `calibrated` finds the one with this L0."""
    mag_scale: Tensor | None = None
    """With `b_mag`, a gated SAE's magnitude path."""
    b_mag: Tensor | None = None
    w_skip: Tensor | None = None
    normalisation: Normalisation = "none"
    input_scale: float = 1.0

    def __repr__(self) -> str:
        """By content, since a request that holds an SAE is known by its `repr`."""
        return f"Dictionary({self._digest})"

    @cached_property
    def _digest(self) -> str:
        """Every batch asks for it, and it takes a copy of all the weights to the host."""
        values = vars(self).values()
        held = [v.cpu().numpy().tobytes() if isinstance(v, Tensor) else v for v in values]
        return hashlib.sha256(pickle.dumps(held)).hexdigest()

    @property
    def width(self) -> int:
        return self.w_enc.shape[0]

    @property
    def size(self) -> int:
        return self.w_enc.shape[1]

    @property
    def activation(self) -> str:
        if self.k or self.mean_k:
            return f"TopK with k = {self.k}" if self.k else f"BatchTopK with k = {self.mean_k}"
        return "ReLU" if self.threshold is None else "JumpReLU"

    def to(self, device: torch.device | str) -> Self:
        held = vars(self).items()
        moved: dict[str, Any] = {n: v.to(device) for n, v in held if isinstance(v, Tensor)}
        return replace(self, **moved)

    def tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self.w_enc.device)

    def normalise(self, x: Tensor) -> Tensor:
        """Activations in the space where the decoder's rows live."""
        if self.normalisation == "constant_norm_rescale":
            return x / _rms(x)
        if self.normalisation == "layer_norm":
            return (x - x.mean(-1, keepdim=True)) / (x.std(-1, keepdim=True) + 1e-5)
        return x * self.input_scale

    def encode(self, x: Tensor) -> Tensor:
        return self.latents(self.normalise(x))

    def decode(self, latents: Tensor, x: Tensor) -> Tensor:
        """The reconstruction of `x`, which normalisation and a skip connection both need."""
        out = latents @ self.w_dec + self.b_dec
        if self.w_skip is not None:
            out = out + x @ self.w_skip.T
        if self.normalisation == "constant_norm_rescale":
            return out * _rms(x)
        if self.normalisation == "layer_norm":
            return out * x.std(-1, keepdim=True) + x.mean(-1, keepdim=True)
        return out / self.input_scale

    def reconstruct(self, x: Tensor) -> Tensor:
        return self.decode(self.encode(x), x)

    def latents(self, normalised: Tensor) -> Tensor:
        values, margins = self._respond(normalised, 0.0)
        return values.where(margins > 0, 0.0)

    def calibrated(self, normalised: Tensor) -> Self:
        """BatchTopK over all these tokens at once, as a threshold."""
        if self.mean_k is None:
            return self
        values = self._respond(normalised, 0.0)[0].flatten()
        dropped = max(1, len(values) - self.mean_k * len(normalised))
        return replace(self, threshold=values.kthvalue(dropped).values, mean_k=None)

    def rotated(self, rng: np.random.Generator) -> Self:
        """The same dictionary, turned about its own origin `b_dec` to point nowhere special."""
        drawn = torch.from_numpy(rng.standard_normal((self.width, self.width)))
        q, r = torch.linalg.qr(drawn if self.w_enc.is_mps else drawn.to(self.w_enc.device))  # fp64
        turn = (q * r.diagonal().sign()).float().to(self.w_enc.device)
        offset = self.b_dec @ self.w_enc
        if self.subtracts_b_dec:
            offset = offset.new_zeros(offset.shape)
        b_mag = self.b_mag
        if b_mag is not None and self.mag_scale is not None:
            b_mag = b_mag + offset * self.mag_scale
        return replace(
            self,
            w_enc=turn @ self.w_enc,
            w_dec=self.w_dec @ turn.T,
            b_enc=self.b_enc + offset,
            b_mag=b_mag,
            subtracts_b_dec=True,
        )

    def firings(self, normalised: Tensor, floor: float) -> int:
        return int((self._respond(normalised, floor)[1] > 0).sum())

    def with_firings(self, normalised: Tensor, firings: int, floor: float) -> Self:
        """Every encoder bias moved by one amount, so that it fires this often on these tokens."""
        margins = self._respond(normalised, floor)[1].flatten()
        if int((margins > 0).sum()) == firings:
            return self
        margins = margins[margins.isfinite()]
        last = margins.kthvalue(min(len(margins), len(margins) - firings + 1)).values
        shift = 1e-6 * (1 + last.abs()) - last
        b_mag = None if self.b_mag is None else self.b_mag + shift
        return replace(self, b_enc=self.b_enc + shift, b_mag=b_mag)

    def _respond(self, normalised: Tensor, floor: float) -> tuple[Tensor, Tensor]:
        """Each latent's value if it fires, and how far it is from no longer exceeding `floor`."""
        drive = (normalised - self.b_dec if self.subtracts_b_dec else normalised) @ self.w_enc
        z = drive + self.b_enc
        if self.b_mag is not None and self.mag_scale is not None:
            magnitude = drive * self.mag_scale + self.b_mag
            return magnitude, torch.minimum(z, magnitude - floor)
        margins = z - (floor if self.threshold is None else self.threshold.clamp(min=floor))
        if self.k is None:
            return z, margins
        if self.grouped:
            starts = torch.arange(0, self.size, self.size // self.k, device=z.device)
            kept = z.unflatten(-1, (self.k, -1)).argmax(-1) + starts
        else:
            kept = z.topk(self.k, sorted=False).indices
        return z, torch.full_like(z, -torch.inf).scatter_(-1, kept, margins.gather(-1, kept))


def _rms(x: Tensor) -> Tensor:
    return x.square().mean(-1, keepdim=True).sqrt()
