"""Libraries that only some work needs."""

from importlib import import_module
from typing import Any

from eventsim._base.errors import EventsimError


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """Import `module`, or say how to get it."""
    try:
        return import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise EventsimError(f"{purpose} needs {package}; install it with: pip install 'eventsim[{extra}]'") from None
