"""The seconds that an epoch of jaxsnn's own EventProp example takes, from the difference between two whole runs."""

import sys
import time

import numpy as np
from jaxsnn.examples.event import yinyang_layered_event_prop as example


def seconds(epochs):
    start = time.perf_counter()
    accuracy = example.main(example.get_parser().parse_args(["--epochs", str(epochs), "--testset-size", "64"]))
    float(accuracy)  # waits for the computation
    return time.perf_counter() - start


seconds(1)
np.savez(sys.argv[2], seconds=(seconds(7) - seconds(1)) / 6)
