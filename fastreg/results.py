"""What `fit`, `path` and `cv` return. Results are immutable and hold no reference to X."""

import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import scipy.sparse

from ._model import Coefs
from ._output import archive, display
from ._output.archive import Layout
from ._output.prediction import predict
from ._runtime import Array, import_extra, require_memory

# Loading checks each field against its annotation.
PerModel = Annotated[Array, Layout(np.float64, "models")]
PerFeature = Annotated[Array, Layout(np.float64, "features")]
Names = Annotated[Array, Layout(np.object_, "features")]


def _frozen(array: Array) -> Array:
    array.setflags(write=False)
    return array


class _Result:
    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                _frozen(value)

    def save(self, file: archive.File) -> None:
        """Write this result to one .npz file, which `fastreg.load` opens in any later release."""
        archive.write(file, archive.pack(self))

    def __reduce__(self) -> tuple:
        return restore, (archive.pack(self),)


@dataclass(frozen=True, eq=False, repr=False)
class Fit(_Result):
    """One model. `gap` bounds its relative distance from the optimal objective."""

    coef: PerFeature
    intercept: float
    lam: float
    l1_ratio: float
    gap: float
    converged: bool
    n_iter: int
    train_r2: float
    standardize: bool
    feature_names: Names | None
    _scales: PerFeature | None = None  # the columns' standard deviations; not in format version 1

    @cached_property
    def support(self) -> Array:
        """The indices of the non-zero coefficients."""
        return _frozen(self.coef.nonzero()[0])

    @property
    def textbook(self) -> tuple[float, float]:
        """(L, a) of the same penalty written as L (a |w|^2 + (1 - a) |w|_1), beside the MSE."""
        return self.lam * (1 + self.l1_ratio), (1 - self.l1_ratio) / (1 + self.l1_ratio)

    def predict(self, X: Any) -> Array:
        """One prediction for each row of X. A frame's columns are matched by name."""
        coefs = Coefs(self.support, self.coef[None, None, self.support], len(self.coef))
        return predict(X, coefs, self.feature_names)[:, 0, 0] + self.intercept

    def to_frame(self) -> Any:
        """A pandas frame with one row a feature, and its `coef`."""
        pandas = import_extra("pandas", "pandas")
        labels = display.labels(self.feature_names, np.arange(len(self.coef)))
        return pandas.DataFrame({"coef": self.coef}, pandas.Index(labels, name="feature"))

    def __repr__(self) -> str:
        return display.describe_fit(self)


@dataclass(frozen=True, eq=False, repr=False)
class RegularizationPath(_Result):
    """One model for each of `lams`. `path[i]` is a `Fit`."""

    lams: PerModel
    intercepts: PerModel
    gaps: PerModel
    n_iter: Annotated[Array, Layout(np.integer, "models")]
    train_r2: PerModel
    dof: PerModel | None  # ridge's effective degrees of freedom, without a free intercept's
    l1_ratio: float
    tol: float
    standardize: bool
    feature_names: Names | None
    _coefs: Annotated[Coefs, Layout(np.float64, "models features")]
    _scales: PerFeature  # the columns' standard deviations

    @property
    def converged(self) -> bool:
        """Whether every model's gap is within `tol`."""
        return bool((self.gaps <= self.tol).all())

    @cached_property
    def coefs(self) -> Array:
        """The coefficients, one model a row, as a NumPy array that is built on first use."""
        models, p = self._coefs.shape
        require_memory(models * p, f"A dense {models:,} x {p:,} array", "Use coefs_sparse.")
        return _frozen(self._coefs.toarray())

    @property
    def coefs_sparse(self) -> scipy.sparse.csr_array:
        """The coefficients, one model a row, as a sparse array of the caller's own."""
        return self._coefs.tocsr()

    @cached_property
    def n_nonzero(self) -> Array:
        return _frozen(self._coefs.n_nonzero())

    @cached_property
    def entry_order(self) -> Array:
        """Columns in the order in which they first become non-zero as lam falls."""
        if not len(self):
            return _frozen(self._coefs.columns[:0])
        columns, values = self._coefs.columns, self._coefs.values[:, 0]
        falling = np.argsort(-self.lams, kind="stable")
        steps = (values != 0)[falling].argmax(axis=0)
        first = values[falling[steps], np.arange(len(columns))]
        order = np.lexsort((-np.abs(first) * self._scales[columns], steps))
        return _frozen(columns[order[first[order] != 0]])

    def __len__(self) -> int:
        return len(self.lams)

    def __iter__(self) -> Iterator[Fit]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Fit:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"This path has {len(self)} models, so it has no model {index}.")
        gap = float(self.gaps[index])
        return Fit(
            self._coefs[[index]].toarray()[0],
            float(self.intercepts[index]),
            float(self.lams[index]),
            self.l1_ratio,
            gap,
            gap <= self.tol,
            int(self.n_iter[index]),
            float(self.train_r2[index]),
            self.standardize,
            self.feature_names,
            self._scales,
        )

    def predict(self, X: Any) -> Array:
        """Predictions with one row for each row of X, and one column a model."""
        return predict(X, self._coefs, self.feature_names)[..., 0] + self.intercepts

    def plot(self, ax: Any = None) -> Any:
        """Draw the coefficients against lam, labelling the leading features; return the axes."""
        return display.plot_coefficients(self, ax)

    def to_frame(self) -> Any:
        """A pandas frame with one row a model: its summary, then each feature that ever enters."""
        pandas = import_extra("pandas", "pandas")
        summary = {"lam": self.lams, "n_nonzero": self.n_nonzero, "train_r2": self.train_r2}
        summary |= {"gap": self.gaps, "intercept": self.intercepts}
        labels = display.labels(self.feature_names, self.entry_order)
        coefs = pandas.DataFrame(self._columns(self.entry_order), columns=labels)
        return pandas.concat([pandas.DataFrame(summary), coefs], axis=1)

    def _columns(self, columns: Array) -> Array:
        """The coefficients of these columns, which some model uses."""
        return self._coefs.values[:, 0, np.searchsorted(self._coefs.columns, columns)]

    def __repr__(self) -> str:
        return display.describe_path(self)


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(_Result):
    """Held-out errors along a path, and the models that they choose."""

    path: RegularizationPath
    mean_error: PerModel
    std_error: PerModel
    train_error: PerModel
    fold_errors: Annotated[Array, Layout(np.float64, "folds models")]
    oof_predictions: Annotated[Array, Layout(np.float64, "rows")]
    selection_frequency: PerFeature
    metric: str
    best_index: Annotated[int, Layout(int, "models")]
    best_1se_index: Annotated[int, Layout(int, "models")]
    _tried: tuple["CrossValidation", ...] = ()  # if several l1_ratio were

    @property
    def lams(self) -> Array:
        return self.path.lams

    @cached_property
    def best(self) -> Fit:
        """The model, on all the data, of the largest lam with the least held-out error."""
        return self.path[self.best_index]

    @cached_property
    def best_1se(self) -> Fit:
        """The model of the largest lam whose error is within one standard error of the least."""
        return self.path[self.best_1se_index]

    @property
    def at_edge(self) -> bool:
        """Whether `best` is at an end of the grid."""
        return bool(self.lams[self.best_index] in (self.lams.min(), self.lams.max()))

    @property
    def by_l1_ratio(self) -> dict[float, "CrossValidation"]:
        """The cross-validation of each `l1_ratio` tried."""
        return {result.path.l1_ratio: result for result in self._tried or (self,)}

    def predict(self, X: Any) -> Array:
        """The predictions of `best`."""
        return self.best.predict(X)

    def plot(self, ax: Any = None) -> Any:
        """Draw the training and held-out errors against lam; return the axes."""
        return display.plot_errors(self, ax)

    def to_frame(self) -> Any:
        """A pandas frame with one row for each lam."""
        columns = {"lam": self.lams, "n_nonzero": self.path.n_nonzero}
        for name in ("mean_error", "std_error", "train_error"):
            columns[name] = getattr(self, name)
        return import_extra("pandas", "pandas").DataFrame(columns)

    def __repr__(self) -> str:
        return display.describe_cross_validation(self)


Result = Fit | RegularizationPath | CrossValidation


def restore(arrays: Mapping[str, Array]) -> Result:
    """Rebuild a result from the arrays of its file. Pickles call this by name."""
    return archive.unpack(arrays, Result, "This pickle")


def load(file: archive.File) -> Result:
    """Open a result that `save` wrote. No code in the file is run."""
    return archive.unpack(archive.read(file), Result, file)
