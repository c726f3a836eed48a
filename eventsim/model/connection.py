"""The synapses from one source to one population."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from eventsim._base.errors import EventsimError
from eventsim._base.immutable import ReadOnlyArrays, frozen
from eventsim._base.limits import MAX_WEIGHT
from eventsim._base.units import in_unit
from eventsim.model.convolution import Convolution
from eventsim.model.declared import Parts, PerNeuron, checked_onto, checked_tau_rise, checked_tau_s
from eventsim.model.plasticity import STDP, Rule, Synapse
from eventsim.model.synapse_list import SynapseList

INPUT = "input"
"""The source that carries the recording."""

BIAS = "bias"
"""A source of one unit that fires at every multiple of the network's `grid`."""

_owners: WeakValueDictionary[int, "Connection"] = WeakValueDictionary()
"""Sparse connections, by the identity of their flat array of delays. scipy reorders a matrix in most operations, so
where that array is given again beside other weights, each delay is matched to its own pair of neurons."""


@dataclass(frozen=True, eq=False)
class Connection(ReadOnlyArrays):
    """Synapses from a source to a population. Its arrays are copied, and cannot be changed.

    Args:
        source: a population, `"input"` or `"bias"`.
        target: a population.
        weights: `[source, target]`, NumPy or scipy.sparse, or a `Convolution`. Each is the peak that one spike
            adds to the voltage.
        delay: in ms, one number or one per weight: a matrix like `weights`, or for CSR weights an array like their
            `data`. A convolution has one number. A pair that a sparse matrix repeats has several synapses.
        tau_s: the synaptic time constant in ms, 0 for jumps. By default the target's own.
        plasticity: a rule by which the synapses change during a run, or a list of rules that act together. Every
            stored weight is then a synapse, zeros too.
        tau_rise: onto a `LIF` or `LI`, the time constant in ms with which the current rises. If it equals `tau_s`,
            the current is an alpha function.
        onto: the variable of a `Neuron` to which an arrival adds its weight. By default `v`.

    Attributes:
        values: the stored weights: the matrix, its `data` if sparse, or the kernels. Delays have the same shape.
        shape: `(sources, targets)`.

    Example:
        >>> print(es.Connection("input", "out", np.ones((3, 2)), delay=1.0))
        input -> out
    """

    source: str
    target: str
    weights: Any
    delay: Any = 0.0
    tau_s: float | None = None
    plasticity: Synapse | STDP | Sequence[Synapse | STDP] | None = None
    tau_rise: float = 0.0
    onto: str | None = None

    values: NDArray[np.float64] = field(init=False, repr=False)
    shape: tuple[int, int] = field(init=False, repr=False)
    starts: NDArray[Any] | None = field(init=False, repr=False)  # CSR's indptr and indices, if sparse
    targets: NDArray[np.int32] | None = field(init=False, repr=False)
    convolution: Convolution | None = field(init=False, repr=False)

    def __post_init__(self) -> None:
        given, delay = vars(self).pop("weights"), in_unit("delay", self.delay, "ms")
        self._take_weights(given.detach().cpu() if hasattr(given, "detach") else in_unit("weights", given, "mV"))
        if (owner := _owners.get(id(delay))) is not None and owner.delay is delay and self._lies_within(owner):
            delay = owner._like_weights(delay)
        self._set(delay=self._checked_delay(delay, getattr(given, "format", None)))
        self._set(tau_s=checked_tau_s("tau_s", self.tau_s))
        self._set(tau_rise=checked_tau_rise("tau_rise", self.tau_rise or 0.0), onto=checked_onto("onto", self.onto))
        if self.plasticity is not None:
            self._set(plasticity=self.rules[0] if len(self.rules) == 1 else self.rules or None)
            self._check_plasticity()

    def _set(self, **values: Any) -> "Connection":
        super()._set(**values)
        if "delay" in values and np.ndim(self.delay) == 1:
            _owners[id(self.delay)] = self
        return self

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """`weights` is made afresh, since scipy rearranges a matrix in place even for `max`."""
            if name != "weights":
                raise AttributeError(f"a Connection has no attribute {name!r}")
            if not self.is_sparse:
                return self.convolution or self.values
            matrix = self.csr()
            return matrix if matrix.has_canonical_format else matrix.copy()

    def __str__(self) -> str:
        return f"{self.source} -> {self.target}"

    @property
    def is_sparse(self) -> bool:
        """Whether the weights were given as a scipy.sparse matrix."""
        return self.starts is not None

    @property
    def rules(self) -> tuple[Synapse | STDP, ...]:
        """Its `plasticity`, however many rules that has."""
        return Parts((STDP, Synapse))(f"the `plasticity` of {self}", self.plasticity)

    @cached_property
    def rule(self) -> Rule | None:
        """Those rules as one, for the backends."""
        return Rule.of(self.rules) if self.plasticity else None

    def csr(self) -> Any:
        """The weights as a scipy CSR array.

        Returns:
            `[source, target]`. For sparse weights it shares the connection's read-only memory.
        """
        from scipy.sparse import csr_array

        if not self.is_sparse:
            return self.convolution.tocsr() if self.convolution else csr_array(self.values)
        return self._like_weights(self.values)

    def _like_weights(self, values: Any) -> Any:
        from scipy.sparse import csr_array

        return csr_array((values, self.targets, self.starts), self.shape)

    def with_values(self, values: Any, delay: Any = None) -> "Connection":
        """The same synapses with other weights.

        Args:
            values: the new weights, shaped like the attribute `values`.
            delay: new delays in ms, one number or shaped like `values`. By default they stay.

        Returns:
            A new connection.

        Example:
            >>> link = es.Connection("input", "out", [[1.0, 2.0]])
            >>> link.with_values(link.values / 2).dense()
            array([[0.5, 1. ]])
        """
        if self.convolution is not None:
            weights = replace(self.convolution, kernels=values)
        else:
            weights = self._like_weights(in_unit("values", values, "mV")) if self.is_sparse else values
        delay = self.delay if delay is None else delay
        return Connection(
            self.source, self.target, weights, delay, self.tau_s, self.plasticity, self.tau_rise, self.onto
        )

    def dense(self) -> NDArray[np.float64]:
        """The weights as a NumPy array, however they are stored.

        Returns:
            `[source, target]`. Several synapses between one pair are added up.
        """
        return self.csr().toarray() if self.is_sparse or self.convolution else self.values

    def synapses(self) -> SynapseList:
        """List the synapses, ordered by source. A zero in a dense matrix is no synapse.

        Returns:
            `(starts, targets, weights, delays)`. Source `i` has the synapses from `starts[i]` to `starts[i + 1]`.
                The delays are in ms, one number or `[synapse]`.
        """
        if self.starts is not None and self.targets is not None:
            return SynapseList(self.starts.astype(np.int64), self.targets, self.values, self.delay)
        if self.convolution is not None:
            rows = self.csr()
            return SynapseList(rows.indptr.astype(np.int64), rows.indices.astype(np.int32), rows.data, self.delay)
        present = self._present()
        starts = np.append(0, np.cumsum(present.sum(axis=1)))
        delays = self.delay[present] if np.ndim(self.delay) else self.delay
        return SynapseList(starts, np.nonzero(present)[1].astype(np.int32), self.values[present], delays)

    @property
    def n_weights(self) -> int:
        """How many weights it stores."""
        return self.values.size

    @cached_property
    def fan_out(self) -> NDArray[np.int64]:
        """`[source]`: the number of synapses of each source unit."""
        if self.convolution is not None:
            rows = self.convolution.shared_rows()
            return frozen(np.diff(rows.starts)[rows.row_of])
        return frozen(self._present().sum(axis=1) if self.starts is None else np.diff(self.starts))

    @cached_property
    def min_delay(self) -> float:
        """The shortest delay of any synapse, in ms."""
        return float(np.min(self.delay, where=self._present(), initial=np.inf)) if np.ndim(self.delay) else self.delay

    @cached_property
    def max_delay(self) -> float:
        """The longest delay of any synapse, in ms."""
        return float(np.max(self.delay, where=self._present(), initial=0.0)) if np.ndim(self.delay) else self.delay

    def _present(self) -> NDArray[np.bool_]:
        return self.values != 0 if self.plasticity is None else np.ones(self.values.shape, bool)

    def _check_plasticity(self) -> None:
        if self.rule and self.convolution is not None:
            raise EventsimError(f"{self} is a convolution, whose shared weights cannot be plastic")
        for part in self.rules:
            low, high = part.rule.parameters.get("w_min", -np.inf), part.rule.parameters.get("w_max", np.inf)
            if self.values.min(initial=np.inf) < low or self.values.max(initial=-np.inf) > high:
                raise EventsimError(
                    f"the weights of {self} run from {self.values.min():g} to {self.values.max():g}, outside "
                    f"`w_min` and `w_max` of its plasticity, {low:g} and {high:g}"
                )

    def _take_weights(self, weights: Any) -> None:
        weights = weights if hasattr(weights, "tocsr") else np.asarray(weights)
        self._set(starts=None, targets=None, convolution=None)
        if isinstance(weights, Convolution):
            self._set(values=weights.kernels, convolution=weights)
        elif weights.ndim != 2 or weights.dtype.kind not in "biuf":
            raise EventsimError(f"the weights of {self} must be a matrix of numbers, [source, target]")
        elif isinstance(weights, np.ndarray):
            self._set(values=np.array(weights, np.float64, order="C"))
        else:
            weights = _by_rows(weights)
            try:
                weights.check_format(full_check=True)
            except ValueError as error:
                raise EventsimError(f"the sparse weights of {self} are malformed: {error}") from None
            starts = weights.indptr.astype(np.int32 if weights.nnz < 2**31 else np.int64)
            self._set(values=weights.data.astype(np.float64), starts=starts, targets=weights.indices.astype(np.int32))
        self._set(shape=weights.shape)
        if not -MAX_WEIGHT <= self.values.min(initial=0) <= self.values.max(initial=0) <= MAX_WEIGHT:
            raise EventsimError(f"the weights of {self} hold NaN, infinity or a number past {MAX_WEIGHT:g}")

    def _lies_within(self, other: "Connection") -> bool:
        """Whether it joins only pairs that a sparse connection does, but stores them otherwise."""
        if self.shape != other.shape or self.convolution:
            return False
        is_same = np.array_equal(self.starts, other.starts) and np.array_equal(self.targets, other.targets)  # type: ignore[arg-type]
        return not is_same and bool(np.isin(_pairs_of(self.csr()), _pairs_of(other.csr())).all())

    def _checked_delay(self, delay: Any, sparse_format: str | None) -> PerNeuron:
        delay = _by_rows(delay) if hasattr(delay, "tocsr") else np.asarray(delay)
        if delay.dtype.kind not in "iuf":
            raise EventsimError(f"the delay of {self} must be a number of milliseconds, or one per weight")
        if delay.ndim and self.convolution is not None:
            raise EventsimError(f"{self} is a convolution, and takes one delay")
        if delay.shape == self.shape:
            delay = self._of_each_weight(delay)
        elif delay.ndim and not (sparse_format == "csr" and delay.shape == self.values.shape):
            raise EventsimError(
                f"the delay of {self} has shape {delay.shape}; give a number, a matrix of shape {self.shape}, "
                "or for CSR weights one delay per stored weight"
            )
        if not 0 <= delay.min(initial=0) <= delay.max(initial=0) < np.inf:
            raise EventsimError(f"the delay of {self} must be finite and not negative")
        return np.array(delay, np.float64, order="C") if delay.ndim else float(delay)

    def _of_each_weight(self, delays: Any) -> NDArray[Any]:
        """From a matrix of them, dense or CSR. Where a pair repeats, its nth weight gets its nth delay."""
        if not isinstance(delays, np.ndarray):
            if np.array_equal(delays.indptr, self.starts) and np.array_equal(delays.indices, self.targets):  # type: ignore[arg-type]
                return delays.data
            theirs = _pairs_of(delays)
            if len(np.unique(theirs)) < len(theirs):
                ours = _pairs_of(self.csr())
                if not (self.is_sparse and np.array_equal(np.sort(ours), np.sort(theirs))):
                    raise EventsimError(
                        f"the delays of {self} give a pair of neurons several synapses, and its weights do not repeat "
                        "the same pairs. scipy adds repeats up in most operations; change weights with `with_values`"
                    )
                return delays.data[np.argsort(theirs, kind="stable")][np.argsort(np.argsort(ours, kind="stable"))]
            delays = delays.sorted_indices() if self.is_sparse else delays.toarray()
        if not self.is_sparse:
            return delays
        return np.asarray(delays[np.divmod(_pairs_of(self.csr()), self.shape[1])]) if self.values.size else np.zeros(0)


def _by_rows(matrix: Any) -> Any:
    """A sparse matrix as CSR. scipy would add up the repeats of a pair in a list of coordinates."""
    from scipy.sparse import csr_array

    if matrix.format != "coo" or matrix.ndim != 2:
        return csr_array(matrix)
    order = np.lexsort((matrix.col, matrix.row))
    starts = np.searchsorted(matrix.row[order], np.arange(matrix.shape[0] + 1))
    return csr_array((matrix.data[order], matrix.col[order], starts), matrix.shape)


def _pairs_of(matrix: Any) -> NDArray[np.int64]:
    """The place in the flattened matrix of each entry of a CSR matrix."""
    return np.repeat(np.arange(matrix.shape[0]) * np.int64(matrix.shape[1]), np.diff(matrix.indptr)) + matrix.indices
