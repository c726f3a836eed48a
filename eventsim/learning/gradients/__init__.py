"""Exact gradients through spike times (EventProp; Wunderlich and Pehle 2021)."""
