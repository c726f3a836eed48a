"""Five-fold cross-validation of the classifiers with default settings, and of voting tempotrons."""

import argparse

from sklearn.model_selection import cross_val_score

import eventsim as es

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("recordings", nargs="?", help="labelled recordings; by default synthetic ones")
parser.add_argument("--quick", action="store_true", help="a small run that only shows that it works")
arguments = parser.parse_args()

spikes = es.read(arguments.recordings) if arguments.recordings else es.generate.moving_shapes(100, seed=0)
for classifier in (es.Tempotron(), es.ELL(), es.Tempotron(voters=12, max_epochs=10)):
    classifier.set_params(random_state=0, **({"max_epochs": 1} if arguments.quick else {}))
    scores = cross_val_score(classifier, spikes, spikes.labels, cv=5)
    print(f"{classifier}: {scores.mean():.1%} (folds from {scores.min():.1%} to {scores.max():.1%})", flush=True)
