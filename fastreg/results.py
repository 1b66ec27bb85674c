"""What the public functions return. Results are immutable and hold no reference to X."""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal, overload

import numpy as np
import scipy.sparse

from ._model import NO_ENCODING, Categories, Coefs, Encoding, FamilyName, FeatureGroups, Layout
from ._output import archive, display, plots, prediction, tables
from ._output.baseline import BaselineHazard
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
    classes: Array | None
    responses: Array | None
    joint: bool
    _baseline: BaselineHazard | None
    _groups: FeatureGroups | None

    @cached_property
    def feature_groups(self) -> Array | None:
        """The label of each column's group."""
        return _frozen(self._groups.labels[self._groups.codes]) if self._groups else None

    @property
    def _outputs(self) -> Array | None:
        """The labels of a multinomial's classes or of joint responses; else None."""
        return self.classes if self.family == "multinomial" else self.responses

    def _has_outputs(self, shape: tuple[int, ...]) -> bool:
        """Whether its family and labels go with intercepts of this shape."""
        count = 0 if self.classes is None else len(self.classes)
        if self.responses is not None and not (self.family == "gaussian" and self.joint):
            return False
        if self.family != "multinomial" and count != 2 * (self.family == "binomial"):
            return False
        if self._outputs is None:
            return not shape and self.family != "multinomial"
        return shape == self._outputs.shape and len(self._outputs) > 1

    @property
    def ties(self) -> str | None:
        return self._baseline.ties if self._baseline else None

    @property
    def strata(self) -> Array | None:
        """The labels of a Cox model's strata."""
        return self._baseline.strata if self._baseline else None

    @cached_property
    def event_times(self) -> Array | None:
        """A Cox model's distinct times with an event, over all strata."""
        return _frozen(np.unique(self._baseline.step_times)) if self._baseline else None

    def _has_baselines(self, count: int) -> bool:
        """A Cox model has a baseline hazard for each of its `count` models; others have none."""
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
    _baseline: BaselineHazard | None = None  # a Cox model's; not in format versions 1 to 3
    relax: float = 0.0  # not in format versions 1 to 3
    _groups: FeatureGroups | None = None  # this and the rest are not in format versions 1 to 4
    joint: bool = False
    responses: Classes | None = None  # the names of joint responses
    _encoding: Encoding = NO_ENCODING

    @cached_property
    def support(self) -> Array:
        """The columns that have a non-zero coefficient."""
        return _frozen(self._coefs.columns)

    @cached_property
    def selected_groups(self) -> Array:
        """The labels of the groups in use. A column that stands alone has its name or index."""
        return _frozen(display.group_labels(self, self.support))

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

    def summary(self) -> Any:
        """A pandas frame of the intercept and the non-zero coefficients, by standardised size."""
        return tables.summary(self)

    def plot(self, ax: Any = None) -> Any:
        """Draw the largest standardised coefficients as bars; return the axes."""
        return plots.terms(self, ax)

    @cached_property
    def _coefs(self) -> Coefs:
        return Coefs.of_model(self.coef)

    def _models(self) -> tuple[Coefs, Any]:
        return self._coefs, self.intercept

    def _is_consistent(self) -> bool:
        shape = np.shape(self.intercept)
        return self.coef.shape[:-1] == shape and self._has_outputs(shape) and self._has_baselines(1)

    def __repr__(self) -> str:
        return display.describe_fit(self)


@dataclass(frozen=True, eq=False, repr=False)
class RegularizationPath(_Models):
    """One model for each of `lams`. `path[i]` is a `Fit`, and `path[i:j]` a path."""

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
    _baseline: BaselineHazard | None = None
    relax: float = 0.0
    _groups: FeatureGroups | None = None
    joint: bool = False
    responses: Classes | None = None
    _encoding: Encoding = NO_ENCODING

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
        falling = np.argsort(-self.lams, kind="stable")
        return _frozen(self._coefs[falling].entry_order(self._scales))

    def __len__(self) -> int:
        return len(self.lams)

    def __iter__(self) -> Iterator[Fit]:
        return (self[index] for index in range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Fit: ...

    @overload
    def __getitem__(self, index: slice) -> RegularizationPath: ...

    def __getitem__(self, index: int | slice) -> Fit | RegularizationPath:
        if isinstance(index, slice):
            return self._part(index)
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
            self._baseline and self._baseline.of_models([index]),
            self.relax,
            self._groups,
            self.joint,
            self.responses,
            self._encoding,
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

    def plot(self, ax: Any = None, *, lam: float | None = None, features: Any = None) -> Any:
        """Draw the coefficients against lam; return the axes.

        It labels the `features` (names or indices), or else those that matter most: at `lam`,
        which is marked, or along the whole path.
        """
        return plots.coefficients(self, ax, lam, features)

    def to_frame(self) -> Any:
        """A pandas frame with one row a model: its summary, then each feature that ever enters.

        A multinomial has one row for each model and class.
        """
        return tables.of_path(self)

    def _part(self, models: slice) -> RegularizationPath:
        names = "lams", "intercepts", "gaps", "n_iter", "train_r2", "dof", "_coefs"
        parts = {
            name: value[models] for name in names if (value := getattr(self, name)) is not None
        }
        return replace(self, _baseline=self._baseline and self._baseline.of_models(models), **parts)

    def _models(self) -> tuple[Coefs, Array]:
        return self._coefs, self.intercepts

    def _is_consistent(self) -> bool:
        return self._has_outputs(self.intercepts.shape[1:]) and self._has_baselines(len(self))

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
    _tried: tuple[CrossValidation, ...] = ()  # each l1_ratio and relax, if there are several
    left_out: int = 0  # relaxed models, for want of a refit; not in format versions 1 to 3

    @property
    def lams(self) -> Array:
        return self.path.lams

    @property
    def family(self) -> str:
        return self.path.family

    @property
    def classes(self) -> Array | None:
        return self.path.classes

    @property
    def l1_ratio(self) -> float:
        return self.path.l1_ratio

    @property
    def relax(self) -> float:
        return self.path.relax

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
    def by_l1_ratio(self) -> dict[float, CrossValidation]:
        """The cross-validation of each `l1_ratio` tried, at its best `relax`."""
        return self._best_for_each("l1_ratio")

    @property
    def by_relax(self) -> dict[float, CrossValidation]:
        """The cross-validation of each `relax` tried, at its best `l1_ratio`."""
        return self._best_for_each("relax")

    def _best_for_each(self, name: str) -> dict[float, CrossValidation]:
        groups: dict[float, list[CrossValidation]] = {}
        for result in self._tried or (self,):
            groups.setdefault(getattr(result, name), []).append(result)
        return {key: min(some, key=lambda r: r.mean_error.min()) for key, some in groups.items()}

    def searched(self) -> Any:
        """A pandas frame with the best model of each `l1_ratio` and `relax` tried."""
        return tables.searched(self)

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


@dataclass(frozen=True, eq=False, repr=False)
class Stability(_Result):
    """The share of halves on which each column was among the first `max_nonzero` to enter.

    `false_positives` bounds the expected number of noise columns among the `selected`.
    """

    frequency: PerFeature
    threshold: float
    false_positives: float
    max_nonzero: int
    n_subsamples: int
    feature_names: Names | None
    _groups: FeatureGroups | None = None  # then groups are counted; not in format version 4

    @cached_property
    def selected_groups(self) -> Array:
        """The labels of the groups whose frequency reaches the threshold, in the same order."""
        return _frozen(display.group_labels(self, self.selected))

    @cached_property
    def selected(self) -> Array:
        """The columns whose frequency reaches the threshold, the most frequent first."""
        return _frozen(self._ranked[: np.count_nonzero(self.frequency >= self.threshold)])

    def plot(self, ax: Any = None) -> Any:
        """Draw the highest frequencies beside the threshold; return the axes."""
        return plots.frequencies(self, ax)

    def to_frame(self) -> Any:
        """A pandas frame with one row a feature, the most frequent first."""
        return tables.of_stability(self)

    @cached_property
    def _ranked(self) -> Array:
        return _frozen(np.argsort(-self.frequency, kind="stable"))

    def _is_consistent(self) -> bool:
        return bool(((self.frequency >= 0) & (self.frequency <= 1)).all())

    def __repr__(self) -> str:
        return display.describe_stability(self)


Result = Fit | RegularizationPath | CrossValidation | Stability
_PARTS = BaselineHazard, Categories, Encoding, FeatureGroups


class ByResponse[AnyResult: Result](list[AnyResult]):
    """A list with one result for each column of Y, which also takes that column's name as an index.

    An integer is always a position. Pickles name this class.
    """

    def __init__(self, results: Iterable[AnyResult] = (), names: Sequence = ()) -> None:
        super().__init__(results)
        self._named = list(zip(names, self, strict=False))  # so that sorting the list is harmless

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice) or hasattr(key, "__index__"):
            return super().__getitem__(key)
        found = [result for name, result in self._named if name == key]
        if len(found) != 1:
            raise KeyError(f"Y has {'several columns' if found else 'no column'} named {key!r}.")
        return found[0]


def restore(arrays: Mapping[str, Array]) -> Result:
    """Rebuild a result from the arrays of its file. Pickles call this by name."""
    return archive.unpack(arrays, Result, _PARTS, "This pickle")


def load(file: archive.File) -> Result:
    """Open a result that `save` wrote. No code in the file is run."""
    return archive.unpack(archive.read(file), Result, _PARTS, file)
