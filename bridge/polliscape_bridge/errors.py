"""What can go wrong in a call to R."""


class BridgeError(Exception):
    """Root of the bridge's errors."""


class RUnavailable(BridgeError):
    """R, rpy2 or a package is missing."""


class RError(BridgeError):
    """R signalled an error. The message is R's own."""


class RStopped(BridgeError):
    """R crashed, quit or ran out of time. The next call starts a new R."""


class RWarning(UserWarning):
    """A warning from R."""
