"""eventsim's own HDF5 format, for recordings, logs and models."""
