"""The tempotrons: one layer of exact neurons, trained sample by sample."""
