"""The spike reports of other simulators."""
