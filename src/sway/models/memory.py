"""How much memory is free, telling a lack of it from other errors, and what to do about that."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch


def free_bytes(device: "torch.device | str") -> int | None:
    """What new tensors can take on a CUDA device, with what torch holds unused. Else None."""
    import torch

    if (device := torch.device(device)).type != "cuda":
        return None
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + unused


def is_out_of_memory(error: BaseException) -> bool:
    """On a CPU, torch raises a plain RuntimeError."""
    said = str(error).lower()
    return (
        isinstance(error, MemoryError) or "out of memory" in said or "can't allocate memory" in said
    )


def how_to_fit(*, whole_model: bool) -> str:
    """Only an adapter's base can be quantised."""
    if whole_model:
        return 'set a smaller "dtype", or use a device with more memory'
    return 'set "quantize" or a smaller "dtype"'
