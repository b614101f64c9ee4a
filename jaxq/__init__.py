"""The statistics of Q-learning. The public names are listed in `__init__.pyi` and load on first use."""

import lazy_loader

from .common.forks import watch_for_forks

__version__ = "0.4.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

watch_for_forks()
