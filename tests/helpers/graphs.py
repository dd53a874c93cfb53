"""A stand-in for a CUDA graph, so that the steps of a GPU run can be tested on a CPU.

As a graph does, it records the operations of a step with the memory that they use and the numbers
that Python gave them, and replays them without running the step's Python again. It refuses what a
capture cannot hold: a wait for the host, and a tensor made from the host's data.
"""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from sway.models.hf.causal.generation.graphs import Pace
from sway.models.hf.causal.generation.pages import Shape

aten = torch.ops.aten
WAITS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
INDEXING = (aten.index.Tensor, aten.index_put_.default, aten.index_put.default)


def pace(captures=None, **settings):
    """A GPU's pace with small shapes. `captures` gets each graph."""

    def capture(step):
        step()
        graph = Graph(step)
        if captures is not None:
            captures.append(graph)
        return graph.replay

    usual = {"steps": 4, "page_tokens": 8, "smallest": Shape(4, 8)}
    return Pace(**usual | settings, capture=capture)


class Graph(TorchDispatchMode):
    def __init__(self, step):
        super().__init__()
        self.operations, self._changed, self.replays = [], [], 0
        with NoReading(), self:
            step()
        for tensor, before in reversed(self._changed):  # a capture does no work
            tensor.copy_(before)

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func is aten.lift_fresh.default:
            raise RuntimeError("a tensor is made from the host's data")
        if func in INDEXING:
            waits = any(index is not None and index.dtype == torch.bool for index in args[1])
        else:
            waits = WAITS & set(func.tags)
        if waits:
            raise RuntimeError(f"{func} waits for the host")
        given = aliases((args, kwargs))
        if func._schema.is_mutable and torch.Tag.inplace_view not in func.tags:
            changed = kwargs.get("out", args[0])
            self._changed.append((changed.detach(), changed.clone()))
        result = func(*args, **kwargs)
        if not func.is_view and torch.Tag.inplace_view not in func.tags:
            self.operations.append((func, given, aliases(result)))
        return result

    def replay(self):
        self.replays += 1
        for func, (args, kwargs), outputs in self.operations:
            result = func(*args, **kwargs)
            for kept, new in zip(tree_leaves(outputs), tree_leaves(result), strict=True):
                if isinstance(kept, torch.Tensor) and kept.data_ptr() != new.data_ptr():
                    kept.copy_(new)


class NoReading(TorchFunctionMode):
    """On a CPU these never reach the dispatcher."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if getattr(func, "__name__", "") in ("tolist", "numpy", "cpu", "__array__"):
            raise RuntimeError(f"{func.__name__} waits for the host")
        return func(*args, **kwargs or {})


def aliases(values):
    """The same memory, whatever a parameter's `data` is later set to."""
    return tree_map_only(torch.Tensor, torch.Tensor.detach, values)
