"""A griffe extension for the reference: it renders doctests as code only under the title `Examples:`."""

import re
from typing import Any

import griffe


class DoctestSections(griffe.Extension):
    def on_instance(self, *, obj: Any, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = re.sub(r"^Example:$", "Examples:", obj.docstring.value, flags=re.M)
