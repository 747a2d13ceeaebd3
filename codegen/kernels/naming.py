"""Identifiers in a generated module. The user's names win every collision with ours."""

import keyword
import re
from collections.abc import Iterable

import sympy as sp

from whyloss.derive.symbolic.functions import Auxiliary

# What the bodies of generated functions take from outside, and so no argument may hide.
_GLOBALS = re.compile(
    r"np|special|linalg|sparse|numba|torch|jax|jnp|partial|len|float|int|bool|list|tuple|map|zip|range|slice|ValueError"
    r"|objective|pack|row_nll|unpack|e_step|m_step|dict|nll|nll_derivatives|check_data|row_loss|prior_loss\d*|data_term|penalty_term|_(\w*[^\W_])?"
)


class Names:
    """Call it with a symbol for that symbol's identifier."""

    def __init__(self, users: Iterable[sp.Symbol]) -> None:
        typed = list(dict.fromkeys(symbol.name for symbol in users))
        self._taken = set(typed)
        self._users = {name: self.unused(name) if _is_reserved(name) else name for name in typed}
        self._ours: dict[str, str] = {}

    @property
    def aliases(self) -> dict[str, str]:
        """Users' names that would hide a global such as `np`, each with its spelling. Callers may use either."""
        return {name: spelled for name, spelled in self._users.items() if _GLOBALS.fullmatch(name)}

    def unused(self, name: str) -> str:
        while name in self._taken or _is_reserved(name):
            name += "_"
        self._taken.add(name)
        return name

    def ours(self, name: str) -> str:
        """An argument or a local variable that the user did not name, such as lam or slope."""
        if name not in self._ours:
            self._ours[name] = self.unused(name)
        return self._ours[name]

    def __contains__(self, symbol: sp.Symbol) -> bool:
        """Whether a module has a name for it. A design row, for one, has none."""
        return isinstance(symbol, Auxiliary) or symbol.name in self._users

    def __getitem__(self, name: str) -> str:
        """`ours`, as templates spell it: `our.totals`."""
        return self.ours(name)

    def __call__(self, symbol: sp.Symbol) -> str:
        is_users = not isinstance(symbol, Auxiliary) and symbol.name in self._users
        return self._users[symbol.name] if is_users else self.ours(symbol.name)


def _is_reserved(name: str) -> bool:
    return keyword.iskeyword(name) or name == "__debug__" or bool(_GLOBALS.fullmatch(name))
