"""Sorted units from neurophysiology."""
