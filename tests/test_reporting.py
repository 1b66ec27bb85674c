"""Tables, figures and the small things of a first hour."""

import dataclasses
import io
import pickle
import pydoc

import matplotlib.colors
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from problems import ROOT, real
from test_relax import OUTCOMES, X
from test_results import assert_identical
from test_survival import close

import fastreg

NAMES = ["$\\bad{x$", "_hidden", *(f"x{k}" for k in range(2, 12))]
FRAME = pd.DataFrame(X * np.geomspace(1e3, 1e-3, 12), columns=NAMES)
Y = OUTCOMES["gaussian"]


@pytest.fixture(autouse=True)
def closing():
    yield
    plt.close("all")


def model(family="gaussian", **settings):
    return fastreg.fit(FRAME, OUTCOMES[family], 0.03, family=family, standardize=True, **settings)


def labels(ax):
    ax.figure.savefig(io.BytesIO())
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("family", OUTCOMES)
def test_a_summary_ranks_by_standardised_size(family):
    fit = model(family)
    table, intercepts = fit.summary(), 0 if family == "cox" else np.size(fit.intercept)
    terms = table[intercepts:]
    close(table["coef"][:intercepts], np.atleast_1d(fit.intercept)[:intercepts])
    close(terms["standardized"], terms["coef"] * FRAME.std(ddof=0)[terms.index])
    assert terms["standardized"].abs().is_monotonic_decreasing
    assert sorted(terms["coef"]) == sorted(fit.coef[fit.coef != 0])
    if ratio := {"binomial": "odds", "poisson": "rate", "cox": "hazard"}.get(family):
        close(terms[f"{ratio}_ratio"], np.exp(terms["coef"]))
    assert ("positive class: 1" in repr(table)) == (family == "binomial")
    ax = fit.plot()
    ax.figure.savefig(io.BytesIO())
    close([bar.get_width() for bar in ax.patches], terms["standardized"][:25])
    assert ax.get_yticklabels()[0].get_text().startswith(terms.index[0])


def test_a_fit_without_scales_says_how_it_is_ranked():
    old = dataclasses.replace(model(), _scales=None)
    assert "raw size" in repr(old.summary()) and "raw size" in repr(old)
    assert old.summary()["coef"][1:].abs().is_monotonic_decreasing


def test_a_printed_fit_shows_the_largest_effect_on_hitters():
    data = real("hitters")
    frame = pd.DataFrame(data["X"], columns=data["feature_names"])
    fit = fastreg.fit(frame, data["y"], 3, standardize=True)
    assert repr(fit).splitlines()[3].split()[0] == (fit.coef * frame.std()).abs().idxmax()


@pytest.mark.parametrize("family", ["gaussian", "multinomial", "cox"])
def test_a_frame_needs_only_the_selected_columns(family):
    path = fastreg.path(FRAME, OUTCOMES[family], family=family, standardize=True)
    for result, used in (
        (path[8], path[8].support),
        (path[:9], path[:9].entry_order),
        (path[0], []),
    ):
        few, expected = FRAME.iloc[:, used[::-1]], result.predict(FRAME.to_numpy())
        assert few.shape[1] < 12
        close(result.predict(few), expected)
        close(result.predict(pl.DataFrame({**few.to_dict("list"), "id": ["a"] * 150})), expected)


def test_paths_label_what_matters_or_what_is_named():
    path = fastreg.path(FRAME, Y, standardize=True)
    ax, marked = path.plot(), path[20]
    colours = [matplotlib.colors.to_rgb(line.get_color()) for line in ax.get_legend().get_lines()]
    assert set(NAMES[:2]) <= set(labels(ax)) and min(np.ptp(colours, axis=1)) > 0.1
    assert max(line.get_ydata()[-1] for line in ax.lines) == pytest.approx(
        max(path.coefs[-1] * FRAME.std(ddof=0))
    )
    top = ax.child_axes[0]
    sizes = [path.n_nonzero[path.lams == lam].item() for lam in top.get_xticks()]
    assert [int(tick.get_text()) for tick in top.get_xticklabels()] == sizes
    assert labels(path.plot(lam=marked.lam)) == marked.summary().index[1:].tolist()
    assert labels(path[:5].plot(features=["x9", 1])) == ["x9", "_hidden"]
    assert path.plot(features=path[0].support).get_legend() is None
    for features in ("x99", [True, False]):
        with pytest.raises(ValueError, match="which is not a column"):
            path.plot(features=features)


def test_a_search_draws_every_curve_and_decades_get_a_log_axis():
    ax = fastreg.cv(X, Y, l1_ratio=[0.5, 1], relax=[0, 1], n_lams=9).plot()
    assert sum("relax" in label for label in labels(ax)) == 4 and "squared error" in ax.get_ylabel()
    scales = [fastreg.cv(X, y).plot().get_yscale() for y in (np.sin(Y), X[:, 0])]
    assert scales == ["linear", "log"]


def selection_results():
    yield (
        "relaxed",
        fastreg.cv(FRAME, Y, relax=[0, 0.5], n_lams=4, folds=np.arange(150) % 3, standardize=True),
    )
    yield "stability", fastreg.stability(FRAME, Y, n_subsamples=6, false_positives=4)


def test_selections_are_saved_whole_and_old_files_open(tmp_path):
    """The files in `fixtures` are never regenerated."""
    for name, result in selection_results():
        result.save(tmp_path / "new.npz")
        assert_identical(fastreg.load(tmp_path / "new.npz"), result)
        old = pickle.loads(
            pickle.dumps(fastreg.load(ROOT / "tests" / "fixtures" / f"v4_{name}.npz"))
        )
        if name == "relaxed":
            close(old.by_relax[0.5].path.coefs, result.by_relax[0.5].path.coefs)
        else:
            assert old.to_frame().equals(result.to_frame()) and repr(old) == repr(result)
            assert (
                labels(old.plot()) == ["threshold"]
                and old.to_frame()["selected"].sum() == len(old.selected) > 0
            )


@pytest.mark.parametrize("family", ["gaussian", "multinomial", "cox"])
def test_a_slice_of_a_path_is_a_path(family):
    path = fastreg.path(FRAME, OUTCOMES[family], family=family, n_lams=9)
    part = pickle.loads(pickle.dumps(path[6:1:-2]))
    assert len(part) == 3 and not len(path[4:4])
    assert_identical(part[1], path[4])


@pytest.mark.parametrize("library", [pd, pl])
def test_responses_are_found_by_name_in_a_list(library):
    fits = pickle.loads(
        pickle.dumps(fastreg.fit_each(X, library.DataFrame({"fat": Y, "water": -Y}), 0.1))
    )
    assert (
        isinstance(fits, list)
        and fits["water"] is fits[1] is fits[-1]
        and fits[:1] == [fits["fat"]]
    )
    with pytest.raises(KeyError, match="no column named 'salt'"):
        fits["salt"]
    numbered = fastreg.fit_each(X, pd.DataFrame({1: Y, 0: -Y}), 0.1)
    close(numbered[0].coef, fits["fat"].coef)


def test_dir_and_help():
    assert {"LassoCV", "stability"} <= set(dir(fastreg)) and "Any" not in dir(fastreg)
    text = pydoc.plain(pydoc.render_doc(fastreg.cv))
    assert text.index("Choose lam") < 750


@pytest.mark.parametrize(
    "name, ours",
    [
        ("alpha", "l1_ratio"),
        ("exclude", "penalty_factor"),
        ("lambda_", "lams"),
        ("nfolds", "folds"),
        ("type.measure", "metric"),
        ("weights", "sample_weight"),
        ("gamma", "relax"),
        ("penalty.factor", "penalty_factor"),
    ],
)
def test_glmnets_names_get_ours(name, ours):
    with pytest.raises(TypeError, match=f"no keyword .*{ours}"):
        fastreg.cv(X, Y, **{name: 1})


def test_the_advice_for_one_row_works():
    fit, row = model(), FRAME.assign(id="a").iloc[3]
    with pytest.raises(ValueError, match=r"X.to_frame\(\).T for one row"):
        fit.predict(row)
    close(fit.predict(row.to_frame().T), fit.predict(FRAME)[3:4])
