"""The saved form of a result: plain arrays, and a JSON header that says how they fit together.

docs/reference.md describes the format. Fields are stored under their dataclass names, so renaming
or adding one needs a new VERSION and a migration in `unpack`.
"""

import dataclasses
import io
import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
import scipy.sparse

from ._types import Array

VERSION = 1
File = str | os.PathLike | IO[bytes]


class _NewerFormatError(ValueError):
    pass


def pack(result: Any) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    keys: dict[int, str] = {}

    def encode(value: Any, key: str) -> Any:
        if dataclasses.is_dataclass(value):
            names = [field.name for field in dataclasses.fields(value)]
            fields = {name: encode(getattr(value, name), f"{key}.{name}") for name in names}
            return {"kind": type(value).__name__, "fields": fields}
        if isinstance(value, tuple):
            return {"items": [encode(item, f"{key}.{k}") for k, item in enumerate(value)]}
        if scipy.sparse.issparse(value):
            parts = [encode(getattr(value, p), f"{key}.{p}") for p in ("data", "indices", "indptr")]
            return {"csr": parts, "shape": [int(length) for length in value.shape]}
        if isinstance(value, np.ndarray) and value.dtype == object:
            return {"labels": value.tolist()}
        if isinstance(value, np.ndarray):
            arrays[keys.setdefault(id(value), key)] = value
            return {"array": keys[id(value)]}
        return value

    header = {"format": "fastreg", "version": VERSION, "result": encode(result, "result")}
    text = json.dumps(header, default=_plain_label)
    return {"header": np.frombuffer(text.encode(), np.uint8), **arrays}


def _plain_label(label: Any) -> Any:
    return label.item() if isinstance(label, np.number | np.bool_) else str(label)


def label_array(labels: Any) -> Array:
    """One object for each label, also where the labels are tuples."""
    return np.fromiter(labels, object, len(labels))


def _hashable(label: Any) -> Any:
    return tuple(map(_hashable, label)) if isinstance(label, list) else label


def unpack(arrays: Mapping[str, Array], kinds: Mapping[str, Any]) -> Any:
    header = json.loads(arrays["header"].tobytes())
    if header["format"] != "fastreg":
        raise ValueError("its header is another program's")
    if header["version"] > VERSION:
        raise _NewerFormatError(
            f"This result has format version {header['version']}, but this release of fastreg "
            f"reads up to version {VERSION}. Upgrade fastreg."
        )

    def decode(node: Any) -> Any:
        match node:
            case {"kind": kind, "fields": fields}:
                return kinds[kind](**{name: decode(value) for name, value in fields.items()})
            case {"items": items}:
                return tuple(map(decode, items))
            case {"csr": parts, "shape": shape}:
                matrix = scipy.sparse.csr_array(tuple(map(decode, parts)), tuple(shape))
                matrix.check_format(full_check=True)
                return matrix
            case {"labels": labels}:
                return label_array(_hashable(labels))
            case {"array": key}:
                return arrays[key]
        return node

    return decode(header["result"])


def write(file: File, arrays: dict[str, Any]) -> None:
    """Write to exactly this name. An existing file is replaced only by a complete new one."""
    if not isinstance(file, str | os.PathLike):
        np.savez(file, **arrays)
        return
    target = Path(file).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as stream:
            np.savez(stream, **arrays)
            stream.flush()
            os.fsync(stream.fileno())
        if target.is_file():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(file)) from error  # not the draft's name
    finally:
        draft.unlink(missing_ok=True)


def read(file: File, restore: Callable[[Mapping[str, Array]], Any]) -> Any:
    content = Path(file).read_bytes() if isinstance(file, str | os.PathLike) else file.read()
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            # Reading each member whole makes zipfile verify its checksum.
            members = {name: io.BytesIO(archive.read(name)) for name in archive.namelist()}
        return restore({name.removesuffix(".npy"): np.load(data) for name, data in members.items()})
    except _NewerFormatError:
        raise
    except (
        zipfile.BadZipFile, zlib.error, TokenError, EOFError, LookupError, OSError,
        RuntimeError, TypeError, ValueError,
    ) as error:  # fmt: skip
        raise ValueError(f"{file} is damaged, or is not a fastreg result ({error}).") from error
