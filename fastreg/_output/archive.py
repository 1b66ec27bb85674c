"""The saved form of a result: plain arrays, and a JSON header that says how they fit together.

docs/reference.md describes the format. Fields are stored under their dataclass names, so adding
one needs a new VERSION and a default, and renaming one a migration in `unpack`. What is read must
match the fields' annotations.
"""

import contextlib
import dataclasses
import functools
import io
import json
import math
import os
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import UnionType
from typing import IO, Annotated, Any, Literal, get_args, get_origin, get_type_hints

import numpy as np
import scipy.sparse

from .._input import label_array
from .._model import Coefs
from .._runtime import Array

VERSION = 5
File = str | os.PathLike | IO[bytes]


def pack(result: Any) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    keys: dict[int, str] = {}

    @functools.cache  # a path that stands twice in a result is stored once
    def as_matrix(coefs: Coefs) -> Any:
        full = np.count_nonzero(coefs.values) > 0.99 * np.prod(coefs.shape)
        return coefs.toarray() if full else coefs.tocsr()

    def encode(value: Any, key: str) -> Any:
        if dataclasses.is_dataclass(value):
            names = [field.name for field in dataclasses.fields(value)]
            fields = {name: encode(getattr(value, name), f"{key}.{name}") for name in names}
            return {"kind": type(value).__name__, "fields": fields}
        if isinstance(value, tuple):
            return {"items": [encode(item, f"{key}.{k}") for k, item in enumerate(value)]}
        if isinstance(value, Coefs):
            value = as_matrix(value)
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


def _label(node: Any) -> Any:
    if isinstance(node, dict):
        raise ValueError("a column's name is a mapping")
    return tuple(map(_label, node)) if isinstance(node, list) else node


def _csr(data: Array, indices: Array, pointers: Array, shape: list[int]) -> Any:
    """SciPy's routines trust the indices, and its own check passes some that are unsafe."""
    matrix = scipy.sparse.csr_array((data, indices, pointers), tuple(shape))
    whole = indices.dtype.kind == pointers.dtype.kind == "i"
    if not whole or pointers[-1] != len(data) or (pointers[1:] < pointers[:-1]).any():
        raise ValueError("its sparse coefficients have invalid indices")
    matrix.check_format(full_check=True)
    return matrix


def _coefs(matrix: Any, outputs: int) -> Coefs:
    if matrix.shape[1] % outputs:
        raise ValueError("its _coefs has the wrong type or size")
    if not scipy.sparse.issparse(matrix):
        return Coefs.from_dense(matrix[:, None, :]).unstacked(outputs)
    columns = np.unique(matrix.indices).astype(np.int64)
    compact = matrix.data, np.searchsorted(columns, matrix.indices), matrix.indptr
    values = scipy.sparse.csr_array(compact, (matrix.shape[0], len(columns))).toarray()
    return Coefs(columns, values[:, None], matrix.shape[1]).unstacked(outputs)


_annotations: Any = functools.cache(functools.partial(get_type_hints, include_extras=True))


def _matches(value: Any, annotation: Any, lengths: dict[str, int]) -> bool:
    """Whether a value is as annotated. For a result, raise instead, to name the field."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        kind = np.ndarray if arguments[0] is Array else arguments[0]
        return isinstance(value, kind) and arguments[1].admits(value, lengths)
    if origin is UnionType:
        return any(_matches(value, option, lengths) for option in arguments)
    if origin is Literal:
        return type(value) is str and value in arguments
    if origin is tuple:
        return type(value) is tuple and all(_matches(item, arguments[0], {}) for item in value)
    if type(value) is annotation and dataclasses.is_dataclass(value):
        for name, expected in _annotations(annotation).items():
            if not _matches(getattr(value, name), expected, lengths):
                raise ValueError(f"its {name} has the wrong type or size")
        if not value._is_consistent():  # type: ignore[union-attr]
            raise ValueError("its parts do not fit together")
    if annotation is float and type(value) is int:
        return abs(value) <= 2**53
    return type(value) is annotation


@contextlib.contextmanager
def _reporting_damage(source: object) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # the parsers of zip, npy and JSON raise a dozen kinds
        cause = f"{source} is damaged, or is not a fastreg result ({error})"
        raise ValueError(f"{cause}. Save the result again.") from error


def unpack(arrays: Mapping[str, Array], results: Any, parts: tuple, source: object) -> Any:
    """Rebuild one of the union of classes `results`, which may hold `parts`. Errors name the
    `source`."""
    kinds = {kind.__name__: kind for kind in (*get_args(results), *parts)}

    def decode(node: Any) -> Any:
        match node:
            case {"kind": kind, "fields": fields}:
                values = {name: decode(value) for name, value in fields.items()}
                if "_coefs" in values:
                    outputs = math.prod(np.shape(values["intercepts"])[1:])
                    values["_coefs"] = _coefs(values["_coefs"], outputs)
                return kinds[kind](**values)
            case {"items": list(items)}:
                return tuple(map(decode, items))
            case {"csr": [data, indices, pointers], "shape": shape}:
                return _csr(decode(data), decode(indices), decode(pointers), shape)
            case {"labels": list(labels)}:
                return label_array(_label(labels))
            case {"array": key}:
                return arrays[key]
        return node

    with _reporting_damage(source):
        header = json.loads(arrays["header"].tobytes())
        version = header["version"]
        if header["format"] != "fastreg" or type(version) is not int or version < 1:
            raise ValueError("its header is another program's")
        if version <= VERSION:
            if not _matches(result := decode(header["result"]), results, {}):
                raise ValueError("it holds no model")
            return result
    raise ValueError(
        f"{source} has format version {version}, but this release of fastreg reads up to "
        f"version {VERSION}. Upgrade fastreg."
    )


def write(file: File, arrays: dict[str, Any]) -> None:
    """Write to exactly this name. An existing file is replaced only by a complete new one."""
    if not isinstance(file, str | os.PathLike):
        np.savez(file, **arrays)
        return
    if Path(file).exists() and not Path(file).is_file():  # a pipe or device must stay what it is
        np.savez(buffer := io.BytesIO(), **arrays)  # zipfile would seek, which devices only feign
        Path(file).write_bytes(buffer.getbuffer())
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


def _array(member: bytes) -> Array:
    """A view of an .npy file's values. `np.load` would allocate whatever size its header claims."""
    stream = io.BytesIO(member)
    np.lib.format.read_magic(stream)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    values = np.frombuffer(member, dtype, offset=stream.tell())
    native = values.astype(dtype.newbyteorder("="), copy=False)
    return native.reshape(shape, order="F" if fortran else "C")


def read(file: File) -> dict[str, Array]:
    content = Path(file).read_bytes() if isinstance(file, str | os.PathLike) else file.read()
    with _reporting_damage(file), zipfile.ZipFile(io.BytesIO(content)) as archive:
        # Reading each member whole makes zipfile verify its checksum.
        members = {name: archive.read(name) for name in archive.namelist()}
        return {name.removesuffix(".npy"): _array(member) for name, member in members.items()}
