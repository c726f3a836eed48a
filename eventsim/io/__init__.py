"""Reading, shaping and writing spikes and models, in every format."""
