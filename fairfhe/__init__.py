"""Find proxies for sensitive features in models trained on encrypted data.

Modules and names that start with an underscore are private and may change in any release.
"""

from ._errors import AuditError, FairfheError, InputError, PeerError

__all__ = ["AuditError", "FairfheError", "InputError", "PeerError"]
