"""The Numba kernels. They are compiled at their first call, and serve every formula."""
