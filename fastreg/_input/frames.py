"""Data frames of any library, through Narwhals, and the labels of their rows and columns."""

import datetime
import itertools
import numbers
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
lazy import narwhals

from .._runtime import Array
from .checks import real_array
from .plink import Genotypes


def is_frame(X: Any) -> bool:
    if isinstance(X, np.ndarray) or not hasattr(type(X), "columns"):
        return False
    if narwhals.dependencies.is_polars_lazyframe(X):
        raise TypeError("X is a lazy frame. Call X.collect() first.")
    return narwhals.dependencies.is_into_dataframe(X)


def index_of(value: Any) -> Any:
    """The labels of a pandas Series or of a pandas frame's rows. None for anything else."""
    pandas = sys.modules.get("pandas")
    return value.index if pandas and isinstance(value, (pandas.Series, pandas.DataFrame)) else None


def row_labels(value: Any) -> Any:
    """A pandas index, the text of genotypes' sample ids, or None."""
    if isinstance(value, Genotypes):
        return value.samples
    return value._row_labels if hasattr(type(value), "_row_labels") else index_of(value)


def is_default_range(index: Any) -> bool:
    if isinstance(index, np.ndarray):
        return False
    return _same_labels(index, sys.modules["pandas"].RangeIndex(len(index)))


def _same_labels(first: Any, second: Any) -> bool:
    # To `equals`, the same labels can differ by their dtype or time zone alone.
    return first.equals(second) or first.astype(object).equals(second.astype(object))


def _labels_conflict(first: Any, second: Any) -> bool:
    if len(first) != len(second):
        return False  # lengths have their own error
    pair = first, second
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        first, second = (list(map(str, labels)) for labels in pair)
    if first == second if isinstance(first, list) else _same_labels(first, second):
        return False
    # A default range may only count the rows, unless the other index is a shuffle of it.
    return not any(map(is_default_range, pair)) or set(first) == set(second)


def require_same_rows(**inputs: Any) -> None:
    """Rows are paired by position, so refuse any two inputs whose labels say otherwise."""
    if isinstance(y := inputs.get("y"), tuple | list) and len(y) <= 3:  # such as (time, event)
        inputs |= {f"y[{k}]": vector for k, vector in enumerate(y)}
    indexes = {name: index for name in inputs if (index := row_labels(inputs[name])) is not None}
    for first, second in itertools.combinations(indexes, 2):
        if not _labels_conflict(indexes[first], indexes[second]):
            continue
        if index_of(inputs[second]) is None:
            first, second = second, first
        advice = "Select the same samples from both, in one order."
        if index_of(inputs[second]) is not None:
            line = f"loc[{first}.index]"
            if isinstance(indexes[first], np.ndarray):
                owner = first if isinstance(inputs[first], Genotypes) else "genotypes"
                line = f"rename(index=str).loc[{owner}.samples]"
            advice = f"Pass {second}.{line} to pair them, or {second}.to_numpy() by position."
        raise ValueError(
            f"The row labels of {second} differ from those of {first}, or are in another "
            f"order. {advice}"
        )


def require_distinct(name: str, labels: Sequence | Array, what: str) -> None:
    labels = labels.tolist() if isinstance(labels, np.ndarray) else labels
    if len(set(labels)) < len(labels):
        ((commonest, _),) = Counter(labels).most_common(1)
        raise ValueError(f"{name} has several {what} named {commonest!r}.")


class Coded(NamedTuple):
    """Some columns' distinct values, and each entry's place among them, or -1 if it has none."""

    levels: list[list]
    codes: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape


def frame_columns(frame: Any, places: Any) -> Any:
    if index_of(frame) is not None:
        return frame.iloc[:, places]
    places = places if isinstance(places, slice) else list(map(int, places))
    return narwhals.from_native(frame)[:, places].to_native()


def frame_runs(frame: Any, takes_categories: bool) -> Iterator[tuple[Any, Array]]:
    """The values and names of each run of dense, sparse or categorical columns."""
    names = label_array(column_labels(frame))
    require_distinct("X", names, "columns")
    types = getattr(frame, "dtypes", None)
    types = narwhals.from_native(frame).schema.dtypes() if types is None else types
    types, start = types.tolist() if index_of(types) is not None else types, 0
    kinds = {dtype: _kind(dtype, takes_categories) for dtype in set(types)}
    for kind, run in itertools.groupby(types, kinds.get):
        places = slice(start, start := start + len(list(run)))
        own = frame if places == slice(0, len(names)) else frame_columns(frame, places)
        yield coded(own) if kind == "categorical" else _frame_values("X", own), names[places]
    if not types:
        yield _frame_values("X", frame), names


def _kind(dtype: Any, takes_categories: bool) -> str:
    if takes_categories and type(dtype).__name__ in ("CategoricalDtype", "Categorical", "Enum"):
        return "categorical"
    return "sparse" if getattr(dtype, "fill_value", None) == 0 else "dense"


def coded(frame: Any) -> Coded:
    """Levels are in a categorical's own order, and else sorted."""
    if index_of(frame) is None:
        pairs = list(map(_levels_and_codes, narwhals.from_native(frame).iter_columns()))
    else:
        columns = [sys.modules["pandas"].Categorical(column) for _, column in frame.items()]
        pairs = [(column.categories.tolist(), column.codes) for column in columns]
    levels, codes = zip(*pairs, strict=True)
    return Coded(list(levels), np.array(codes, np.int32).T)


def _levels_and_codes(column: Any) -> tuple[list, Array]:
    column = column.fill_nan(None) if column.dtype.is_float() else column
    order = getattr(column.dtype, "categories", None)
    if column.dtype in (narwhals.Categorical, narwhals.Enum):
        column = column.cast(narwhals.String)
    levels = list(order or sorted(column.drop_nulls().unique().to_list()))
    if not levels:
        return levels, np.full(len(column), -1)
    codes = column.replace_strict(levels, range(len(levels)), return_dtype=narwhals.Int64)
    return levels, codes.fill_null(-1).to_numpy()


def column_labels(value: Any) -> list:
    """A frame's column names, or a Series' own name. Nothing else has any."""
    if index_of(value) is not None:
        return [value.name] if value.ndim == 1 else value.columns.tolist()
    if not is_frame(value):
        return []
    return narwhals.from_native(value, eager_only=True).columns


def label_array(labels: Sequence) -> Array:
    """One object for each label, also where the labels are tuples."""
    return np.fromiter(labels, object, len(labels))


def find_columns(wanted: Any, names: Any) -> Array:
    """The place of each among the names, or -1."""
    places = {name: k for k, name in enumerate(names)}
    if any(name not in places for name in wanted):
        places |= {
            text: k for k, name in enumerate(names) if (text := as_saved(name)) not in places
        }
    return np.array([places.get(name, places.get(as_saved(name), -1)) for name in wanted], int)


def as_saved(name: Any) -> Any:
    """A saved model holds dates and the like as text. NaN needs text too, to equal itself."""
    if isinstance(name, tuple):
        return tuple(map(as_saved, name))
    plain = isinstance(name, str | int | float | np.number | np.bool_) and name == name
    return name if plain else str(name)


def level_key(level: Any) -> Any:
    """What a level is saved and matched as. Equal times and intervals get the same text."""
    if hasattr(level, "closed"):  # an interval
        pair = level.left, level.right
        ends = [float(end) if isinstance(end, numbers.Real) else level_key(end) for end in pair]
        return f"{ends[0]} to {ends[1]}, closed {level.closed}"
    if isinstance(level, datetime.datetime):
        level = level.astimezone(datetime.UTC) if level.tzinfo else level
    elif isinstance(level, datetime.date):
        level = datetime.datetime.combine(level, datetime.time())
    return as_saved(level)


def real_values(name: str, value: Any) -> Array:
    """`real_array`, which for a frame also checks the type of each column."""
    return real_array(name, _frame_values(name, value) if is_frame(value) else value)


def _not_numeric(name: str, column: Any, dtype: Any, pandas: bool = True) -> TypeError:
    kind, own = str(dtype).lower(), f"X[{column!r}]" if pandas else f"pl.col({column!r})"
    advice, line = "Encode it as numbers, or drop it.", None
    if kind.startswith(("str", "text", "large_str")):
        advice = "For a column for each level, use"
        line = f"{own}.astype('category')" if pandas else f"{own}.cast(pl.Categorical)"
    elif kind.startswith(("date", "timestamp")):
        advice = "For days since 1970, use"
        line = (
            f"(pd.to_datetime({own}, utc=True) - pd.Timestamp(0, tz='UTC')).dt.days"
            if pandas
            else f"{own}.dt.epoch('d')"
        )
    if line:
        line = f"{own} = {line}" if pandas else f"X = X.with_columns({line})"
        advice = f"{advice} {line}" if name == "X" else "Encode it as numbers."
    return TypeError(f"{name}'s column {column!r} holds {dtype} values. {advice}")


def _pandas_values(name: str, frame: Any) -> Any:
    """By pandas' own blocks: Narwhals visits each column, which on wide data outlasts the fit."""
    kinds = set(frame.dtypes.tolist())
    if any(kind.kind not in "biuf" for kind in kinds):
        frame = frame.infer_objects()
        for k, (column, dtype) in enumerate(frame.dtypes.items()):
            if isinstance(dtype, np.dtypes.ObjectDType):
                frame.isetitem(k, real_array(f"{name}'s column {column!r}", frame.iloc[:, k]))
            elif dtype.kind not in "biuf":
                raise _not_numeric(name, column, dtype)
    if kinds and all(getattr(kind, "fill_value", None) == 0 for kind in kinds):
        if len(kinds) > 1:  # pandas would hold booleans beside numbers as objects
            frame = frame.astype(sys.modules["pandas"].SparseDtype(float, 0.0))
        return frame.sparse.to_coo()
    if len(kinds) == 1 and isinstance(kinds.pop(), np.dtype):
        return frame.to_numpy()
    return frame.to_numpy(float, na_value=np.nan)


def _frame_values(name: str, frame: Any) -> Any:
    """Missing values become NaN, to be reported later."""
    if index_of(frame) is not None:
        return _pandas_values(name, frame)
    frame = narwhals.from_native(frame)
    # One column of each type: Narwhals takes longer to translate them all than a small fit does.
    types = getattr(frame.to_native(), "dtypes", range(frame.shape[1]))
    schema = frame[:, sorted({kind: k for k, kind in enumerate(types)}.values())].schema
    kinds = set(schema.values())
    for kind in kinds:
        if not (kind.is_numeric() or kind == narwhals.Boolean):
            column = next(key for key in schema if schema[key] == kind)
            raise _not_numeric(name, column, kind, pandas=False)
    native = all((k.is_float() or k.is_integer()) and "128" not in str(k) for k in kinds)
    if len(kinds) > 1 or not native:
        frame = frame.select(narwhals.all().cast(narwhals.Float64))
    return frame.to_numpy()
