"""What theory says about one problem, behaviour policy and rule, computed without simulating.

The public names are listed in `__init__.pyi`. They load on first use, so that a simulation need not wait for them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
