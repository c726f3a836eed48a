from eventsim._base.jit import source_files


def test_a_kernels_cache_key_covers_what_it_imports_however_indirectly():
    names = {path.name for path in source_files("eventsim.learning.tempotron.rules")}
    assert {"rules.py", "peaks.py", "dynamics.py", "timing.py", "jit.py", "simd.py"} <= names
