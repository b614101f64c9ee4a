"""The cache of compiled plugs, in the user's own cache folder.

JAXQ_CACHE names another folder or, set to "off", keeps nothing. A cache that cannot be used is passed over.
"""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from ..common.digests import digest
from ..common.writing import atomic_path

HEADERS = Path(__file__).with_name("native")
MOST_BYTES = 2**26
CHECKSUM_BYTES = 32


def cache_folder() -> Path | None:
    chosen = os.environ.get("JAXQ_CACHE")
    if chosen == "off":
        return None
    try:
        folder = (Path(chosen) if chosen else Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "jaxq")).expanduser()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except (OSError, RuntimeError):  # the latter where the user has no home folder
        return None
    # Builds are code that will be run, so nobody else may be able to put one there.
    return folder if status.st_uid == os.getuid() and not status.st_mode & 0o022 else None


@cache
def headers_digest() -> str:
    return digest(*(path.read_text("utf-8") for path in sorted(HEADERS.glob("*.h"))))


def cached_build(build: Callable[[], bytes], *key: str) -> bytes:
    """What `build` returns, which must depend on `key` and the headers alone."""
    folder = cache_folder()
    if folder is None:
        return build()
    path = folder / f"{digest(headers_digest(), *key)}.plug"
    with suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[CHECKSUM_BYTES:]).digest() == stored[:CHECKSUM_BYTES]:
            os.utime(path)
            return stored[CHECKSUM_BYTES:]
    content = build()
    with suppress(OSError):
        with atomic_path(path) as temporary:
            temporary.write_bytes(hashlib.sha256(content).digest() + content)
        evict(folder)
    return content


def evict(folder: Path) -> None:
    """Remove the builds that were used longest ago. Another process may be doing the same."""
    found = []
    for path in folder.glob("*.plug"):
        with suppress(FileNotFoundError):
            found.append((path.stat(), path))
    kept = 0
    for status, path in sorted(found, key=lambda item: -item[0].st_mtime_ns):
        kept += status.st_size
        if kept > MOST_BYTES:
            path.unlink(missing_ok=True)
