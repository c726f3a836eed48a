"""ELL as the paper's equations give it, with autograd and a plain Adam step at each time step."""

import torch
from torch import nn


class Spike(torch.autograd.Function):
    @staticmethod
    def forward(context, voltage):
        context.save_for_backward(voltage)
        return (voltage >= 1).to(voltage.dtype)

    @staticmethod
    def backward(context, gradient):
        return gradient * torch.exp(-(context.saved_tensors[0] - 1).abs())


class AutogradELL(nn.Module):
    """Starts from the weights of an eventsim block."""

    def __init__(self, block):
        super().__init__()
        self.encoder, self.classifier = (
            nn.Parameter(part.weight.T.contiguous()) for part in (block.encoder, block.classifier)
        )
        self.decay, self.optimiser = block.decay, torch.optim.Adam(self.parameters(), block.learning_rate)

    def learn(self, frames, labels):
        one_hot = nn.functional.one_hot(labels, len(self.classifier)).float()
        u = s = v = z = total = torch.zeros((), device=labels.device)
        for frame in frames:
            u = self.decay * (u - s).detach() + nn.functional.linear(frame, self.encoder)
            s = Spike.apply(u)
            v = self.decay * (v - z).detach() + nn.functional.linear(s, self.classifier)
            z = Spike.apply(v)
            loss = nn.functional.mse_loss(z, one_hot)
            self.optimiser.zero_grad()
            loss.backward()
            self.optimiser.step()
            total = total + loss.detach()
        return total
