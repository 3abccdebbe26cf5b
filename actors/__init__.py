"""What makes an audit run: processes, sockets, workers and the command line."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._api import AuditResult, audit, review

__all__ = ["AuditResult", "audit", "review"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(name)
    from . import _api  # late, because ML's process imports this package and must not load Comp's code

    return getattr(_api, name)
