"""The model file: one zip of a JSON manifest and `.npy` arrays, with no pickle.

The manifest holds a tree of plain values. What JSON lacks is an object with a single key that starts with
`$`: `{"$array": "arrays/0.npy"}`, `{"$tuple": [...]}`, `{"$dict": [[key, value], ...]}` and so on.
"""

import json
import math
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from structsvm import __version__
from structsvm.arrays import Array, State
from structsvm.io.atomic import PathLike, atomic_write

FORMAT = "structsvm model"
FORMAT_VERSION = 3
MAX_MANIFEST_BYTES = 1 << 30
MAX_ARRAY_BYTES = 16 << 30  # of all arrays together

_MANIFEST = "manifest.json"
_ARRAY_KINDS = "biufUS"
_COLLECTIONS = {"$tuple": tuple, "$set": set, "$frozenset": frozenset}
_DEFLATE_LIMIT = 1100  # deflate cannot compress by more than about 1032 to 1


class ModelFileError(ValueError):
    """A model file is damaged, foreign or too new."""


class Code(NamedTuple):
    """Stands in a file for functions of the user's, which `load` must be handed under this name.

    `length` is the length of a list of them, or None for a single one.
    """

    name: str
    length: int | None = None


def write_model(path: PathLike, content: State) -> None:
    arrays: dict[str, Array] = {}
    header = {"format": FORMAT, "version": FORMAT_VERSION, "written_by": __version__}
    manifest = json.dumps({**header, "model": _encode(content, arrays, "model")}, allow_nan=False)
    with atomic_write(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(_MANIFEST, manifest)
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def is_saveable(value: Any) -> bool:
    try:
        _encode(value, {}, "")
    except TypeError:
        return False
    return True


def read_model(path: PathLike) -> State:
    """Return a file's content as it was written, in whichever version."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _decode(_read_manifest(archive)["model"], archive, set())
        except ModelFileError as error:
            raise ModelFileError(f"{path}: {error}") from None
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
            message = f"{path} is not a model file, or is damaged or truncated ({error})"
            raise ModelFileError(message) from None
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
            raise ModelFileError(f"{path} is damaged ({type(error).__name__}: {error})") from None


def _read_manifest(archive: zipfile.ZipFile) -> State:
    if _MANIFEST not in archive.namelist():
        raise ModelFileError(f"not a structsvm model file: it has no {_MANIFEST}")
    members = archive.infolist()
    if any(member.file_size > _DEFLATE_LIMIT * (member.compress_size + 64) for member in members):
        raise ModelFileError("damaged: a member declares more data than it can hold")
    if archive.getinfo(_MANIFEST).file_size > MAX_MANIFEST_BYTES:
        raise ModelFileError(f"the manifest is over the limit of {MAX_MANIFEST_BYTES >> 30} GiB")
    if sum(member.file_size for member in members) > MAX_ARRAY_BYTES:
        raise ModelFileError(f"the arrays are over the limit of {MAX_ARRAY_BYTES >> 30} GiB")
    manifest = json.loads(archive.read(_MANIFEST))
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise ModelFileError("not a structsvm model file")
    if manifest["version"] not in range(1, FORMAT_VERSION + 1):
        raise ModelFileError(
            f"it has format version {manifest['version']!r}, and this structsvm reads up to {FORMAT_VERSION}; "
            "a newer file needs a newer structsvm"
        )
    return manifest


def _encode(value: Any, arrays: dict[str, Array], where: str) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if type(value) is float and not math.isfinite(value):
        return {"$float": repr(value)}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) is list:
        return [item if type(item) is str else _encode(item, arrays, where) for item in value]
    if isinstance(value, Mapping):
        if all(type(key) is str and not key.startswith("$") for key in value):
            return {key: _encode(item, arrays, f"{where}.{key}") for key, item in value.items()}
        return {"$dict": _encode([list(pair) for pair in value.items()], arrays, where)}
    if type(value) is Code:
        return {"$code": list(value)}
    if type(value) is range:
        return {"$range": [value.start, value.stop, value.step]}
    for tag, kind in _COLLECTIONS.items():
        if type(value) is kind:
            return {tag: _encode(list(value), arrays, where)}
    if sparse.issparse(value):
        entries = value.tocoo()
        return {"$sparse": _encode([entries.data, *entries.coords, list(entries.shape)], arrays, where)}
    if isinstance(value, np.ndarray) and value.dtype.kind in _ARRAY_KINDS:
        arrays[name := f"arrays/{len(arrays)}.npy"] = value
        return {"$array": name}
    if isinstance(value, np.ndarray) and value.dtype.kind == "O" and value.ndim == 1:
        return {"$objects": _encode(value.tolist(), arrays, where)}
    raise TypeError(
        f"cannot save {where}: a model file holds numbers, strings, arrays and plain containers, "
        f"not {type(value).__name__}; convert it, or pickle the estimator"
    )


def _decode(value: Any, archive: zipfile.ZipFile, read: set[str]) -> Any:
    if isinstance(value, list):
        return [item if type(item) is str else _decode(item, archive, read) for item in value]
    if not isinstance(value, dict):
        return value
    decoded = {key: _decode(item, archive, read) for key, item in value.items()}
    if not any(key.startswith("$") for key in value):
        return decoded
    ((tag, body),) = decoded.items()
    if tag == "$array":
        if body in read:
            raise ModelFileError(f"damaged: {body} is named twice")
        read.add(body)
        return _read_array(archive, body)
    if tag == "$sparse":
        return sparse.coo_array((body[0], tuple(body[1:-1])), shape=tuple(body[-1])).tocsr()
    if tag == "$objects":
        return np.fromiter(body, object, len(body))
    if tag == "$code":
        return Code(*body)
    if tag == "$range":
        return range(*body)
    return {"$float": float, "$dict": dict, **_COLLECTIONS}[tag](body)


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    """The header is checked against the member's size before any memory is taken."""
    with archive.open(name) as member:
        if np.lib.format.read_magic(member) != (1, 0):
            raise ModelFileError(f"damaged: {name} has an unknown array format")
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        if dtype.kind not in _ARRAY_KINDS:
            raise ModelFileError(f"{name} holds {dtype}, and a model file holds only numbers and text")
        if member.tell() + math.prod(shape) * dtype.itemsize != archive.getinfo(name).file_size:
            raise ModelFileError(f"damaged: {name} declares shape {shape}, which is not its size")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)
