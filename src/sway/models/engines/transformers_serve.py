"""`transformers serve`, which takes all but OpenAI's sampling fields as a generation config."""

import json
from typing import Any

from sway.models.engines.listing import Listing
from sway.models.engines.server import Server


class TransformersServe(Server):
    @staticmethod
    def lists(listing: Listing) -> bool:
        """Its `owned_by` is the model's owner on the Hub. llama.cpp's router has a status too."""
        return any(
            isinstance(entry.get("status"), dict) and entry.get("owned_by") != "llamacpp"
            for entry in listing.offered.values()
        )

    def sampling(self, temperature: float = 0.0, top_p: float = 1.0) -> dict[str, Any]:
        """A temperature alone does not make it sample, where the checkpoint does not."""
        config = {"do_sample": temperature > 0, "top_k": 0, "min_p": None, "num_beams": 1}
        return super().sampling(temperature, top_p) | {"generation_config": json.dumps(config)}
