"""The clocked backend: one neuron step on tensors, for simulation and training alike.

On the CPU activity travels as lists of events through compiled products. On a GPU it travels as rasters, whose
fixed shapes let a CUDA graph replay the steps.
"""
