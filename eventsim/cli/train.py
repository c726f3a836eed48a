"""`eventsim train`."""

import inspect
import time
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import eventsim as es
from eventsim.cli.common import AsJson, Data, Device, Force, Scheduler, Seed, show

train = typer.Typer(no_args_is_help=True, help="Train a classifier on labelled recordings.", rich_markup_mode=None)

_CLASSIFIERS = {"eventprop": "EventProp", "tempotron": "Tempotron", "multispike": "MultiSpikeTempotron", "ell": "ELL"}


def _option(text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, **more)


Output = Annotated[Path | None, _option("The model file to write.", "--output", "-o")]
Folds = Annotated[int | None, _option("Score on shuffled folds.", "--cv", min=2, metavar="FOLDS")]
Epochs = Annotated[int | None, _option("The most passes over the data.", "--epochs", "--max-epochs", min=1)]
Validation = Annotated[Path | None, _option("Labelled data to score after each epoch.")]
ValidationFraction = Annotated[float | None, _option("Or the share of the data to hold out for that.")]
TauM = Annotated[float | None, _option("Membrane time constant in ms.")]
TauS = Annotated[float | None, _option("Synaptic time constant in ms. Default: a quarter of tau-m.")]
Rate = Annotated[float | None, _option("The learning rate. If it has no default, it follows the data.")]
Momentum = Annotated[float | None, _option("The share of its last change that a neuron repeats.")]
Patience = Annotated[int | None, _option("Stop after this many epochs without a better validation score.")]
BatchSize = Annotated[int | None, _option("Samples per batch.")]
Checkpoint = Annotated[Path | None, _option("Save here after each epoch, and resume from here.")]
Baseline = Annotated[bool, _option("With --cv, also score logistic regression on binned counts.")]
Augment = Annotated[
    list[str] | None,
    _option(
        "Change each training sample at random: pixels=2, channels=5, drop=0.2, jitter=MS, time-shift=MS or "
        "stretch=0.1. Repeat it for several.",
        metavar="KIND=AMOUNT",
    ),
]


class _Command(TyperCommand):
    """An option that is left out keeps the classifier's own default, which the help looks up only when it is shown."""

    def format_help(self, context: Any, formatter: Any) -> None:
        defaults = _classifier_of(context)().get_params()
        for option in self.params:
            if (default := defaults.get(option.name)) not in (None, False, ()):
                values = default if isinstance(default, tuple) else [default]
                shown = ", ".join(f"{value:.3g}" if isinstance(value, float) else str(value) for value in values)
                option.help = f"{option.help} Default: {shown}."  # type: ignore[attr-defined]
        super().format_help(context, formatter)


@train.command(cls=_Command)
def eventprop(
    context: typer.Context,
    data: Data,
    output: Output = None,
    cv: Folds = None,
    baseline: Baseline = True,
    max_epochs: Epochs = None,
    hidden: Annotated[list[str] | None, _option("The sizes of the layers, such as 256 or 256-128.")] = None,
    delays: Annotated[bool | None, _option("Learn a delay for each synapse.")] = None,
    max_delay: Annotated[float | None, _option("The longest first delay in ms. Default: from the data.")] = None,
    recurrent: Annotated[bool | None, _option("Connect each layer to itself too.", "--recurrent")] = None,
    tau_m: Annotated[float | None, _option("Membrane time constant in ms. Default: from the data.")] = None,
    tau_s: TauS = None,
    reset: Annotated[str | None, _option("'subtract', 'shunt' or a voltage. Use 0 to export to NIR.")] = None,
    readout: Annotated[str | None, _option("The output voltage that decides: mean or peak.")] = None,
    dropout: Annotated[float | None, _option("The share of input events left out. Default: from the data.")] = None,
    learning_rate: Rate = None,
    batch_size: BatchSize = None,
    augment: Augment = None,
    validation: Validation = None,
    validation_fraction: ValidationFraction = None,
    checkpoint: Checkpoint = None,
    threads: Annotated[int | None, _option("Default: one per core.", min=1)] = None,
    seed: Seed = 0,
    scheduler: Scheduler = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """A deep network of exact neurons, trained by the exact gradient in its weights and delays."""
    sizes = [_number("hidden", size) for size in "-".join(hidden).split("-")] if hidden else None
    _train(context, hidden=sizes, reset=reset if reset in (None, "subtract", "shunt") else _number("reset", reset))


@train.command(cls=_Command)
def tempotron(
    context: typer.Context,
    data: Data,
    output: Output = None,
    cv: Folds = None,
    baseline: Baseline = True,
    max_epochs: Epochs = None,
    tau_m: Annotated[float | None, _option("Membrane time constant in ms. Default: from the duration.")] = None,
    tau_s: TauS = None,
    learning_rate: Rate = None,
    momentum: Momentum = None,
    shunting: Annotated[bool | None, _option("Ignore the inputs after a false alarm's spike.")] = None,
    margin: Annotated[
        float | None, _option("By how much of the threshold a peak must clear it. Default: 0 for one neuron, else 0.5.")
    ] = None,
    voters: Annotated[int | None, _option("Tempotrons per class.")] = None,
    augment: Augment = None,
    validation: Validation = None,
    validation_fraction: ValidationFraction = None,
    patience: Patience = None,
    seed: Seed = 0,
    scheduler: Scheduler = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Exact neurons that learn whether to fire, one per class."""
    _train(context)


@train.command(cls=_Command)
def multispike(
    context: typer.Context,
    data: Data,
    output: Output = None,
    cv: Folds = None,
    baseline: Baseline = True,
    max_epochs: Epochs = None,
    tau_m: TauM = None,
    tau_s: TauS = None,
    learning_rate: Rate = None,
    momentum: Momentum = None,
    augment: Augment = None,
    validation: Validation = None,
    validation_fraction: ValidationFraction = None,
    patience: Patience = None,
    seed: Seed = 0,
    scheduler: Scheduler = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """The multi-spike tempotron: one exact neuron that learns to fire as many spikes as each label says."""
    _train(context)


@train.command(cls=_Command)
def ell(
    context: typer.Context,
    data: Data,
    output: Output = None,
    cv: Folds = None,
    baseline: Baseline = True,
    max_epochs: Epochs = None,
    hidden: Annotated[list[str] | None, _option("The layers, such as 800-400 or 12C5-P2-64C5.")] = None,
    rule: Annotated[str | None, _option("ELL, FELL or BELL.")] = None,
    dt: Annotated[float | None, _option("The time step in ms.")] = None,
    steps: Annotated[int | None, _option("How many steps an MNIST image is shown.")] = None,
    threshold: Annotated[float | None, _option("The neurons' threshold.")] = None,
    decay: Annotated[float | None, _option("The share of the voltage kept per step.")] = None,
    bias: Annotated[bool | None, _option("Give each neuron a bias.", "--bias")] = None,
    frozen_classifier: Annotated[bool | None, _option("Leave classifiers random.", "--frozen-classifier")] = None,
    feedback: Annotated[bool | None, _option("Send errors back through their own matrix.", "--feedback")] = None,
    learning_rate: Rate = None,
    milestones: Annotated[list[int] | None, _option("An epoch after which the rate drops.", "--milestone")] = None,
    batch_size: BatchSize = None,
    augment: Augment = None,
    validation: Validation = None,
    validation_fraction: ValidationFraction = None,
    checkpoint: Checkpoint = None,
    device: Device = None,
    dtype: Annotated[str | None, _option("float32 or float64.")] = None,
    seed: Seed = 0,
    scheduler: Scheduler = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """A deep spiking network, trained block by block on a clock."""
    _train(context, hidden=hidden and "-".join(hidden), milestones=milestones)


def _classifier_of(context: Any) -> Any:
    return getattr(es, _CLASSIFIERS[context.info_name])


def _number(name: str, text: Any) -> float:
    try:
        return int(text) if text.isdigit() else float(text)
    except ValueError:
        raise es.EventsimError(f"`{name}` takes a number, not {text!r}") from None


def _augmentation(text: str) -> Any:
    kinds = {
        "pixels": es.augment.Shift, "channels": lambda most: es.augment.Shift(channels=most), "drop": es.augment.Drop,
        "jitter": es.augment.Jitter, "time-shift": es.augment.TimeShift, "stretch": es.augment.Stretch,
    }  # fmt: skip
    kind, _, amount = text.partition("=")
    if kind not in kinds:
        raise es.EventsimError(f"`augment` takes KIND=AMOUNT, with a kind among {', '.join(kinds)}, not {text!r}")
    return kinds[kind](_number("augment", amount))


def _train(context: typer.Context, **parsed: Any) -> None:
    import numpy as np

    from eventsim.io.replacing import check_output
    from eventsim.learning.validation import cross_validated
    from eventsim.simulation.shards import connected

    options, kind = context.params | parsed | {"random_state": context.params["seed"]}, _classifier_of(context)
    options["augment"] = tuple(map(_augmentation, options["augment"] or ()))
    settings = {name: options.get(name) for name in inspect.signature(kind).parameters}
    classifier = kind(**{name: value for name, value in settings.items() if value not in (None, ())})
    data, output, validation, checkpoint = (
        options.get(name) and Path(options[name]) for name in ("data", "output", "validation", "checkpoint")
    )
    if output is None and options["cv"] is None:
        raise es.EventsimError("give -o MODEL to keep the model, or --cv FOLDS for a cross-validated score, or both")
    if options["scheduler"] is not None and options["cv"] is None:
        raise es.EventsimError("only the folds of --cv run on a cluster; give --cv, or leave out --scheduler")
    if output is not None and output.suffix.lower() not in (".h5", ".hdf5"):
        raise es.EventsimError(f"a model file is HDF5; give {output.name} the suffix .h5")
    for path in filter(None, (output, checkpoint)):
        check_output(path, "model", options["force"], [data, validation])

    samples, labels = _labelled(data, classifier)
    held = None if validation is None else _labelled(validation, classifier)
    facts: dict[str, Any] = {"classifier": kind.__name__, "samples": len(labels)}
    if options["cv"] is not None:
        with connected(options["scheduler"]) as client:
            for name, each in [("cv", classifier)] + [("baseline", es.BinnedLogistic())] * options["baseline"]:
                scores = cross_validated(each, samples, labels, options["cv"], options["seed"], client)
                facts |= {f"{name}_accuracy": float(scores.mean()), f"{name}_scores": scores.round(4).tolist()}
        if options["baseline"]:
            verdict = "wins" if facts["baseline_accuracy"] > facts["cv_accuracy"] else "does not win"
            facts["baseline"] = f"logistic regression on binned counts, which {verdict} on these folds"
        facts["largest_class"] = float(np.unique(labels, return_counts=True)[1].max() / len(labels))
    if output is not None:
        began = time.perf_counter()
        classifier.fit(samples, labels, validation=held, **({"checkpoint": checkpoint} if checkpoint else {}))
        facts |= {"epochs": classifier.n_epochs_, "seconds": time.perf_counter() - began}
        es.save(output, classifier, {"data": str(data), "seed": options["seed"]}, overwrite=options["force"])
        facts["train_accuracy"] = classifier.score(samples, labels)
        facts |= {"validation_accuracy": classifier.validation_score_, "model": str(output)}
    show(facts, options["as_json"])


def _labelled(path: Any, classifier: Any) -> tuple[Any, Any]:
    """Data and labels. A classifier that shows static arrays for some steps takes images as they are."""
    from eventsim.data.log import as_spikes
    from eventsim.io.formats import recognise

    samples: Any
    if hasattr(classifier, "steps") and path.is_file() and recognise(path).name == "mnist":
        samples, labels = es.read_images(path)
    else:
        samples = as_spikes(es.open(path))
        labels = samples.labels
    if labels is None:
        raise es.EventsimError(f"{path} has no labels; give a folder per class, or take them with 'convert --label'")
    return samples, labels
