"""Time Window Temporal Logic: verdicts, robustness and online monitors.

>>> import twtl
>>> phi = twtl.parse("[H^1 x > 0.5]^[0,3]")
>>> phi.robustness({"x": [0.0, 1.0, 2.0, 0.0]})
0.5
"""

import lazy_loader

# Each name is imported at its first use, so that a process that only checks traces starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
