"""Every cause that a report can name. `sway.diagnosis` has the rule for each."""

from typing import Literal

Cause = Literal[
    "untrained",
    "prompt_format",
    "diverged",
    "undertrained",
    "ignores_question",
    "memorised",
    "end_token_untrained",
    "end_token_not_in_stop_list",
    "end_token_not_learned",
    "loops",
    "adapter_missing",
    "adapter_scale",
    "quantization",
    "chat_template",
    "tokenizer",
    "stop_tokens",
]
