"""Encoding sound and other signals, and reading WAV files."""

import json
import tarfile
import wave

import numpy as np
import pytest
from scipy.io import wavfile

import eventsim as es


def word(pitch, rate=8000):
    """A tone that swells, after 0.2 s of silence."""
    t = np.arange(int(0.5 * rate)) / rate - 0.2
    return np.sin(2 * np.pi * pitch * t) * np.sin(np.pi * t.clip(0) / 0.3) ** 2


@pytest.mark.parametrize("seed", range(5))
def test_delta_against_a_plain_loop(seed):
    signal = np.random.default_rng(seed).normal(size=(30, 3)).cumsum(axis=0)
    spikes = es.encode.delta([signal], rate=250.0, step=0.4)
    for channel, values in enumerate(signal.T):
        level, expected = values[0], []
        for k in range(29):
            while abs(values[k + 1] - level) >= 0.4:
                level += (sign := np.sign(values[k + 1] - level)) * 0.4
                expected.append((4 * (k + (level - values[k]) / (values[k + 1] - values[k])), sign < 0))
        own = spikes.units // 2 == channel
        np.testing.assert_allclose(np.column_stack([spikes.times[own], spikes.units[own] % 2]), expected, atol=1e-9)
    assert spikes.durations[0] == 120


def test_audio_follows_pitch_and_time_but_not_volume_or_rate():
    low, high, silent = es.encode.audio([word(300), word(2000), np.zeros(100)], 8000.0)
    assert low.units.max() < high.units.min()
    assert 200 < low.times[0] < 250
    assert silent.n_events == 0
    other = es.encode.audio([0.01 * word(300, 44100)], 44100.0)
    np.testing.assert_array_equal(other.unit_counts(), low.unit_counts())
    np.testing.assert_allclose(other.times, low.times, atol=1.0)


@pytest.mark.parametrize(
    ("signals", "message"),
    [
        (np.zeros(50), "in a list"),
        ([[0.0, np.nan]], "NaN"),
        ([[0.0, 1e9]], "larger `step`"),
        ([np.zeros((2, 999))], "shape"),
    ],
)
def test_bad_signals_are_refused(signals, message):
    with pytest.raises(es.EventsimError, match=message):
        es.encode.delta(signals, 100.0, 0.1)


@pytest.mark.parametrize("form", ["uint8", "int16", "24 bits", "int32", "float32", "stereo"])
def test_every_depth_and_channel_count_reads_alike(tmp_path, form):
    sound, path = 0.9 * word(440, 22050), tmp_path / "WORD.WAV"
    if form == "24 bits":
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 3, 22050, 0, "NONE", ""))
            file.writeframes((sound * 2**31).astype("<i4").view("u1").reshape(-1, 4)[:, 1:].tobytes())
    elif form == "stereo":
        wavfile.write(path, 22050, np.column_stack([sound, -sound]))
    else:
        scale = {"uint8": 127, "int16": 2**15, "int32": 2**31, "float32": 1}[form]
        wavfile.write(path, 22050, (sound * scale + 128.5 * (form == "uint8")).astype(form))
    expected = es.encode.audio([sound], 22050.0).unit_counts()
    assert np.abs(es.read(path).unit_counts() - expected).sum() <= 0.05 * expected.sum()
    assert es.read(path, encoding="delta step=0.5").unit_counts()[0, 0] > 100


def test_damaged_sound_is_refused(tmp_path):
    wavfile.write(path := tmp_path / "a.wav", 8000, word(300).astype("float32"))
    with pytest.raises(es.EventsimError, match="encoding"):
        es.read(path, encoding="audio band=3")
    content = path.read_bytes()
    for length in (10, 30, 1000, len(content) - 3):
        path.write_bytes(content[:length])
        with pytest.raises(es.FormatError):
            es.read(path)


def test_a_model_remembers_its_encoding(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "words").mkdir()
    for k in range(12):
        wavfile.write(f"words/{['low', 'high'][k % 2]}_anna_{k}.wav", 8000, word([300, 1500][k % 2] + 5 * k))
    wavfile.write("word.wav", 44100, word(1520, 44100))
    assert cli("convert", "words", "words.npz", "--encoding", "audio bands=20").status == 0
    assert cli("train", "eventprop", "words.npz", "-o", "model.h5", "--hidden", 8, "--epochs", 20).status == 0
    assert json.loads(cli("run", "model.h5", "word.wav", "--json").out)["decisions"] == ["high"]
    with pytest.raises(es.EventsimError, match="was encoded as"):
        es.simulate(es.load("model.h5"), es.read("word.wav", encoding="audio bands=20 step=4"))


def test_spoken_digits(shared, tmp_path):
    with tarfile.open(shared / "data" / "spoken_digits.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    train, test = es.split(es.read(tmp_path / "recordings"), 0.3)
    assert np.bincount(test.labels).tolist() == [27] * 10
    assert es.EventProp([64], delays=False, max_epochs=12, random_state=0).fit(train).score(test) > 0.9
