"""ELL, FELL and BELL: deep networks on a clock, trained block by block."""
