"""The exact backend: numba kernels under a thin driver, with no time step anywhere."""
