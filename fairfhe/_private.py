"""Files and folders that only their owner may read: by their mode, or on Windows by their access list."""

import errno
import sys
from pathlib import Path

if sys.platform == "win32":
    import win32api
    import win32security as security

    _LIST = security.DACL_SECURITY_INFORMATION
    _LIKE_ROOT = ("S-1-5-18", "S-1-5-32-544", "S-1-3-4")  # the system, its administrators, and whoever owns the file

    def _user() -> str:
        token = security.OpenProcessToken(win32api.GetCurrentProcess(), security.TOKEN_QUERY)
        return str(security.ConvertSidToStringSid(security.GetTokenInformation(token, security.TokenUser)[0]))

    def make_private(path: Path) -> None:
        """Gives this user every right, which a folder's new files inherit, and takes none from the folder above."""
        rights = f"D:P(A;{'OICI' if path.is_dir() else ''};FA;;;{_user()})"
        descriptor = security.ConvertStringSecurityDescriptorToSecurityDescriptor(rights, security.SDDL_REVISION_1)
        try:
            security.SetFileSecurity(str(path), _LIST | security.PROTECTED_DACL_SECURITY_INFORMATION, descriptor)
        except security.error as error:
            raise OSError(errno.EACCES, error.strerror.rstrip("."), str(path), error.winerror) from error

    def is_private(path: Path) -> bool:
        access = security.GetNamedSecurityInfo(str(path), security.SE_FILE_OBJECT, _LIST).GetSecurityDescriptorDacl()
        if access is None:  # which lets everyone in
            return False
        entries = map(access.GetAce, range(access.GetAceCount()))
        allowed = (entry[-1] for entry in entries if entry[0][0] != security.ACCESS_DENIED_ACE_TYPE)
        return set(map(security.ConvertSidToStringSid, allowed)) <= {_user(), *_LIKE_ROOT}

    def command_to_make_private(path: Path) -> str:
        return f'icacls "{path}" /inheritance:r /grant:r *{_user()}:F'

else:

    def make_private(path: Path) -> None:
        """Also gives back any of the owner's own rights that a umask took."""
        path.chmod(0o700 if path.is_dir() else 0o600)

    def is_private(path: Path) -> bool:
        return not path.stat().st_mode & 0o077

    def command_to_make_private(path: Path) -> str:
        return f"chmod 600 {path}"
