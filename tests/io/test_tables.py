import numpy as np
import pandas as pd
import pytest
from recordings import events_of, saved

import eventsim as es

CLEAN = "sample,label,time_ms,unit\n0,cat,1.5,7\n0,cat,1200.25,3\n1,dog,2.125,42\n"
EVENTS = [(0, 1.5, 7), (0, 1200.25, 3), (1, 2.125, 42)]
VARIANTS = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spaces after commas": CLEAN.replace(",", ", "),
    "quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "title": "Spike time export, unit 4\nsep=,\n\n" + CLEAN,
    "commented header": "# " + CLEAN,
    "empty rows": CLEAN.replace("\n1", "\n,,,\n  \n\n# second trial\n1") + ",,,\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "other words": CLEAN.replace("sample,label,time_ms,unit", "Trial No,Class,Spike Time (ms),NeuronID"),
    "whole numbers with a point": CLEAN.replace(",7", ",7.0").replace("\n1,", "\n1.0,"),
    "unsorted": "sample,label,time_ms,unit\n1,dog,2.125,42\n0,cat,1200.25,3\n0,cat,1.5,7\n",
    "label given once": CLEAN.replace("cat,1200", ",1200"),
    "index column": ",sample,label,time_ms,unit\n0,0,cat,1.5,7\n1,0,cat,1200.25,3\n2,1,dog,2.125,42\n",
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_as_people_save_them(tmp_path, variant):
    spikes = es.read(saved(tmp_path / "a.CSV", VARIANTS[variant]))
    assert (events_of(spikes), spikes.labels.tolist()) == (EVENTS, ["cat", "dog"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("time_ms", "time"), "time unit"),
        (CLEAN.replace("1.5", "NaN"), "finite number.*NaN"),
        (CLEAN.replace("1.5", ""), "number, but has nothing"),
        (CLEAN.replace("1.5", "1.5 ms"), "'1.5 ms'"),
        (CLEAN.replace("1.5", "-1.5"), "negative time.*start=-2"),
        (CLEAN.replace("1200.25", '"1,200"'), "decimals or thousands"),
        (CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"), "1.200,25"),
        (CLEAN.replace("1.5", "1,5"), "4 cells"),
        (CLEAN[:-8], "cut off"),
        (CLEAN.replace(",7", ",7.5"), "whole number"),
        (CLEAN.replace(",7", ",n/a"), "n/a"),
        (CLEAN.replace("cat,1200", "Cat,1200"), "two labels"),
        (CLEAN.replace("dog", "CAT"), "look like one"),
        (CLEAN.replace("dog", ""), "sample 1 has no label"),
        (CLEAN.replace("label", "neuron"), "`unit_column`"),
        ("1.5,7\n2.5,3\n", "`time_column`"),
        ("", "empty"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(tmp_path, text, cause):
    with pytest.raises(es.FormatError, match=rf"a\.csv.*{cause}"):
        es.read(saved(tmp_path / "a.csv", text))


def test_columns_by_name_and_by_number(tmp_path):
    named = es.read(saved(tmp_path / "a.csv", "Zelle,Zeit\n7,2\n"), time_column="zeit", unit_column="zelle", rate=1e3)
    assert named == es.read(saved(tmp_path / "b.txt", "7 2\n"), time_column=2, unit_column=1, time_unit="ms")
    assert events_of(named) == [(0, 2, 7)]


def test_a_stated_unit_is_not_overruled(tmp_path):
    with pytest.raises(es.FormatError, match="another time unit"):
        es.read(saved(tmp_path / "a.csv", CLEAN), time_unit="s")


def test_times_around_a_stimulus(tmp_path):
    spikes = es.read(saved(tmp_path / "a.csv", "time_ms,unit\n-20,0\n30,0\n"), start=-100)
    assert (spikes.times.tolist(), spikes.origins.tolist()) == ([80, 130], [-100])


def test_samples_without_spikes_keep_their_place(tmp_path):
    assert es.read(saved(tmp_path / "a.csv", "trial,time_ms,unit\n1,1,0\n3,1,0\n")).counts.tolist() == [1, 0, 1]
    spikes = es.read(saved(tmp_path / "b.csv", f"{CLEAN}2,bird,,\n"))
    assert (spikes.counts.tolist(), spikes.labels[2]) == ([2, 1, 0], "bird")


def test_a_sorters_amplitudes_are_not_weights(tmp_path):
    assert es.read(saved(tmp_path / "a.csv", "time_ms,cluster,amplitude\n1,0,-80\n")).amplitudes is None


def test_parquet_and_npz_from_other_tools(tmp_path):
    frame = pd.read_csv(saved(tmp_path / "a.csv", CLEAN))
    frame.astype({"label": "category", "unit": "float32"}).to_parquet(tmp_path / "a.parquet")
    np.savez_compressed(tmp_path / "a.npz", **{name: np.array(frame[name].tolist()) for name in frame})
    assert es.read(tmp_path / "a.parquet") == es.read(tmp_path / "a.npz") == es.read(tmp_path / "a.csv")


def test_a_table_longer_than_a_block(tmp_path, monkeypatch, any_size):
    monkeypatch.setattr("eventsim.io.formats.tables.text._BLOCK_CHARACTERS", 50)
    rows = [(i % 3, i * 7 % 40, i % 5) for i in range(40)]
    text = "".join(f'{sample},"two\nlines",{time},{unit}\n' for sample, time, unit in rows)
    assert events_of(es.open(saved(tmp_path / "a.csv", f"sample,label,time_ms,unit\n{text}"))) == sorted(rows)
