"""The clocked backend in the integer arithmetic of a chip, as that chip's public simulator has it."""
