"""What all standard models here share."""

from typing import Any

import numpy as np
from pyNN.standardmodels import build_translations


class AsGiven:
    """Its parameters keep PyNN's names and units."""

    default_parameters: dict[str, Any]

    def __init_subclass__(cls) -> None:
        cls.translations = build_translations(*((name, name) for name in getattr(cls, "default_parameters", ())))  # type: ignore[attr-defined]


def shared(values: Any) -> Any:
    """One number if all are the same, which is the engine's fast case."""
    return values[0].item() if len(values) and (values == values[0]).all() else np.asarray(values)
