"""Recognise spoken digits from WAV files, with every default, beside a regression on log-mel spectra.

    python examples/spoken_digits.py recordings --seeds 3

The folder is that of the Free Spoken Digit Dataset (Jackson et al.), whose takes 0 to 4 are its test set.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.io import wavfile
from scipy.signal import spectrogram
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import eventsim as es


def log_mel(file, bands=32, parts=8):
    """The mean loudness of each band in each of some equal parts of the recording."""
    rate, wave = wavfile.read(file)
    hertz, _, power = spectrogram(wave.astype(float), rate, "hann", 200, 120, 256)
    mels = np.log1p(hertz / 700) / np.log1p(hertz[-1] / 700) * (bands + 1)
    power = np.maximum(1 - np.abs(mels - np.arange(1, bands + 1)[:, None]), 0) @ power
    return np.ravel([part.mean(axis=1) for part in np.array_split(np.log(power / power.max() + 1e-5), parts, axis=1)])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    files = sorted(arguments.folder.glob("*.wav"))
    spikes, held = es.read(files, pattern="{label}_*.wav"), np.array([int(f.stem.split("_")[2]) < 5 for f in files])
    scores = [es.EventProp(random_state=seed).fit(spikes[~held]).score(spikes[held]) for seed in range(arguments.seeds)]
    features, regression = np.array(list(map(log_mel, files))), make_pipeline(StandardScaler(), LogisticRegression())
    baseline = regression.fit(features[~held], spikes.labels[~held]).score(features[held], spikes.labels[held])
    print(f"EventProp: {np.mean(scores):.1%} {np.round(scores, 3)}; logistic regression on log-mel: {baseline:.1%}")


if __name__ == "__main__":
    main()
