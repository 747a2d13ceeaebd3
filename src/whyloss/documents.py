"""The document methods of Model."""

from .derive.derivation import Derivation


class Documents:
    derivation: Derivation
    name: str | None
