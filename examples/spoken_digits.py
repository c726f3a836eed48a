"""Recognise spoken digits from WAV files, with every default, beside a regression on log-mel spectra.

    python examples/spoken_digits.py recordings --seeds 3
    python examples/spoken_digits.py --quick     # on made-up whistles

The folder is that of the Free Spoken Digit Dataset (Jackson et al.), whose takes 0 to 4 are its test set.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from scipy.io import wavfile
from scipy.signal import chirp, spectrogram
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import eventsim as es


def made_up(folder):
    """Whistles that rise or fall, at any pitch."""
    rng, times = np.random.default_rng(0), np.arange(2400) / 8000
    for take in range(20):
        for word, factor in {"up": 2.0, "down": 0.5}.items():
            wave = chirp(times, pitch := rng.uniform(600, 1500), 0.3, pitch * factor) + rng.normal(0, 0.01, 2400)
            wavfile.write(folder / f"{word}_nobody_{take}.wav", 8000, wave)
    return folder


def log_mel(file, bands=32, parts=8):
    """The mean loudness of each band in each of some equal parts of the recording."""
    rate, wave = wavfile.read(file)
    hertz, _, power = spectrogram(wave.astype(float), rate, "hann", 200, 120, 256)
    mels = np.log1p(hertz / 700) / np.log1p(hertz[-1] / 700) * (bands + 1)
    power = np.maximum(1 - np.abs(mels - np.arange(1, bands + 1)[:, None]), 0) @ power
    return np.ravel([part.mean(axis=1) for part in np.array_split(np.log(power / power.max() + 1e-5), parts, axis=1)])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--quick", action="store_true")
    arguments, scratch = parser.parse_args(), tempfile.TemporaryDirectory()
    files = sorted((arguments.folder or made_up(Path(scratch.name))).glob("*.wav"))
    settings = {"hidden": [32], "max_epochs": 20} if arguments.quick else {}
    spikes, held = es.read(files, pattern="{label}_*.wav"), np.array([int(f.stem.split("_")[2]) < 5 for f in files])
    scores = [
        es.EventProp(**settings, random_state=seed).fit(spikes[~held]).score(spikes[held])
        for seed in range(arguments.seeds)
    ]
    features, regression = np.array(list(map(log_mel, files))), make_pipeline(StandardScaler(), LogisticRegression())
    baseline = regression.fit(features[~held], spikes.labels[~held]).score(features[held], spikes.labels[held])
    print(f"EventProp: {np.mean(scores):.1%} {np.round(scores, 3)}; logistic regression on log-mel: {baseline:.1%}")
    scratch.cleanup()
    return np.mean(scores)


if __name__ == "__main__":
    main()
