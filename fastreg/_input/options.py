"""The keywords of `fit`, `path` and `cv`: their types, defaults and help, once."""

import difflib
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Annotated, Any, ParamSpec, TypedDict, TypeVar, get_args

from numpy.typing import ArrayLike

from .._model import FamilyName, Ties
from .._runtime import Array, running
from .checks import flag, integer

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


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


DEFAULTS = {name: get_args(hint)[1] for name, hint in CvOptions.__annotations__.items()}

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
    tol : the largest relative duality gap accepted.
    max_iter : the most sweeps for each lam.
    n_threads : None uses the cores that this process may use.
    progress : None shows a bar after two seconds, on a terminal or in a notebook.
"""


def takes_options(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Fill in the defaults of `**options`, reject misspelt ones, show them to `help`, and run."""
    signature = inspect.signature(function)
    *own, rest = signature.parameters.values()
    (options,) = get_args(rest.annotation)
    common_last = sorted(options.__annotations__, key=lambda name: name in Options.__annotations__)
    defaults = {name: DEFAULTS[name] for name in common_last}
    known = {*defaults, *(parameter.name for parameter in own)}

    @functools.wraps(function)
    def checked(*args: Any, **keywords: Any) -> Any:
        for name in keywords.keys() - known:
            close = ["lam"] if name == "alpha" else difflib.get_close_matches(name, known, 1)
            hint = f" Did you mean {close[0]!r}?" if close and close[0] in known else ""
            raise TypeError(f"{function.__name__}() has no keyword {name!r}.{hint}")
        # The whole call: one uncapped product leaves BLAS threads spinning on our cores.
        with running_with(options := defaults | keywords):
            return function(*args, **options)

    kind = inspect.Parameter.KEYWORD_ONLY
    shared = [inspect.Parameter(name, kind, default=value) for name, value in defaults.items()]
    checked.__signature__ = signature.replace(parameters=own + shared)  # type: ignore[attr-defined]
    checked.__doc__ = f"{inspect.getdoc(function)}\n\n{inspect.cleandoc(_OPTIONS_DOC)}"
    return checked


def running_with(options: Mapping[str, Any]) -> AbstractContextManager[None]:
    threads, progress = options["n_threads"], options["progress"]
    threads = None if threads is None else min(integer("n_threads", threads, 1), 1024)
    return running(threads, None if progress is None else flag("progress", progress))
