"""ELL on MNIST, 784-800-10, after Ma, Yan, Yu and Yu (2022).

Protocol: all 60,000 training images, pixels in [0, 1], 10 steps, batches of 100, Adam at 5e-4 divided by 5 after
epochs 15, 30 and 45 of 50. The test set is scored once, after the last epoch. All are the authors' settings but the
threshold: theirs is 1, and 4 did best when the last 10,000 training images were held out, as --validate does.
"""

import argparse
from pathlib import Path

import numpy as np

import eventsim as es


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, nargs="?", help="holds MNIST's four idx files")
    parser.add_argument("--epochs", type=int, default=50)
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--threshold", type=float, default=4.0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--validate", action="store_true", help="score a sixth of the training images, not the test set"
    )
    parser.add_argument("--checkpoint", type=Path, help="save here after each epoch, and resume from here")
    parser.add_argument("--quick", action="store_true", help="a small run that only shows that it works")
    arguments = parser.parse_args()

    if arguments.folder:
        train, test = (es.read_images(next(arguments.folder.glob(f"{part}-images*"))) for part in ("train", "t10k"))
    elif arguments.quick:
        print("No folder was given, so these are synthetic images.")
        rng = np.random.default_rng(0)
        templates, digits = rng.random((10, 28, 28)) < 0.3, rng.integers(10, size=(2, 1000))
        train, test = ((templates[part] * (rng.random((1000, 28, 28)) < 0.6), part) for part in digits)
    else:
        parser.error("give the folder with MNIST's idx files")
    if arguments.quick:
        train, arguments.epochs = (train[0][:1000], train[1][:1000]), 1
    if arguments.validate:
        kept = 5 * len(train[0]) // 6
        train, test = [part[:kept] for part in train], [part[kept:] for part in train]

    ell = es.ELL(
        [800],
        steps=arguments.steps,
        threshold=arguments.threshold,
        max_epochs=arguments.epochs,
        random_state=arguments.seed,
    )
    with es.show_progress():
        ell.fit(*train, checkpoint=arguments.checkpoint)
    accuracy = ell.score(*test)
    print(f"{'validation' if arguments.validate else 'test'} accuracy after epoch {ell.n_epochs_}: {accuracy:.2%}")
    print("the paper, as smilies-polito/neurotrain quotes it (best test epoch, 20 steps): 98.61%")
    return accuracy


if __name__ == "__main__":
    main()
