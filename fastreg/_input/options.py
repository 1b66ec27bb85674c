"""The keywords of `fit`, `path` and `cv`: their types, defaults and help, once."""

import difflib
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Annotated, Any, Literal, TypedDict, get_args

from numpy.typing import ArrayLike

from .._model import FamilyName, Ties
from .._runtime import Array, running
from .checks import flag, integer


class Options(TypedDict, total=False):
    """Each option is annotated with its default."""

    family: Annotated[FamilyName, "gaussian"]
    l1_ratio: Annotated[float | Sequence[float], 1.0]
    fit_intercept: Annotated[bool, True]
    penalize_intercept: Annotated[bool, False]
    standardize: Annotated[bool, False]
    sample_weight: Annotated[ArrayLike | None, None]
    offset: Annotated[ArrayLike | None, None]
    strata: Annotated[ArrayLike | None, None]
    ties: Annotated[Ties, "efron"]
    penalty_factor: Annotated[ArrayLike | Mapping[Any, float] | None, None]
    bounds: Annotated[tuple[ArrayLike | None, ArrayLike | None] | None, None]
    feature_groups: Annotated[ArrayLike | Mapping[Any, Any] | None, None]
    joint: Annotated[bool, False]
    feature_names: Annotated[ArrayLike | None, None]
    missing: Annotated[Literal["raise", "mean"], "raise"]
    nan_policy: Annotated[Literal["raise", "omit"], "raise"]
    relax: Annotated[float | Sequence[float], 0.0]
    tol: Annotated[float, 1e-4]
    max_iter: Annotated[int, 100_000]
    n_threads: Annotated[int | None, None]
    progress: Annotated[bool | None, None]


class PathOptions(Options, total=False):
    n_lams: Annotated[int, 100]
    lam_min_ratio: Annotated[float | None, None]
    max_nonzero: Annotated[int | None, None]


class CvOptions(PathOptions, total=False):
    folds: Annotated[Any, 10]
    groups: Annotated[ArrayLike | None, None]
    metric: Annotated[str | Callable[[Array, Array], ArrayLike] | None, None]
    refine: Annotated[bool, False]
    random_state: Annotated[Any, 0]


class StabilityOptions(PathOptions, total=False):
    standardize: Annotated[bool, True]  # type: ignore[misc]  # the bound fails on raw scales
    false_positives: Annotated[float, 1.0]
    threshold: Annotated[float, 0.6]
    n_subsamples: Annotated[int, 100]
    groups: Annotated[ArrayLike | None, None]
    random_state: Annotated[Any, 0]


def _defaults(options: type) -> dict[str, Any]:
    """With the options that all functions take last."""
    hints = options.__annotations__
    names = sorted(hints, key=Options.__annotations__.__contains__)
    return {name: get_args(hints[name])[1] for name in names}


# Inside the package, options may also hold "each", which the `*_each` forms set, and what the
# estimators set: "positive", "categories", "dof" and "warning".
DEFAULTS = _defaults(CvOptions)

# What glmnet and scikit-learn call things, with any dot as an underscore.
_FOREIGN = {
    "alpha": "Did you mean 'lam' or 'lams', for scikit-learn's alpha, or 'l1_ratio', for glmnet's?",
    "exclude": "Give those columns a penalty_factor of numpy.inf.",
    "exposure": "Use offset=numpy.log(exposure).",
    "gamma": "Use relax, which is 1 - gamma.",
    "positive": "Use bounds=(0, None).",
}
_RENAMED = {
    "lam": "lambda lambda_ lmbda s",
    "lams": "alphas lambda lambda_ lambdas",
    "n_lams": "nlambda n_alphas",
    "lam_min_ratio": "lambda_min_ratio eps",
    "max_nonzero": "dfmax pmax",
    "sample_weight": "weights",
    "bounds": "lower_limits upper_limits",
    "fit_intercept": "intercept",
    "tol": "thresh",
    "max_iter": "maxit",
    "folds": "nfolds foldid cv",
    "metric": "type_measure scoring",
    "n_threads": "parallel n_jobs",
    "progress": "trace_it verbose",
    "ties": "cox_ties",
    "feature_groups": "group groups index",
    "joint": "type_multinomial grouped",
}

_OPTIONS_DOC = """
    Options
    -------
    family : "gaussian" for numbers, "binomial" for two classes, "multinomial" for more,
        "poisson" for counts, or "cox" for a y of (time, event) or (start, stop, event).
    l1_ratio : the L1 share of the penalty, from 0 (ridge) to 1 (lasso).
    fit_intercept : whether the model has an intercept.
    penalize_intercept : penalise the intercept like a coefficient.
    standardize : penalise each coefficient in units of its column's standard deviation.
    sample_weight : a non-negative weight for each row.
    offset : a known part of each row's linear predictor, such as the log of its exposure.
    strata : for "cox", a label for each row. Each stratum has a baseline hazard of its own.
    ties : for "cox", the rule for tied events: "efron" or "breslow".
    penalty_factor : a factor for each column, or a mapping from some columns' names or indices.
        0 leaves a column unpenalised and inf excludes it.
    bounds : (lower, upper), scalars or one for each column. Each interval contains 0.
    feature_groups : a label for each column, or a mapping from some columns' names or indices.
        Columns with one label enter the model together. "levels" groups each categorical's.
    joint : select each column for all the responses in y, or all classes, at once.
    feature_names : names for the columns of an X that has none.
    missing : "mean" fills a gap in X with its column's mean, and makes a missing category a level.
    nan_policy : "omit" leaves out the rows where y is missing.
    relax : the share, from 0 to 1, of an unpenalised refit on each model's support. `cv` also takes
        a sequence, or True for five values.
    tol : the largest relative duality gap accepted.
    max_iter : the most sweeps for each lam.
    n_threads : None uses the cores that this process may use.
    progress : None shows a bar after two seconds, on a terminal or in a notebook.
"""


def takes_options[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Fill in the defaults of `**options`, reject misspelt ones, show them to `help`, and run."""
    signature = inspect.signature(function)
    *own, rest = signature.parameters.values()
    (options,) = get_args(rest.annotation)
    defaults = _defaults(options)
    known = {*defaults, *(parameter.name for parameter in own)}

    @functools.wraps(function)
    def checked(*args: Any, **keywords: Any) -> Any:
        for name in keywords.keys() - known:
            raise TypeError(f"{function.__name__}() has no keyword {name!r}.{_hint(name, known)}")
        # The whole call: one uncapped product leaves BLAS threads spinning on our cores.
        with running_with(options := defaults | keywords):
            return function(*args, **options)

    kind = inspect.Parameter.KEYWORD_ONLY
    shared = [inspect.Parameter(name, kind, default=value) for name, value in defaults.items()]
    # Spelt out, the annotations would fill `help`'s first screen.
    bare = [parameter.replace(annotation=parameter.empty) for parameter in own]
    checked.__signature__ = inspect.Signature(bare + shared)  # type: ignore[attr-defined]
    checked.__doc__ = f"{inspect.getdoc(function)}\n\n{inspect.cleandoc(_OPTIONS_DOC)}"
    return checked


def _hint(name: str, known: set[str]) -> str:
    if (name := name.replace(".", "_")) in _FOREIGN:
        return f" {_FOREIGN[name]}"
    close = [ours for ours, theirs in _RENAMED.items() if name in theirs.split() and ours in known]
    close += difflib.get_close_matches(name, known, 1)
    return f" Did you mean {close[0]!r}?" if close else ""


def running_with(options: Mapping[str, Any]) -> AbstractContextManager[None]:
    threads, progress = options["n_threads"], options["progress"]
    threads = None if threads is None else min(integer("n_threads", threads, 1), 1024)
    return running(threads, None if progress is None else flag("progress", progress))
