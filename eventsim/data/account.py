"""The account of an import: where every event went."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import SupportsInt

from eventsim._base.summary import Summarised


@dataclass(repr=False)
class Account(Summarised):
    """Counts of events, with `read + repeated = kept + outside + deselected + not_spikes`.

    Args:
        read: records in the source.
        outside: events in no window or trial.
        deselected: events of the units or pixels that were left out.
        not_spikes: frames, motion data, triggers, clock records, padding and invalid events.
        repeated: further copies of events that lie in several trials.
        columns: the column or array that was used for each role; the others are under `"not used"` and
            `"arrays not used"`.

    Example:
        >>> es.Account(read=10, outside=3).kept
        7
    """

    read: int = 0
    outside: int = 0
    deselected: int = 0
    not_spikes: int = 0
    repeated: int = 0
    columns: dict[str, str] = field(default_factory=dict)

    @property
    def kept(self) -> int:
        """The events that remain."""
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
        lines = {name: f"{count:,}" for name, count in (usual | rare).items() if count or name in usual}
        used = "; ".join(f"{names} as {role}" for role, names in self.columns.items() if "not used" not in role)
        texts = {"columns": used, "columns not used": self.columns.get("not used")}
        texts["arrays not used"] = self.columns.get("arrays not used")
        return lines | {name: text for name, text in texts.items() if text}

    facts = lines


_open_accounts: ContextVar[tuple[Account, ...]] = ContextVar("accounts", default=())


@contextmanager
def accounting() -> Iterator[Account]:
    """Count the events of all reading and shaping in a `with` block. Blocks may be nested.

    Returns:
        A context manager that gives the `Account`, which fills as the block runs.

    Example:
        >>> _ = Path("units.csv").write_text("time_ms,unit\\n5,0\\n70,1\\n")
        >>> with es.accounting() as account:
        ...     spikes = es.read("units.csv", window=(0, 50))
        >>> account.read, account.kept, account.outside
        (2, 1, 1)
    """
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


def note_columns(columns: dict[str, str]) -> None:
    for account in _open_accounts.get():
        account.columns |= columns


def skip(records: SupportsInt) -> None:
    """Count records that were read and are not spikes."""
    tally(read=records, not_spikes=records)
