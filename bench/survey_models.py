"""The survey's problems with other outcomes and penalties: classes, counts, survival and groups."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse
import scipy.special
import survey

MODELS = ("binomial", "binomial", "multinomial", "poisson", "cox", "groups", "joint")
ESTIMATORS = {
    "binomial": "LogisticRegression",
    "multinomial": "LogisticRegression",
    "poisson": "PoissonRegressor",
    "joint": "MultiTaskElasticNet",
}
# The peers take about this many times as long as for squared error.
COST = 3


def outcomes(model, signals, rng):
    """From signals of unit variance, one a column. A model of one output takes the first."""
    signal, n = signals[:, 0], len(signals)
    if model == "multinomial":
        return np.argmax(3 * signals + rng.gumbel(size=signals.shape), axis=1)
    if model == "binomial":
        return 1.0 * (3 * signal + rng.logistic(size=n) > 0)
    if model == "poisson":
        return 1.0 * rng.poisson(np.exp(1 + 0.7 * signal))
    if model == "cox":
        death, censoring = rng.exponential(np.exp(-1.5 * signal)), rng.exponential(2, n)
        return np.column_stack([np.minimum(death, censoring), death <= censoring])
    Y = signals + rng.standard_normal(signals.shape) / 2
    return ((Y - Y.mean(axis=0)) / Y.std(axis=0)).squeeze()


@dataclass
class Problem(survey.Problem):
    model: str
    size: int  # of a group, or the number of classes or joint responses

    def __str__(self):
        size = f" of {self.size}" * (self.model in ("multinomial", "groups", "joint"))
        return f"{self.model}{size}, {super().__str__()}"

    @property
    def outputs(self):
        return self.size if self.model in ("multinomial", "joint") else 1

    def is_ordinary(self):
        if self.call == "estimator":
            lacking = self.model not in ESTIMATORS or (
                self.model == "poisson" and self.l1_ratio > 0
            )
        else:
            lacking = self.call == "CV estimator"
        lacking |= self.model in ("groups", "joint") and not self.l1_ratio
        lacking |= self.model == "joint" and self.storage != "dense"
        work = COST * self.outputs * self.n * self.p * self.density**0.7
        cheap = work * {"cv": 18, "path": 3}.get(self.call, 1) <= survey.MOST_WORK
        return cheap and not lacking and self.n >= 15 * self.outputs and super().is_ordinary()

    @cached_property
    def signals(self):
        """Of unit variance, one for each output."""
        signals = self._signals(self._rng(4), self.outputs)
        return np.clip((signals - signals.mean(axis=0)) / (signals.std(axis=0) + 1e-9), -4, 4)

    @cached_property
    def y(self):
        y = outcomes(self.model, self.signals, rng := self._rng(5))
        if self.model != "multinomial":
            return y
        y[: 5 * self.size] = np.arange(5 * self.size) % self.size
        return rng.permutation(self.size)[y]

    @cached_property
    def options(self):
        own = {
            "cox": {"family": "cox", "ties": "breslow"},
            "groups": {"feature_groups": np.arange(self.p) // self.size},
            "joint": {"joint": True},
        }
        return {"l1_ratio": self.l1_ratio} | own.get(self.model, {"family": self.model})

    @property
    def first_response(self):
        return self.y

    def objectives(self, coefs, intercepts):
        """Of each model, from NumPy alone. A model's coefficients are one output after another."""
        coefs, values = scipy.sparse.csr_array(coefs), []
        for k, lam in enumerate(self.lams):
            W = coefs[[k]].toarray().reshape(self.outputs, self.p)
            groups = self.options.get("feature_groups", np.arange(self.p))
            norms = np.sqrt(np.bincount(groups) * np.bincount(groups, np.sum(W**2, axis=0)))
            l1 = np.abs(W).sum() if self.model == "multinomial" else norms.sum()
            penalty = self.l1_ratio * l1 + (1 - self.l1_ratio) / 2 * np.sum(W**2)
            values.append(self._loss(self.X @ W.T + intercepts[k]) + lam * penalty)
        return np.array(values)

    def _loss(self, links):
        y, link = self.y, links[:, 0]
        if self.model == "multinomial":
            return np.mean(scipy.special.logsumexp(links, axis=1) - links[np.arange(self.n), y])
        if self.model == "binomial":
            return np.mean(np.logaddexp(0, link) - y * link)
        if self.model == "poisson":
            return np.mean(scipy.special.kl_div(y, np.exp(np.minimum(link, 700))))
        if self.model == "cox":
            order = np.argsort(-y[:, 0])
            return (np.logaddexp.accumulate(link[order]) - link[order]) @ y[order, 1] / self.n
        return (y.reshape(links.shape) - links).var(axis=0).sum() / 2


def draw(seed, index):
    rng = np.random.default_rng([seed, index, 1])
    model, size = MODELS[rng.integers(len(MODELS))], int(10 ** rng.uniform(0.5, 1.35))
    while True:
        plain = vars(survey.draw(seed, int(rng.integers(1 << 30)))) | {"option": "", "responses": 1}
        if (problem := Problem(**plain, model=model, size=size)).is_ordinary():
            return problem


def estimator(module, problem, tighter=1):
    """Fit the module's estimator, and return its model as the peers' paths do."""
    settings = {"alpha": problem.lams[0], "tol": 1e-4 * tighter, "max_iter": 100_000}
    if problem.model != "poisson":
        settings["l1_ratio"] = problem.l1_ratio
    if problem.model.endswith("nomial"):
        settings["C"] = 1 / (problem.n * settings.pop("alpha"))
        settings["solver"] = "saga" if problem.l1_ratio else "lbfgs"
    model = getattr(module, ESTIMATORS[problem.model])(**settings).fit(problem.X, problem.y)
    return model.coef_.reshape(1, -1), [model.intercept_]


def folds(problem):
    """Every fold gets its share of each class."""
    classes = problem.y if problem.model.endswith("nomial") else np.zeros(problem.n)
    labels = np.argsort(np.argsort(classes, kind="stable")) % survey.FOLDS
    return [(np.flatnonzero(labels != k), np.flatnonzero(labels == k)) for k in range(survey.FOLDS)]
