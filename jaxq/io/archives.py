"""The bytes of a file that may be compressed, or be the one file of an archive."""

import lzma
import tarfile
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from pandas.io.common import get_handle, infer_compression

from ..common.messages import some
from .tables import MAX_BYTES, within_limit

FIRST_BYTES = {"gzip": b"\x1f\x8b", "bz2": b"BZh", "xz": b"\xfd7zXZ", "zip": b"PK", "zstd": b"\x28\xb5\x2f\xfd"}


def is_misnamed(path: Path) -> bool:
    """Whether the name ends in .gz, .zip or the like, though the file was not packed in that way."""
    expected = FIRST_BYTES.get(infer_compression(path, "infer") or "", b"")
    with path.open("rb") as file:
        return file.read(len(expected)) != expected


def unpacked(path: Path) -> bytes:
    """The file's bytes, unpacked as the end of its name says."""
    try:
        content = first_bytes(path, MAX_BYTES + 1)
    except (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError) as error:
        if isinstance(error, OSError) and error.errno:  # the system's fault, and not the content's
            raise
        raise ValueError(f"{path.name} is damaged, and cannot be unpacked ({error}). Copy it again.") from error
    except RuntimeError as error:  # a password, or a method that Python lacks
        raise ValueError(f"{path.name} cannot be unpacked ({error}). Unpack it yourself first.") from error
    within_limit(len(content), MAX_BYTES, unit="unpacked bytes", name=path.name)
    return content


def first_bytes(path: Path, count: int) -> bytes:
    method = infer_compression(path, "infer")
    if method == "zip":
        with zipfile.ZipFile(path) as archive:
            return archive.open(only_file([m.filename for m in archive.infolist() if not m.is_dir()], path)).read(count)
    if method == "tar":
        with tarfile.open(path) as tar:
            member = tar.extractfile(only_file([member.name for member in tar if member.isfile()], path))
            return member.read(count) if member else b""
    with get_handle(path, "rb", compression=method, is_text=False) as opened:
        return bytes(opened.handle.read(count))


def only_file(names: list[str], archive: Path) -> str:
    """macOS adds hidden files to an archive, such as .DS_Store and __MACOSX/._log.csv, and those do not count."""
    files = [name for name in names if not PurePosixPath(name).name.startswith(".")]
    if len(files) != 1:
        held = some(map(repr, files)) or "no file"
        raise ValueError(f"{archive.name} holds {held}, and a table is one file. Unpack it, and give that file.")
    return files[0]
