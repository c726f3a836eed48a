"""The trees of a model's equations, on tensors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from eventsim.model.equations.trees import Assignments, Tree, folded


def _exprel(x: Tensor) -> Tensor:
    return torch.where(x == 0, 1.0 + x / 2, x.expm1() / torch.where(x == 0, 1.0, x))  # its slope is right at 0 too


TORCH: dict[str, Any] = {
    **{name: getattr(torch, name) for name in ("exp", "log", "sqrt", "sin", "cos", "tanh", "clip")},
    "exprel": _exprel,
    "min": torch.minimum,
    "max": torch.maximum,
    "number": float,
}


class Constants(dict[str, Tensor]):
    """The parts of some trees that depend on parameters alone, worked out once, by names that no model can have."""

    def __init__(self, parameters: Mapping[str, Any], like: Tensor) -> None:
        super().__init__()
        self._parameters, self._like = parameters, like

    def folded(self, tree: Tree) -> Tree:
        """The tree with those parts as names."""
        tree = folded(tree, self._parameters, parts := dict[str, Any]())
        self.update({name: self._like.new_tensor(np.array(value)) for name, value in parts.items()})
        return tree

    def folded_all(self, assignments: Assignments) -> Assignments:
        return tuple((name, self.folded(tree)) for name, tree in assignments)
