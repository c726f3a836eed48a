"""Two ELL blocks as torch modules, fed by a DataLoader, on synthetic recordings."""

import argparse

import numpy as np
import torch
from torch.utils.data import DataLoader

import eventsim as es


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a small run that only shows that it works")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    spikes = es.generate.moving_shapes(100 if arguments.quick else 400, seed=0)
    classes, indices = np.unique(spikes.labels, return_inverse=True)
    loader = DataLoader(spikes.replace(labels=indices), batch_size=20, shuffle=True, collate_fn=es.Collate(dt=10.0))

    first = es.Block(spikes.unit_shape, "8C3", len(classes), learning_rate=2e-3)
    blocks = torch.nn.ModuleList([first, es.Block(first.shape, 128, len(classes), pool=2, learning_rate=2e-3)])
    errors = []
    for epoch in range(5):
        for x, labels in loader:
            for block in blocks:
                x = block(x, labels)  # in training mode this also learns
        errors.append([block.statistics()["error"] for block in blocks])
        print(f"epoch {epoch + 1}:", [f"error {error:.1%}" for error in errors[-1]])

    x, labels = next(iter(loader))
    for block in blocks.eval():
        x = block(x)
    decided, true = classes[blocks[-1].counts.argmax(1)], classes[labels]
    network = es.from_blocks(blocks, dt=10.0, classes=classes)  # to save, run and compare like any other
    print(f"as a network: {es.simulate(network, spikes).accuracy:.0%} of the training samples right")
    print("decided:", decided[:5], "true:", true[:5])
    return errors, np.mean(decided == true)


if __name__ == "__main__":
    main()
