"""Turning images, sound and other signals into spikes."""

from eventsim.encode.images import direct, latency, rate
from eventsim.encode.signals import audio, delta

__all__ = ["audio", "delta", "direct", "latency", "rate"]
