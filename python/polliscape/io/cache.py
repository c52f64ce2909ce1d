"""The user's cache folder."""

import os
from pathlib import Path

import platformdirs


def user_cache() -> Path:
    return Path(os.environ.get("POLLISCAPE_CACHE") or platformdirs.user_cache_dir("polliscape"))
