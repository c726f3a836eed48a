"""JSON for values that may hold NumPy's numbers and arrays, or paths."""

import json
from typing import Any


def to_json(value: Any) -> str:
    return json.dumps(value, default=lambda item: item.tolist() if hasattr(item, "tolist") else str(item))
