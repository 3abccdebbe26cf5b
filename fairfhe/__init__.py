"""Fair-lending reviews and audits, in which the sensitive features can stay encrypted.

Modules and names that start with an underscore are private and may change in any release.
"""

from ._errors import AuditError, FairfheError, InputError, PeerError

__all__ = ["AuditError", "FairfheError", "InputError", "PeerError"]
