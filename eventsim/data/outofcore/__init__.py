"""Spikes of any size in bounded memory: readers pour events into a collector, and writers draw them out in blocks."""
