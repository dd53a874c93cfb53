"""Running out of memory: telling it from other errors, and what to do about it."""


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
