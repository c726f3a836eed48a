"""Surrogate gradients on a clock (Neftci, Mostafa and Zenke 2019): the backend's own steps, on a tape."""
