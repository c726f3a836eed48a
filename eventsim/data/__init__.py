"""Spikes and logs, and all that cuts, joins and converts them in memory or out of core."""
