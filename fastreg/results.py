"""What `fit`, `path` and `cv` return. Results are immutable and hold no reference to X."""

import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
import scipy.sparse

from ._model import Coefs, FamilyName
from ._output import archive, display, plots, prediction, tables
from ._output.archive import Layout
from ._output.baseline import Baseline
from ._runtime import Array, require_memory

# Loading checks each field against its annotation.
PerModel = Annotated[Array, Layout(np.float64, "models")]
PerFeature = Annotated[Array, Layout(np.float64, "features")]
Names = Annotated[Array, Layout(np.object_, "features")]
Classes = Annotated[Array, Layout(np.generic, "classes")]
Kind = Literal["response", "link", "class"]


def _frozen(array: Array) -> Array:
    array.setflags(write=False)
    return array


def _outputs(family: str, classes: Array | None) -> tuple[int, ...] | None:
    """The shape of one model's intercepts, or None if the family cannot have these classes."""
    count = None if classes is None else len(classes)
    if family == "multinomial":
        return (count,) if count and count > 1 else None
    return () if count == (2 if family == "binomial" else None) else None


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


class _Models(_Result):
    """What one model and a path have in common."""

    family: FamilyName
    _baseline: Baseline | None

    @property
    def ties(self) -> str | None:
        return self._baseline.ties if self._baseline else None

    @property
    def strata(self) -> Array | None:
        """The labels of a Cox model's strata."""
        return self._baseline.strata if self._baseline else None

    @cached_property
    def event_times(self) -> Array | None:
        """A Cox model's, over all strata."""
        return _frozen(np.unique(self._baseline.step_times)) if self._baseline else None

    def _has_baselines(self, count: int) -> bool:
        """Whether it has this many if it is a Cox model, and else none."""
        if self._baseline is None:
            return self.family != "cox"
        return self.family == "cox" and len(self._baseline.log_hazards) == count


@dataclass(frozen=True, eq=False, repr=False)
class Fit(_Models):
    """One model. `gap` bounds its relative distance from the optimal objective."""

    coef: PerFeature | Annotated[Array, Layout(np.float64, "classes features")]
    intercept: float | Annotated[Array, Layout(np.float64, "classes")]
    lam: float
    l1_ratio: float
    gap: float
    converged: bool
    n_iter: int
    train_r2: float
    standardize: bool
    feature_names: Names | None
    _scales: PerFeature | None = None  # the columns' standard deviations; not in format version 1
    family: FamilyName = "gaussian"  # this and the next two are not in format versions 1 and 2
    classes: Classes | None = None
    has_offset: bool = False
    _baseline: Baseline | None = None  # a Cox model's; not in format versions 1 to 3

    @cached_property
    def support(self) -> Array:
        """The columns that have a non-zero coefficient."""
        return _frozen(self._coefs.columns)

    @property
    def textbook(self) -> tuple[float, float]:
        """(L, a) of the same penalty written as L (a |w|^2 + (1 - a) |w|_1), beside the MSE."""
        return self.lam * (1 + self.l1_ratio), (1 - self.l1_ratio) / (1 + self.l1_ratio)

    def predict(self, X: Any, *, offset: Any = None, kind: Kind = "response") -> Array:
        """Each row's mean, its linear predictor ("link") or its likeliest "class".

        A binomial's mean is the probability of `classes[1]`, and a multinomial has one for each
        class. A Cox model's is the hazard relative to the training means. A frame's columns are
        matched by name.
        """
        return prediction.predict(self, X, offset, kind)[:, 0]

    def predict_survival(
        self, X: Any, times: Any = None, *, strata: Any = None, offset: Any = None
    ) -> Array:
        """A Cox model's chance that each row outlives each of `times`, by default `event_times`."""
        return prediction.predict_survival(self, X, times, strata, offset)

    def evaluate(
        self,
        X: Any,
        y: Any,
        metric: Any = None,
        *,
        sample_weight: Any = None,
        offset: Any = None,
        strata: Any = None,
    ) -> float:
        """One of `cv`'s metrics on these rows. A score, such as the AUC, comes as itself."""
        return prediction.evaluate(self, X, y, metric, sample_weight, offset, strata).item()

    def to_frame(self) -> Any:
        """A pandas frame with one row a feature, and its `coef` or one for each class."""
        return tables.of_fit(self)

    @cached_property
    def _coefs(self) -> Coefs:
        return Coefs.of_model(self.coef)

    def _models(self) -> tuple[Coefs, Any]:
        return self._coefs, self.intercept

    def _is_consistent(self) -> bool:
        outputs = _outputs(self.family, self.classes)
        return self.coef.shape[:-1] == np.shape(self.intercept) == outputs and self._has_baselines(
            1
        )

    def __repr__(self) -> str:
        return display.describe_fit(self)


@dataclass(frozen=True, eq=False, repr=False)
class RegularizationPath(_Models):
    """One model for each of `lams`. `path[i]` is a `Fit`."""

    lams: PerModel
    intercepts: PerModel | Annotated[Array, Layout(np.float64, "models classes")]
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
    family: FamilyName = "gaussian"
    classes: Classes | None = None
    has_offset: bool = False
    _baseline: Baseline | None = None

    @property
    def converged(self) -> bool:
        """Whether every model's gap is within `tol`."""
        return bool((self.gaps <= self.tol).all())

    @cached_property
    def coefs(self) -> Array:
        """The coefficients, (L, p) or for a multinomial (L, K, p), built on first use."""
        models, p = self._coefs.shape
        require_memory(models * p, f"A dense {models:,} x {p:,} array", "Use coefs_sparse.")
        return _frozen(self._coefs.toarray().reshape(*self.intercepts.shape, self._coefs.width))

    @property
    def coefs_sparse(self) -> scipy.sparse.csr_array:
        """The coefficients, one model a row and one class after another, as the caller's own."""
        return self._coefs.tocsr()

    @cached_property
    def n_nonzero(self) -> Array:
        return _frozen(self._coefs.n_nonzero())

    @cached_property
    def entry_order(self) -> Array:
        """Columns in the order in which they first become non-zero as lam falls."""
        if not len(self):
            return _frozen(self._coefs.columns[:0])
        columns, values = self._coefs.columns, np.abs(self._coefs.values).max(axis=1)
        falling = np.argsort(-self.lams, kind="stable")
        steps = (values != 0)[falling].argmax(axis=0)
        first = values[falling[steps], np.arange(len(columns))]
        order = np.lexsort((-first * self._scales[columns], steps))
        return _frozen(columns[order[first[order] != 0]])

    def __len__(self) -> int:
        return len(self.lams)

    def __iter__(self) -> Iterator[Fit]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Fit:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"This path has {len(self)} models, so it has no model {index}.")
        gap, intercept = float(self.gaps[index]), self.intercepts[index]
        return Fit(
            self._coefs[[index]].toarray().reshape(*intercept.shape, -1),
            intercept if intercept.ndim else float(intercept),
            float(self.lams[index]),
            self.l1_ratio,
            gap,
            gap <= self.tol,
            int(self.n_iter[index]),
            float(self.train_r2[index]),
            self.standardize,
            self.feature_names,
            self._scales,
            self.family,
            self.classes,
            self.has_offset,
            self._baseline and self._baseline.of_model(index),
        )

    def predict(self, X: Any, *, offset: Any = None, kind: Kind = "response") -> Array:
        """`Fit.predict` for every model, with the models along the second axis."""
        return prediction.predict(self, X, offset, kind)

    def evaluate(
        self,
        X: Any,
        y: Any,
        metric: Any = None,
        *,
        sample_weight: Any = None,
        offset: Any = None,
        strata: Any = None,
    ) -> Array:
        """`Fit.evaluate` for every model."""
        return prediction.evaluate(self, X, y, metric, sample_weight, offset, strata)

    def plot(self, ax: Any = None) -> Any:
        """Draw the coefficients against lam, labelling the leading features; return the axes."""
        return plots.coefficients(self, ax)

    def to_frame(self) -> Any:
        """A pandas frame with one row a model: its summary, then each feature that ever enters.

        A multinomial has one row for each model and class.
        """
        return tables.of_path(self)

    def _columns(self, columns: Array) -> Array:
        """The (L, K, columns) coefficients of these columns, which some model uses."""
        return self._coefs.values[..., np.searchsorted(self._coefs.columns, columns)]

    def _models(self) -> tuple[Coefs, Array]:
        return self._coefs, self.intercepts

    def _is_consistent(self) -> bool:
        outputs = _outputs(self.family, self.classes)
        return self.intercepts.shape[1:] == outputs and self._has_baselines(len(self))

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
    oof_predictions: (
        Annotated[Array, Layout(np.float64, "rows")]
        | Annotated[Array, Layout(np.float64, "rows classes")]
    )
    selection_frequency: PerFeature
    metric: str
    best_index: Annotated[int, Layout(int, "models")]
    best_1se_index: Annotated[int, Layout(int, "models")]
    _tried: tuple["CrossValidation", ...] = ()  # if several l1_ratio were

    @property
    def lams(self) -> Array:
        return self.path.lams

    @property
    def family(self) -> str:
        return self.path.family

    @property
    def classes(self) -> Array | None:
        return self.path.classes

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

    def predict(self, X: Any, *, offset: Any = None, kind: Kind = "response") -> Array:
        """The predictions of `best`."""
        return self.best.predict(X, offset=offset, kind=kind)

    def predict_survival(
        self, X: Any, times: Any = None, *, strata: Any = None, offset: Any = None
    ) -> Array:
        """The survival curves of `best`."""
        return self.best.predict_survival(X, times, strata=strata, offset=offset)

    def evaluate(
        self,
        X: Any,
        y: Any,
        metric: Any = None,
        *,
        sample_weight: Any = None,
        offset: Any = None,
        strata: Any = None,
    ) -> float:
        """`Fit.evaluate` for `best`."""
        return prediction.evaluate(self.best, X, y, metric, sample_weight, offset, strata).item()

    def plot(self, ax: Any = None) -> Any:
        """Draw the training and held-out metric against lam; return the axes."""
        return plots.errors(self, ax)

    def to_frame(self) -> Any:
        """A pandas frame with one row for each lam."""
        return tables.of_cross_validation(self)

    def _is_consistent(self) -> bool:
        return self.oof_predictions.shape[1:] == self.path.intercepts.shape[1:]

    def __repr__(self) -> str:
        return display.describe_cross_validation(self)


Result = Fit | RegularizationPath | CrossValidation


def restore(arrays: Mapping[str, Array]) -> Result:
    """Rebuild a result from the arrays of its file. Pickles call this by name."""
    return archive.unpack(arrays, Result, Baseline, "This pickle")


def load(file: archive.File) -> Result:
    """Open a result that `save` wrote. No code in the file is run."""
    return archive.unpack(archive.read(file), Result, Baseline, file)
