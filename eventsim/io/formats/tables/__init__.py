"""What the formats with one row per spike share: text to cells, cells to spikes, and spikes to rows."""
