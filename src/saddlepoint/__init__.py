"""Sequential decisions with several goals, and games: a policy, and a verdict you can check."""

import lazy_loader

# The names are listed in __init__.pyi and imported on first use, so that the command starts at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
