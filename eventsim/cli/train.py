"""``eventsim train``."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

import eventsim as es
from eventsim.cli.common import AsJson, Data, Device, Scheduler, Seed, check_output, show

train = typer.Typer(no_args_is_help=True, help="Train a classifier on labelled recordings.", rich_markup_mode=None)

Output = Annotated[Path | None, typer.Option("--output", "-o", help="The model file to write.")]
Folds = Annotated[int | None, typer.Option("--cv", min=2, metavar="FOLDS", help="Score on shuffled folds.")]
Epochs = Annotated[int, typer.Option("--epochs", "--max-epochs", min=1, help="The most passes over the data.")]
Validation = Annotated[Path | None, typer.Option(help="Labelled data to score after each epoch.")]
ValidationFraction = Annotated[float | None, typer.Option(help="Or the share of the data to hold out for that.")]
TauS = Annotated[float | None, typer.Option(help="Synaptic time constant in ms. Default: a quarter of tau-m.")]
Rate = Annotated[float | None, typer.Option(help="Default: follows the size and firing rates of the data.")]
Momentum = Annotated[float, typer.Option(help="The share of its last change that a neuron repeats.")]
Patience = Annotated[int, typer.Option(help="Stop after this many epochs without a better validation score.")]


@train.command()
def tempotron(
    data: Data,
    output: Output = None,
    cv: Folds = None,
    epochs: Epochs = 100,
    tau_m: Annotated[
        float | None, typer.Option(help="Membrane time constant in ms. Default: from the duration.")
    ] = None,
    tau_s: TauS = None,
    learning_rate: Rate = None,
    momentum: Momentum = 0.9,
    shunting: Annotated[bool, typer.Option(help="Ignore the inputs after a false alarm's spike.")] = True,
    margin: Annotated[
        float | None,
        typer.Option(help="By how much of the threshold a peak must clear it. Default: 0 for one neuron, else 0.5."),
    ] = None,
    voters: Annotated[int, typer.Option(help="Tempotrons per class.")] = 1,
    validation: Validation = None,
    validation_fraction: ValidationFraction = None,
    patience: Patience = 10,
    seed: Seed = 0,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Exact neurons that learn whether to fire, one per class."""
    classifier = es.Tempotron(
        tau_m, tau_s, learning_rate=learning_rate, momentum=momentum, shunting=shunting, margin=margin, voters=voters,
        max_epochs=epochs, validation_fraction=validation_fraction, patience=patience, random_state=seed,
    )  # fmt: skip
    show(_train(classifier, data, output, cv, validation, scheduler), as_json)


@train.command()
def multispike(
    data: Data,
    output: Output = None,
    cv: Folds = None,
    epochs: Epochs = 100,
    tau_m: Annotated[float, typer.Option(help="Membrane time constant in ms.")] = 20.0,
    tau_s: TauS = None,
    learning_rate: Rate = None,
    momentum: Momentum = 0.99,
    validation: Validation = None,
    validation_fraction: ValidationFraction = None,
    patience: Patience = 10,
    seed: Seed = 0,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """The multi-spike tempotron: one exact neuron that learns to fire as many spikes as each label says."""
    classifier = es.MultiSpikeTempotron(
        tau_m, tau_s, learning_rate=learning_rate, momentum=momentum, max_epochs=epochs,
        validation_fraction=validation_fraction, patience=patience, random_state=seed,
    )  # fmt: skip
    show(_train(classifier, data, output, cv, validation, scheduler), as_json)


@train.command()
def ell(
    data: Data,
    output: Output = None,
    cv: Folds = None,
    epochs: Epochs = 10,
    hidden: Annotated[
        list[str] | None, typer.Option(help="The layers, such as 800-400 or 12C5-P2-64C5. Default: 512.")
    ] = None,
    rule: Annotated[str, typer.Option(help="ELL, FELL or BELL.")] = "ELL",
    dt: Annotated[float, typer.Option(help="The time step in ms.")] = 10.0,
    steps: Annotated[int, typer.Option(help="How many steps an MNIST image is shown.")] = 10,
    threshold: Annotated[float, typer.Option(help="The neurons' threshold.")] = 1.0,
    decay: Annotated[float | None, typer.Option(help="The share of the voltage kept per step. Default: 1/e.")] = None,
    bias: Annotated[bool, typer.Option("--bias", help="Give each neuron a bias.")] = False,
    frozen_classifier: Annotated[bool, typer.Option("--frozen-classifier", help="Leave classifiers random.")] = False,
    feedback: Annotated[bool, typer.Option("--feedback", help="Send errors back through their own matrix.")] = False,
    learning_rate: Annotated[float, typer.Option(help="Adam's rate.")] = 5e-4,
    milestone: Annotated[
        list[int] | None, typer.Option(help="An epoch after which the rate drops to a fifth. Default: 15, 30, 45.")
    ] = None,
    batch_size: Annotated[int, typer.Option(help="Samples per batch.")] = 100,
    validation: Validation = None,
    validation_fraction: ValidationFraction = None,
    checkpoint: Annotated[Path | None, typer.Option(help="Save here after each epoch, and resume from here.")] = None,
    device: Device = None,
    dtype: Annotated[str, typer.Option(help="float32 or float64.")] = "float32",
    seed: Seed = 0,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """A deep spiking network, trained block by block on a clock."""
    given: dict[str, Any] = {"hidden": hidden and "-".join(hidden), "decay": decay, "milestones": milestone}
    classifier = es.ELL(
        rule=rule, dt=dt, steps=steps, threshold=threshold, bias=bias, frozen_classifier=frozen_classifier,
        feedback=feedback, learning_rate=learning_rate, batch_size=batch_size, max_epochs=epochs,
        validation_fraction=validation_fraction, device=device, dtype=dtype, random_state=seed,
        **{name: value for name, value in given.items() if value is not None},
    )  # fmt: skip
    if checkpoint is not None:
        check_output(checkpoint, [data, validation], is_model=True)
    show(_train(classifier, data, output, cv, validation, scheduler, checkpoint=checkpoint), as_json)


def _train(
    classifier: Any, data: Path, output: Path | None, folds: int | None, validation: Path | None,
    scheduler: str | None, **fitting: Any,
) -> dict[str, Any]:  # fmt: skip
    import numpy as np

    from eventsim.learning.validation import cross_validated
    from eventsim.simulation.shards import connected

    if output is None and folds is None:
        raise es.EventsimError("give -o MODEL to keep the model, or --cv FOLDS for a cross-validated score, or both")
    if scheduler is not None and folds is None:
        raise es.EventsimError("only the folds of --cv run on a cluster; give --cv, or leave out --scheduler")
    if output is not None:
        check_output(output, [data, validation], is_model=True)
        if output.suffix.lower() not in (".h5", ".hdf5"):
            raise es.EventsimError(f"a model file is HDF5; give {output.name} the suffix .h5")
    samples, labels = _labelled(data, classifier)
    held = None if validation is None else _labelled(validation, classifier)
    facts: dict[str, Any] = {"classifier": type(classifier).__name__, "samples": len(labels)}
    if folds is not None:
        with connected(scheduler) as client:
            scores = cross_validated(classifier, samples, labels, folds, client)
        facts |= {"cv_accuracy": float(scores.mean()), "cv_scores": scores.round(4).tolist()}
        facts["largest_class"] = float(np.unique(labels, return_counts=True)[1].max() / len(labels))
    if output is not None:
        began = time.perf_counter()
        classifier.fit(samples, labels, validation=held, **fitting)
        facts |= {"epochs": classifier.n_epochs_, "seconds": time.perf_counter() - began}
        es.save(output, classifier, {"data": str(data), "seed": classifier.random_state})
        facts |= {
            "train_accuracy": classifier.score(samples, labels),
            "validation_accuracy": classifier.validation_score_,
        }
        facts["model"] = str(output)
    return facts


def _labelled(path: Path, classifier: Any) -> tuple[Any, Any]:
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
