"""A pass predictor for soccer, and APPO on Google Research Football."""

import lazy_loader

# The public names stand in __init__.pyi. Each is imported on first use, because torch is slow to.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
