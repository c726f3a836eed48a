"""Two ELL blocks as torch modules, fed by a DataLoader, on synthetic recordings."""

import argparse

import numpy as np
import torch
from torch.utils.data import DataLoader

import eventsim as es

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="a small run that only shows that it works")
arguments = parser.parse_args()

torch.manual_seed(0)
spikes = es.generate.moving_shapes(40 if arguments.quick else 400, seed=0)
classes, indices = np.unique(spikes.labels, return_inverse=True)
loader = DataLoader(spikes.replace(labels=indices), batch_size=20, shuffle=True, collate_fn=es.Collate(dt=10.0))

first = es.Block(spikes.unit_shape, "8C3", len(classes), learning_rate=2e-3)
blocks = torch.nn.ModuleList([first, es.Block(first.shape, 128, len(classes), pool=2, learning_rate=2e-3)])
for epoch in range(1 if arguments.quick else 5):
    for x, labels in loader:
        for block in blocks:
            x = block(x, labels)  # in training mode this also learns
    print(f"epoch {epoch + 1}:", [f"error {block.statistics()['error']:.1%}" for block in blocks])

x, labels = next(iter(loader))
for block in blocks.eval():
    x = block(x)
print("decided:", classes[blocks[-1].counts.argmax(1)][:5], "true:", classes[labels][:5])
