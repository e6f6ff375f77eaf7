"""Proving a shader right: tolerances, datasets, fixtures and shader checks.

The public names are listed in `__init__.pyi` and load on first use, so that the pytest plugin in
this package costs unrelated test runs nothing.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
