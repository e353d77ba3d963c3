"""Batched topology optimization, a differentiable FE solve, and Rank Reduction Autoencoder surrogates.

Names are imported on first use, so that a command pays only for the libraries it needs. Editors and type
checkers read them from `__init__.pyi`, which is also what the loader follows.
"""

import lazy_loader

__version__ = "0.4.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
