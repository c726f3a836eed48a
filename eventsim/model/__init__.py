"""A network as plain data: neurons, connections and the readout."""
