"""A Llama's log-probabilities at the least cost, for training only its upper layers.

A batch is one sequence, in which a shared start, such as the system prompt, stands once and nothing
is padded. What the frozen layers make of an example is kept for later epochs and runs.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import torch


class Example(NamedTuple):
    tokens: tuple[int, ...]
    answer_start: int


def of_answer(example: Example, distributions: torch.Tensor) -> torch.Tensor:
    """The log-probability of each of the answer's tokens."""
    tokens = torch.tensor(example.tokens[example.answer_start :])
    return distributions.gather(1, tokens[:, None])[:, 0]


class _PrefixTree:
    def __init__(self, examples: list[Example]) -> None:
        nodes: dict[tuple[int, ...], int] = {}
        self.paths = [
            torch.tensor(
                [nodes.setdefault(tokens[: at + 1], len(nodes)) for at in range(len(tokens))]
            )
            for tokens, _ in examples
        ]
        self.tokens = torch.tensor([prefix[-1] for prefix in nodes])
        self.positions = torch.tensor([len(prefix) - 1 for prefix in nodes])
        self.sees = torch.zeros(len(nodes), len(nodes), dtype=torch.bool)
        for path in self.paths:
            self.sees[path[:, None], path] = path[:, None] >= path


_FROZEN_STATES: dict[tuple[str, int], dict[Example, torch.Tensor]] = defaultdict(dict)


class UpperLayers:
    def __init__(self, network: Any, frozen: int) -> None:
        self._body, self._head, self._frozen = network.model, network.lm_head, frozen
        self._states = _FROZEN_STATES[network.name_or_path, frozen]

    def distributions(self, states: list[torch.Tensor]) -> list[torch.Tensor]:
        """The log-probabilities of the whole vocabulary."""
        everything = self._head(torch.cat(states)).log_softmax(1)
        return list(everything.split([len(own) for own in states]))

    def states(self, examples: list[Example]) -> list[torch.Tensor]:
        """Those from which each token of each answer is predicted."""
        if new := [one for one in examples if one not in self._states]:
            self._keep_frozen_states(new)
        tree = _PrefixTree(examples)
        states = torch.empty(len(tree.tokens), self._head.in_features)
        for one, path in zip(examples, tree.paths, strict=True):
            states[path] = self._states[one]
        states = self._body.norm(self._through(self._body.layers[self._frozen :], states, tree))
        return [
            states[path[start - 1 : -1]]
            for path, (_, start) in zip(tree.paths, examples, strict=True)
        ]

    @torch.no_grad()
    def _keep_frozen_states(self, examples: list[Example]) -> None:
        tree = _PrefixTree(examples)
        embedded = self._body.embed_tokens(tree.tokens)
        states = self._through(self._body.layers[: self._frozen], embedded, tree)
        self._states.update(zip(examples, (states[path] for path in tree.paths), strict=True))

    def _through(self, layers: Any, states: torch.Tensor, tree: _PrefixTree) -> torch.Tensor:
        states = states[None]
        rotations = self._body.rotary_emb(states, tree.positions[None])
        for layer in layers:
            states = layer(
                states, attention_mask=tree.sees[None, None], position_embeddings=rotations
            )
        return states[0]
