"""The pickles of version 0.1.0 look for `Distribution` under this name."""

from whyloss.derive.distributions.distribution import Distribution

__all__ = ["Distribution"]
