"""`eventsim train`."""

import inspect
import time
from pathlib import Path
from typing import Any

import typer

import eventsim as es
from eventsim.cli.common import Command, Data, Option, among, show, taking

train = typer.Typer(no_args_is_help=True, help="Train a classifier on labelled recordings.", rich_markup_mode=None)

_AUGMENT = "pixels=2, channels=5, drop=0.2, jitter=MS, time-shift=MS or stretch=0.1"
_FOR_ALL = {
    "output": Option(Path, "The model file to write.", flags="--output -o"),
    "cv": Option(int, "Score on shuffled folds.", "FOLDS"),
    "baseline": Option(bool, "With --cv, also score logistic regression on binned counts.", default=True),
    "max_epochs": Option(int, "The most passes over the data.", flags="--epochs --max-epochs"),
    "learning_rate": Option(float, "The learning rate. If it has no default, it follows the data."),
    "augment": Option(list[str], f"Change each training sample at random: {_AUGMENT}. Repeatable.", "KIND=AMOUNT"),
    "validation": Option(Path, "Labelled data to score after each epoch."),
    "validation_fraction": Option(float, "Or the share of the data to hold out for that."),
}
_TIME_CONSTANTS = {
    "tau_m": Option(float, "Membrane time constant in ms. If it has no default, it follows the data."),
    "tau_s": Option(float, "Synaptic time constant in ms. Default: a quarter of tau-m."),
}
_IN_BATCHES = {
    "batch_size": Option(int, "Samples per batch."),
    "checkpoint": Option(Path, "Save here after each epoch, and resume from here."),
}
_EVENTPROP = {
    "hidden": Option(list[str], "The sizes of the layers, such as 256 or 256-128."),
    "delays": Option(bool, "Learn a delay for each synapse."),
    "max_delay": Option(float, "The longest first delay in ms. Default: from the data."),
    "recurrent": Option(bool, "Connect each layer to itself too.", flags="--recurrent"),
    "reset": Option(str, "'subtract', 'shunt' or a voltage. Use 0 to export to NIR."),
    "readout": Option(str, "The output voltage that decides: mean or peak."),
    "dropout": Option(float, "The share of input events left out. Default: from the data."),
    "threads": Option(int, "Default: one per core."),
}
_MULTISPIKE = _TIME_CONSTANTS | {
    "momentum": Option(float, "The share of its last change that a neuron repeats."),
    "patience": Option(int, "Stop after this many epochs without a better validation score."),
}
_TEMPOTRON = _MULTISPIKE | {
    "shunting": Option(bool, "Ignore the inputs after a false alarm's spike."),
    "margin": Option(
        float, "The share of the threshold by which a peak must clear it. Default: 0.5; 0 for one neuron."
    ),
    "voters": Option(int, "Tempotrons per class."),
}
_ELL = {
    "hidden": Option(list[str], "The layers, such as 800-400 or 12C5-P2-64C5."),
    "rule": Option(str, "ELL, FELL or BELL."),
    "dt": Option(float, "The time step in ms. Default: from the data."),
    "steps": Option(int, "How many steps an MNIST image is shown."),
    "threshold": Option(float, "The neurons' threshold. Default: from the data."),
    "decay": Option(float, "The share of the voltage kept per step. Default: from the data."),
    "bias": Option(bool, "Give each neuron a bias.", flags="--bias"),
    "frozen_classifier": Option(bool, "Leave classifiers random.", flags="--frozen-classifier"),
    "feedback": Option(bool, "Send errors back through their own matrix.", flags="--feedback"),
    "milestones": Option(list[int], "An epoch after which the rate drops.", flags="--milestone"),
    "dtype": Option(str, "float32 or float64."),
}
_CLASSIFIERS = {"eventprop": "EventProp", "tempotron": "Tempotron", "multispike": "MultiSpikeTempotron", "ell": "ELL"}


class _Command(Command):
    """An option that is left out keeps the classifier's own default, which the help looks up only when it is shown."""

    def format_help(self, context: Any, formatter: Any) -> None:
        defaults = getattr(es, _CLASSIFIERS[context.info_name])().get_params()
        for option in self.params:
            if (default := defaults.get(option.name)) not in (None, False, ()):
                values = default if isinstance(default, tuple) else [default]
                shown = ", ".join(f"{value:.3g}" if isinstance(value, float) else str(value) for value in values)
                option.help = f"{option.help} Default: {shown}."  # type: ignore[attr-defined]
        super().format_help(context, formatter)


def _command(*groups: Any) -> Any:
    return lambda function: train.command(cls=_Command)(
        taking(_FOR_ALL, *groups, "seed scheduler force json")(function)
    )


@_command(_EVENTPROP, _TIME_CONSTANTS, _IN_BATCHES)
def eventprop(data: Data, **options: Any) -> None:
    """A deep network of exact neurons, trained by the exact gradient in its weights and delays."""
    if options["reset"] not in (None, "subtract", "shunt"):
        options["reset"] = _number("reset", options["reset"])
    sizes = options["hidden"] and [_number("hidden", size) for size in "-".join(options["hidden"]).split("-")]
    _train(es.EventProp, data, options | {"hidden": sizes})


@_command(_TEMPOTRON)
def tempotron(data: Data, **options: Any) -> None:
    """Exact neurons that learn whether to fire, one per class."""
    _train(es.Tempotron, data, options)


@_command(_MULTISPIKE)
def multispike(data: Data, **options: Any) -> None:
    """The multi-spike tempotron: one exact neuron that learns to fire as many spikes as each label says."""
    _train(es.MultiSpikeTempotron, data, options)


@_command(_ELL, _IN_BATCHES, "device")
def ell(data: Data, **options: Any) -> None:
    """A deep spiking network, trained block by block on a clock."""
    _train(es.ELL, data, options | {"hidden": options["hidden"] and "-".join(options["hidden"])})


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


def _train(kind: Any, data: Path, options: dict[str, Any]) -> None:
    import numpy as np

    from eventsim.io.replacing import check_output
    from eventsim.learning.baseline import cross_validated
    from eventsim.simulation.shards import connected

    options |= {"random_state": options["seed"], "augment": tuple(map(_augmentation, options["augment"] or ())) or None}
    classifier = kind(**among(options, inspect.signature(kind).parameters))
    output, validation, checkpoint = options["output"], options["validation"], options.get("checkpoint")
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
    show(facts, options["json"])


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
