"""Call R functions from Python, with Arrow tables in and out. R runs in a worker process."""

from polliscape_bridge.errors import BridgeError, RError, RStopped, RUnavailable, RWarning
from polliscape_bridge.protocol import RObject
from polliscape_bridge.session import RSession

__all__ = ["BridgeError", "RError", "RObject", "RSession", "RStopped", "RUnavailable", "RWarning"]
