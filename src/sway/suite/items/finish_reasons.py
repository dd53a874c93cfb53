"""How APIs say that an answer ended. Recorded files and servers share this table."""

_NATURAL = frozenset({
    "stop", "stop_sequence", "end_turn", "eos", "eos_token", "complete", "completed",
    "tool_call", "tool_calls", "tool_use", "function_call",
})  # fmt: skip
_AT_A_LIMIT = frozenset({
    "length", "max_tokens", "max_new_tokens", "max_output_tokens", "model_length",
    "model_context_window_exceeded", "token_limit",
})  # fmt: skip


def is_natural_end(reason: object) -> bool:
    """A reason that is not known to be one never counts as one."""
    return str(reason).strip().lower() in _NATURAL


def is_at_a_limit(reason: object) -> bool:
    return str(reason).strip().lower() in _AT_A_LIMIT
