"""`LogisticRegression` and `LogisticRegressionCV`."""

import copy
import inspect
import math
import numbers
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin
from sklearn.metrics import check_scoring
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, column_or_1d

from .._cv import HeldOut, Search, Trial, likeliest, run_searches
from .._fitting import coefs_and_intercepts
from .._input import (
    DEFAULTS,
    flag,
    floats,
    integer,
    number,
    path_task,
    read_data,
    read_lams,
    read_penalties,
    read_splits,
    require_same_rows,
    row_weights,
    running_with,
)
from .._model import Folds
from .._runtime import Array, require_memory, running
from .._solvers.dispatch import Solver
from ._base import Linear, Tuned, models_at
from ._scoring import mean_over_folds, take_rows, takes_weights

# scikit-learn's default for a parameter that it has deprecated.
UNSET = "deprecated"


@dataclass(repr=False, eq=False, kw_only=True)
class _Classifier(ClassifierMixin, Linear):
    dual: Any = UNSET
    tol: float = DEFAULTS["tol"]
    intercept_scaling: Any = UNSET
    class_weight: Any = None
    random_state: Any = None
    solver: str = "auto"
    max_iter: int = DEFAULTS["max_iter"]
    verbose: Any = 0

    def decision_function(self, X: Any) -> Array:
        """The log odds of `classes_[1]`, or for more classes a score for each."""
        links = self._links(X)
        return links if links.shape[1] > 1 else links[:, 0]

    def predict(self, X: Any) -> Array:
        codes = likeliest(self._links(X))
        return self.classes_[codes]

    def predict_log_proba(self, X: Any) -> Array:
        links = self._links(X)
        return log_softmax(np.pad(links, ((0, 0), (int(links.shape[1] == 1), 0))), axis=1)

    def predict_proba(self, X: Any) -> Array:
        return np.exp(self.predict_log_proba(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of the predictions for X."""
        require_same_rows(X=X, y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)

    def _targets(self, y: Any) -> Array:
        labels = column_or_1d(y, warn=True)
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
        return labels

    def _weigh(self, y: Array, options: dict[str, Any]) -> float:
        """Put the class weights and the family among the options. Returns the weights' sum."""
        given = options["sample_weight"]
        weights = row_weights(given, len(y))
        weights *= 1.0 if given is None else floats("sample_weight", given).max()
        if self.class_weight is not None:
            classes, codes = np.unique(y, return_inverse=True)
            of_class = compute_class_weight(
                self.class_weight, classes=classes, y=y, sample_weight=weights
            )
            weights *= of_class[codes]
        self.classes_ = np.unique(y[weights > 0])
        family = "binomial" if len(self.classes_) == 2 else "multinomial"
        options |= {"family": family, "sample_weight": weights}
        self.solver_ = "newton-cd" if self.solver == "auto" else self.solver
        return float(weights.sum())

    def _gives_inverse(self, name: str, inverse: str) -> bool:
        """Whether the penalty's strength is given as C, the inverse of alpha."""
        given, default = getattr(self, inverse), getattr(type(self), name)
        if isinstance(given, str) and given == UNSET:
            return False
        if not np.array_equal(getattr(self, name), default):
            raise ValueError(f"Set either {name} or {inverse}, not both.")
        return True


@dataclass(repr=False, eq=False, kw_only=True)
class LogisticRegression(_Classifier):
    """Minimises the summed log loss + alpha (l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2)."""

    alpha: float = 1.0
    C: Any = UNSET
    l1_ratio: float = 0.0
    warm_start: bool = False

    @running()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y, options = self._prepare(X, y, sample_weight)
        alpha = number("alpha", self.alpha, 0.0)
        if self._gives_inverse("alpha", "C"):
            free = isinstance(self.C, numbers.Real) and np.inf == self.C
            alpha = 0.0 if free else 1 / number("C", self.C, 0.0, strict=True)
        lam = alpha / self._weigh(y, options)
        with running_with(options):
            (model,) = self._fit_models(X, y, lam, options)
        self.coef_ = np.array(model.coef, ndmin=2)
        self.intercept_ = np.array(model.intercept, ndmin=1)
        self.n_iter_ = np.array([max(model.n_iter, 1)])
        return self


@dataclass(repr=False, eq=False, kw_only=True)
class LogisticRegressionCV(_Classifier, Tuned):
    """`LogisticRegression` with alpha, and one of `l1_ratios`, chosen by cross-validation.

    `alphas` is a grid, or the length of one from 1e4 to 1e-4 that grows while the best is at its
    end. `Cs` gives their inverses instead.
    """

    alphas: Any = 10
    Cs: Any = UNSET
    l1_ratios: Any = (0.0,)
    cv: Any = None
    n_jobs: int | None = None
    scoring: Any = None
    refit: bool = True
    use_legacy_attributes: bool = False
    rule: str = "min"

    @running()
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        X, y, options = self._prepare(X, y, sample_weight, groups)
        total, options["l1_ratio"] = self._weigh(y, options), self.l1_ratios
        problem, _, (loss,) = read_data(X, y, options)
        self._keep_columns(problem.names, problem.encoding)
        alphas, grows = self._grid()
        splits = read_splits(options | {"folds": self._splitter(groups, y)}, X, y, problem.weights)
        folds, lams = Folds(splits, problem.weights, loss.rows), alphas / total
        penalties = read_penalties(problem, options)
        tasks = (path_task(problem, loss, penalty, lams, options) for penalty in penalties)
        trials = [Trial(task, folds, fixed_alpha=True, keeps_models=True) for task in tasks]

        weighted = sample_weight is not None or self.class_weight is not None
        weights = options["sample_weight"] if weighted else None

        def table(results: list[HeldOut]) -> Array:
            return mean_over_folds([-self._scores(each, X, y, weights) for each in results])

        search = Search(trials, table, 1.0, grows, by_deviance=False)
        with running_with(options):
            run_searches(Solver(problem, {loss.rows: folds}), [search])
            errors = search.table[1:].reshape(len(trials), len(folds), -1)
            winner, index = self._choose(errors)
            ((task, model),) = models_at(problem, [(search, index)], winner)
        self.alphas_ = total * search.lams[0] if len(search.rounds) > 1 else alphas
        places = np.abs(self.alphas_[:, None] - total * search.lams[0]).argmin(axis=1)
        paths, sweeps = self._fold_models(search, places)
        ratios, scores = np.array([each.l1_ratio for each in penalties]), -errors[..., places]
        chosen = np.array([[winner, np.flatnonzero(places == index)[0]]])
        coefs, intercepts = coefs_and_intercepts(problem, task, model)
        self.coef_, self.intercept_ = coefs.toarray().reshape(-1, problem.width), intercepts[0]
        if not flag("refit", self.refit):  # the mean of each fold's best
            best = scores.transpose(1, 2, 0).reshape(len(folds), -1).argmax(axis=1)
            chosen = np.column_stack(np.divmod(best, len(ratios))[::-1])
            mean = paths[chosen[:, 0], np.arange(len(folds)), chosen[:, 1]].mean(axis=0)
            self.coef_, self.intercept_ = mean[:, : problem.width], mean[:, -1] * self.fit_intercept
        with np.errstate(divide="ignore"):
            self.Cs_, alpha = 1 / self.alphas_, self.alphas_[chosen[:, 1]].mean()
            by_inverse = self._gives_inverse("alphas", "Cs")  # the mean is of what was given
            self.C_: Any = self.Cs_[chosen[:, 1]].mean() if by_inverse else 1 / alpha
            self.alpha_: Any = 1 / self.C_ if by_inverse else alpha
        self.l1_ratio_: Any = ratios[chosen[:, 0]].mean()
        self.l1_ratios_ = ratios
        self._report(*(array.swapaxes(0, 1) for array in (paths, scores, sweeps)))
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The `scoring` of the predictions for X, or else their accuracy."""
        if self.scoring is None:
            return super().score(X, y, sample_weight)
        require_same_rows(X=X, y=y, sample_weight=sample_weight)
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return self._scorer()(self, X, y, **weights)

    def _scorer(self) -> Any:
        """The scorer of `scoring`, told of all the classes, as a fold may lack some."""
        scorer = copy.copy(check_scoring(scoring=self.scoring))
        if metric := getattr(scorer, "_score_func", None):
            known = {"labels": self.classes_}
            known |= {"pos_label": self.classes_[1]} if len(self.classes_) == 2 else {}
            taken = known.keys() & inspect.signature(metric).parameters
            scorer._kwargs = {name: known[name] for name in taken} | scorer._kwargs
        return scorer

    def _grid(self) -> tuple[Array, bool]:
        """The values of alpha, and whether they are automatic."""
        name = "Cs" if self._gives_inverse("alphas", "Cs") else "alphas"
        if isinstance(given := getattr(self, name), numbers.Integral):
            return np.logspace(4, -4, integer(name, given, 1)), True
        if (values := read_lams(given, name)) is None or (name == "Cs" and not values.all()):
            raise ValueError(f"{name} must be a count, or values above 0, not {given!r}.")
        return 1 / values if name == "Cs" else values, False

    def _scores(self, result: HeldOut, X: Any, y: Array, sample_weight: Any) -> Array:
        """Each fold's score at each lam: its accuracy, unless there is a `scoring`."""
        problem, folds, task = result.solver.problem, result.trial.folds, result.trial.task
        weights = row_weights(sample_weight, len(y))
        places = [folds.places(fold) for fold in range(len(folds))]
        if self.scoring is None:
            right = self.classes_[likeliest(result.predictors())] == y[folds.rows, None]
            return np.array([np.average(right[own], 0, weights[folds.rows[own]]) for own in places])
        scorer, model, scores = self._scorer(), LogisticRegression(), []
        weighted = sample_weight is not None and takes_weights(scorer)
        for name in "classes_", "n_features_in_", "feature_names_in_":
            if hasattr(self, name):
                setattr(model, name, getattr(self, name))
        model._keep_columns(problem.names, problem.encoding)
        for own, solution in zip(places, result.models, strict=True):
            rows = folds.rows[own]
            extra = {"sample_weight": weights[rows]} if weighted else {}
            part = take_rows(X, rows, len(y))
            coefs, intercepts = coefs_and_intercepts(problem, task, solution)
            for k, model.intercept_ in enumerate(intercepts):
                model.coef_ = coefs[[k]].toarray().reshape(-1, coefs.width)
                scores.append(scorer(model, part, y[rows], **extra))
        if np.isnan(scores).any():
            raise ValueError("scoring gave NaN. Change it or the folds.")
        return np.reshape(scores, (len(folds), -1))

    def _fold_models(self, search: Search, places: Array) -> tuple[Array, Array]:
        """The coefficients, any intercept last, and the sweeps, by l1_ratio, fold and alpha."""
        problem, trial = search.rounds[0][0].solver.problem, search.trials[0]
        shape = len(search.trials), len(trial.folds), len(places), len(trial.task.loss.Y)
        require_memory(math.prod(shape) * problem.width, "coefs_paths_", "Use fastreg.cv.")
        paths, sweeps = np.zeros((*shape, problem.width + 1)), np.zeros(shape[:3], int)
        for at in np.ndindex(shape[:3]):
            result, place = search.locate(int(places[at[2]]), at[0])
            solution = result.models[at[1]][place : place + 1]
            coefs, intercepts = coefs_and_intercepts(problem, result.trial.task, solution)
            paths[at][:, coefs.columns], paths[at][:, -1] = coefs.values[0], intercepts[0]
            sweeps[at] = max(solution.n_iter.item(), 1)
        return paths[..., : problem.width + problem.centered], sweeps

    def _report(self, paths: Array, scores: Array, sweeps: Array) -> None:
        """These arrays start with the axes of the folds, the l1_ratios and the alphas."""
        self.coefs_paths_: Any = paths
        self.scores_: Any = scores
        self.n_iter_ = sweeps
        if not self.use_legacy_attributes:
            return
        paths, scores, sweeps = (array.swapaxes(1, 2) for array in (paths, scores, sweeps))
        labels = self.classes_[-len(self.coef_) :]
        self.coefs_paths_ = {label: paths[..., k, :] for k, label in enumerate(labels)}
        self.scores_, self.n_iter_ = dict.fromkeys(labels, scores), sweeps[None]
        for name in "alpha_", "C_", "l1_ratio_":
            setattr(self, name, np.full(len(labels), getattr(self, name)))
