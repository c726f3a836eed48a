"""The account of an import: where every event went."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import SupportsInt

from eventsim._base.summary import Summarised


@dataclass(repr=False)
class Account(Summarised):
    """Counts of events, with ``read + repeated = kept + outside + deselected + not_spikes``.

    Attributes:
        read: records in the source.
        outside: events in no window or trial.
        deselected: events of the units or pixels that were left out.
        not_spikes: frames, motion data, triggers, clock records and invalid events.
        repeated: further copies of events that lie in several trials.
    """

    read: int = 0
    outside: int = 0
    deselected: int = 0
    not_spikes: int = 0
    repeated: int = 0

    @property
    def kept(self) -> int:
        return self.read + self.repeated - self.outside - self.deselected - self.not_spikes

    def lines(self) -> dict[str, str]:
        """The account as it is printed."""
        usual = {
            "events read": self.read,
            "kept": self.kept,
            "outside the window": self.outside,
            "not spikes": self.not_spikes,
        }
        rare = {"not selected": self.deselected, "repeated in overlapping trials": self.repeated}
        return {name: f"{count:,}" for name, count in (usual | rare).items() if count or name in usual}

    facts = lines


_open_accounts: ContextVar[tuple[Account, ...]] = ContextVar("accounts", default=())


@contextmanager
def accounting() -> Iterator[Account]:
    """Yield the account of all reading and shaping in the block."""
    account = Account()
    token = _open_accounts.set((*_open_accounts.get(), account))
    try:
        yield account
    finally:
        _open_accounts.reset(token)


def tally(**counts: SupportsInt) -> None:
    for account in _open_accounts.get():
        for name, count in counts.items():
            setattr(account, name, getattr(account, name) + int(count))


def skip(records: SupportsInt) -> None:
    """Count records that were read and are not spikes."""
    tally(read=records, not_spikes=records)
