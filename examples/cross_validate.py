"""Five-fold cross-validation of the classifiers with default settings, and of voting tempotrons."""

import argparse

from sklearn.model_selection import cross_val_score

import eventsim as es


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="?", help="labelled recordings; by default synthetic ones")
    parser.add_argument("--quick", action="store_true", help="a small run that only shows that it works")
    arguments = parser.parse_args()

    spikes = es.read(arguments.recordings) if arguments.recordings else es.generate.moving_shapes(100, seed=0)
    folds = 5 if spikes.recordings is None else es.folds(spikes)  # pieces of one recording must stay together
    accuracies = []
    for classifier in (es.Tempotron(), es.ELL(), es.Tempotron(voters=12, max_epochs=10)):
        classifier.set_params(random_state=0, **({"max_epochs": 5} if arguments.quick else {}))
        scores = cross_val_score(classifier, spikes, spikes.labels, cv=folds)
        accuracies.append(scores.mean())
        print(f"{classifier}: {scores.mean():.1%} (folds from {scores.min():.1%} to {scores.max():.1%})", flush=True)
    return accuracies


if __name__ == "__main__":
    main()
