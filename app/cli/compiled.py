"""Where numba keeps the compiled engine."""

import os
from pathlib import Path


def keep_compiled_engine_in(folder: Path) -> None:
    """Put numba's cache in `folder` if neither the code's folder nor the user's cache folder is writable."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111 (no error)
    usual = (Path(__file__).parent, user_cache if user_cache.exists() else user_cache.parent)
    if not any(os.access(place, os.W_OK) for place in usual):
        os.environ.setdefault("NUMBA_CACHE_DIR", str(folder / "compiled"))
