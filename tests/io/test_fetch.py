"""Downloads come only from a server that the test starts on this machine."""

import hashlib
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from recordings import gzipped, idx, nmnist, saved, shd

import eventsim as es
from eventsim.io import datasets


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder with stand-ins for every published file, served on loopback, and the table of data sets set to it."""
    root, work = tmp_path / "site", tmp_path / "work"
    saved(work / "Train" / "3" / "1.bin", nmnist([(1, 2, 3, 1)]))
    shd(work / "part.h5", [([0.5], [3])], [3])
    contents = {
        ".h5.zip": Path(shutil.make_archive(work / "shd", "zip", work, "part.h5")).read_bytes(),
        ".zip": Path(shutil.make_archive(work / "nmnist", "zip", work, "Train")).read_bytes(),
        "idx3-ubyte.gz": gzipped(idx(np.full((1, 2, 2), 255))),
        "idx1-ubyte.gz": gzipped(idx([3])),
    }
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root))

    def served(name):
        content = next(content for ending, content in contents.items() if name.endswith(ending))
        saved(root / name, content)
        return datasets.Download(
            name, hashlib.md5(content).hexdigest(), f"http://127.0.0.1:{server.server_port}/{name}"
        )

    table = {
        name: {part: [served(each.name) for each in downloads] for part, downloads in parts.items()}
        for name, parts in datasets.DATASETS.items()
    }
    monkeypatch.setattr(datasets, "DATASETS", table)
    monkeypatch.setenv("EVENTSIM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield root
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("name", ["nmnist", "shd", "ssc", "mnist"])
def test_fetch_converts_and_then_needs_no_server(cli, site, tmp_path, name):
    assert "events read" in cli("fetch", name, "-o", tmp_path / "data").out
    assert [es.read(path).labels.tolist() for path in (tmp_path / "data").iterdir()] == [[3]] * (
        3 if name == "ssc" else 2
    )
    shutil.rmtree(site)
    assert cli("fetch", name, "--part", "test", "-o", tmp_path / "again").status == 0
    assert [path.name for path in (tmp_path / "again").iterdir()] == [f"{name}-test.h5"]


@pytest.mark.parametrize("content", [b"<html>Sign in</html>", b"", None])
def test_a_bad_download_is_refused_and_not_cached(cli, site, tmp_path, content):
    file, by_hand = site / "shd_test.h5.zip", tmp_path / "cache" / "shd" / "shd_test.h5.zip"
    good = file.read_bytes()
    file.unlink() if content is None else saved(file, content)
    result = cli("fetch", "shd", "--part", "test", "-o", tmp_path / "data")
    assert (result.status, len(result.err.split("error:")[-1].splitlines())) == (1, 2)
    assert ("404" if content is None else "checksum") in result.err
    assert str(by_hand) in result.err
    assert not list(by_hand.parent.iterdir())
    saved(by_hand, good)
    assert cli("fetch", "shd", "--part", "test", "-o", tmp_path / "data").status == 0
