"""Results: their contents, frames, plots, summaries and files."""

import copy
import dataclasses
import gc
import io
import json
import os
import pickle
import stat
import weakref
import zipfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from problems import gaussian

import fastreg

FIXTURES = Path(__file__).parent / "fixtures"
X, Y = gaussian(30, 6)
NAMES = ["age", "$\\bad{x$", "_hidden", "<b>é</b>", "two\nlines", "lam"]
FRAME = pd.DataFrame(X, columns=NAMES)


@pytest.fixture(scope="module")
def tuned():
    return fastreg.cv(FRAME, Y, l1_ratio=[0, 1], folds=3)


@pytest.fixture(params=["fit", "path", "ridge path", "cv"])
def result(request, tuned):
    paths = {"path": tuned.by_l1_ratio[1].path, "ridge path": tuned.by_l1_ratio[0].path}
    return {"fit": tuned.best, "cv": tuned, **paths}[request.param]


def assert_identical(first, second):
    assert type(first) is type(second)
    if dataclasses.is_dataclass(first):
        for field in dataclasses.fields(first):
            assert_identical(getattr(first, field.name), getattr(second, field.name))
    elif isinstance(first, tuple):
        for pair in zip(first, second, strict=True):
            assert_identical(*pair)
    else:
        np.testing.assert_equal(*(getattr(v, "toarray", lambda v=v: v)() for v in (first, second)))


def test_path_contents():
    path = fastreg.path(X, Y, n_lams=9)
    assert np.array_equal(path.coefs_sparse.toarray(), path.coefs)
    assert np.array_equal(path.n_nonzero, [len(fit.support) for fit in path])
    np.testing.assert_allclose(path.predict(X), X @ path.coefs.T + path.intercepts)
    np.testing.assert_allclose(path.predict(X)[:, -1], path[-1].predict(X))
    np.testing.assert_allclose(
        path.train_r2, 1 - np.var(Y[:, None] - path.predict(X), 0) / Y.var(), atol=1e-12
    )
    together = fastreg.path(X, Y, [0.0])
    assert list(together.entry_order) == list(
        np.argsort(-np.abs(together.coefs[0]) * X.std(axis=0))
    )


def test_results_are_immutable_and_let_go_of_x(result):
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.l1_ratio = 3
    arrays = [value for value in vars(result).values() if isinstance(value, np.ndarray)]
    assert arrays and not any(array.flags.writeable for array in arrays)
    data = X.copy()
    alive, kept = weakref.ref(data), fastreg.cv(data, Y)
    del data
    gc.collect()
    assert alive() is None and kept.best.converged


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_match_columns_by_name(library):
    flags, counts = X[:, 0] > 0, np.arange(30)
    frame = library.DataFrame({"flag": flags, "count": counts, "size": X[:, 1]})
    if library is pd:
        frame = frame.convert_dtypes()
    fit = fastreg.fit(frame, frame["size"] + Y, 0.01, penalty_factor={"count": 0})
    plain = np.column_stack([flags, counts, X[:, 1]])
    assert list(fit.feature_names) == ["flag", "count", "size"]
    np.testing.assert_allclose(
        fit.coef, fastreg.fit(plain, X[:, 1] + Y, 0.01, penalty_factor={1: 0}).coef
    )
    shuffled = library.DataFrame(
        {"size": X[:, 1], "id": ["a"] * 30, "count": counts, "flag": flags}
    )
    np.testing.assert_allclose(fit.predict(shuffled), fit.predict(plain))
    with pytest.raises(ValueError, match=r"lacks 1 .*'flag'"):
        fit.predict(shuffled[["size", "count"]])


def test_to_frame(tuned):
    assert tuned.best.to_frame().loc["age", "coef"] == tuned.best.coef[0]
    assert np.array_equal(tuned.path.to_frame()["age"], tuned.path.coefs[:, 0])
    assert np.array_equal(tuned.to_frame()["mean_error"], tuned.mean_error)


def test_summaries_are_short_and_show_standardize(result):
    assert "standardize=False" in repr(result) and len(repr(result).splitlines()) < 10


def test_plots_keep_names_as_text(tuned):
    ax = tuned.path.plot()
    ax.figure.canvas.draw()
    shown = {text.get_text() for text in ax.get_legend().get_texts()}
    assert shown == {name.replace("\n", "\\n") for name in NAMES}
    assert tuned.plot(ax) is ax and len(fastreg.path(X, Y, [0, 1]).plot().lines) > 6
    plt.close("all")


def test_files_and_pickles_round_trip(result, tmp_path):
    result.save(tmp_path / "model")
    assert [file.name for file in tmp_path.iterdir()] == ["model"]
    assert_identical(fastreg.load(tmp_path / "model"), result)
    with np.load(tmp_path / "model", allow_pickle=False) as file:
        assert all(array.dtype != object for array in file.values())
    pickled = pickle.dumps(result)
    assert b"fastreg._" not in pickled and b"scipy" not in pickled
    assert_identical(pickle.loads(pickled), result)


def test_a_failed_save_keeps_the_old_file(tuned, tmp_path, monkeypatch):
    def fail(stream, **arrays):
        stream.write(b"half")
        raise OSError(28, "No space left on device")

    tuned.best.save(tmp_path / "model.npz")
    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises(OSError, match=r"model\.npz"):
        tuned.save(tmp_path / "model.npz")
    assert_identical(fastreg.load(tmp_path / "model.npz"), tuned.best)
    assert len(list(tmp_path.iterdir())) == 1


def test_damage_is_reported_or_harmless(tuned):
    tuned.best.save(stream := io.BytesIO())
    content, reported = stream.getvalue(), 0
    for k in range(0, len(content), 3):
        for damaged in (content[:k], content[:k] + bytes([content[k] ^ 0x55]) + content[k + 1 :]):
            try:
                assert_identical(fastreg.load(io.BytesIO(damaged)), tuned.best)
            except ValueError as error:
                reported += "damaged" in str(error)
    assert reported > len(content) / 2


def members(result):
    return result.__reduce__()[1][0]


def openers(arrays):
    """The ways to open these arrays: as a file whose checksums are right, and as a pickle."""
    np.savez(stream := io.BytesIO(), **arrays)
    return (
        lambda: fastreg.load(io.BytesIO(stream.getvalue())),
        lambda: fastreg.results.restore(arrays),
    )


def assert_refused(arrays):
    for open_it in openers(arrays):
        with pytest.raises(ValueError, match="damaged"):
            open_it()


def test_arrays_of_the_wrong_type_or_shape_are_refused(result):
    arrays = members(result)
    for name, array in list(arrays.items())[1:]:
        assert_refused({key: value for key, value in arrays.items() if key != name})
        for wrong in (array[None], array.astype(complex), array.astype(str), array.astype(bool)):
            assert_refused(arrays | {name: wrong})
        if not name.endswith("oof_predictions"):  # no other field gives the number of rows
            assert_refused(arrays | {name: array[..., 1:]})


def test_edited_sparse_indices_are_refused(tuned):
    arrays = members(tuned.by_l1_ratio[1].path)
    pointers, indices = "result._coefs.indptr", "result._coefs.indices"
    for name in (pointers, indices):
        assert_refused(arrays | {name: arrays[name] + 0.5})
        for place in (0, 50, -1):
            for value in (-1, 10**6):
                edited = arrays[name].copy()
                edited[place] = value
                assert_refused(arrays | {name: edited})
    # SciPy checks no pointers if the last one is zero.
    edited = np.append(arrays[pointers][:-1], 0)
    assert_refused(arrays | {pointers: edited})
    assert_refused(
        arrays | {n: arrays[n][:0] for n in (indices, "result._coefs.data")} | {pointers: edited}
    )


def places(node):
    """Each container in a JSON document, with each of its keys."""
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in list(keys):
        yield node, key
        yield from places(node[key])


def use(result):
    repr(result)
    assert len(result.predict(X, offset=0)) == len(X)
    if isinstance(result, fastreg.CrossValidation):
        use(result.best_1se), use(result.path)
    if isinstance(result, fastreg.RegularizationPath):
        assert result.coefs.shape == (len(result), 6) and result.converged in (True, False)


def test_any_edit_of_the_header_is_refused_or_leaves_a_working_result():
    arrays = members(fastreg.cv(FRAME, Y, n_lams=3, folds=2))
    header, refused = json.loads(arrays["header"].tobytes()), 0
    values = [None, True, -1, 10**400, 0.5, "Fit", [], {}, {"items": [1]}, {"labels": ["a"]}]
    values += [{"array": "header"}, copy.deepcopy(header["result"]["fields"]["path"])]
    for node, key in places(header):
        original = node[key]
        for node[key] in values:
            edited = np.frombuffer(json.dumps(header).encode(), np.uint8)
            try:
                opened = fastreg.results.restore(arrays | {"header": edited})
            except ValueError:
                refused += 1
            else:
                use(opened)
        node[key] = original
    assert refused > 600
    for text in (b"", b"[]", b"null", b"\xff", b"[" * 100_000):
        assert_refused(arrays | {"header": np.frombuffer(text, np.uint8)})


@pytest.mark.parametrize(
    ("dtype", "shape"), [("<f8", (10**15,)), ("<f8", (5,)), ("|O", (6,)), ("?!", (6,))]
)
def test_a_member_that_misstates_its_content_is_refused(tuned, dtype, shape):
    np.savez(stream := io.BytesIO(), header=members(tuned.best)["header"])
    with zipfile.ZipFile(stream, "a") as archive, archive.open("result.coef.npy", "w") as member:
        claim = {"descr": dtype, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(member, claim)
        member.write(tuned.best.coef.tobytes())
    with pytest.raises(ValueError, match="damaged"):
        fastreg.load(io.BytesIO(stream.getvalue()))


def test_a_file_of_the_other_byte_order_opens(tuned):
    swapped = {name: a.astype(a.dtype.newbyteorder()) for name, a in members(tuned).items()}
    assert_identical(openers(swapped)[0](), tuned)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_saving_to_a_pipe_writes_through_it(tuned, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        tuned.best.save(pipe)
        assert pipe.is_fifo()
        assert_identical(fastreg.load(reader), tuned.best)


def test_saving_to_a_device_keeps_it(tuned, tmp_path):
    try:
        os.mknod(device := tmp_path / "null", stat.S_IFCHR | 0o600, os.stat(os.devnull).st_rdev)
        device.write_bytes(b"")
    except AttributeError, PermissionError:
        pytest.skip("may not make a device")
    tuned.save(device)
    assert device.is_char_device()


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    header = json.dumps({"format": "fastreg", "version": 99}).encode()
    np.savez(tmp_path / "new.npz", header=np.frombuffer(header, np.uint8))
    with pytest.raises(ValueError, match="Upgrade fastreg"):
        fastreg.load(tmp_path / "new.npz")


@pytest.mark.parametrize("version", [1, 2])
def test_files_of_every_version_still_open(tuned, version):
    """These files are never regenerated. They hold `tuned`, its lasso path and its best fit."""
    files = (FIXTURES / f"v{version}_{kind}.npz" for kind in ("fit", "path", "cv"))
    fit, path, saved = map(fastreg.load, files)
    assert list(fit.feature_names) == NAMES and saved.by_l1_ratio.keys() == {0, 1}
    # A version 1 fit has no scales.
    assert_identical(
        dataclasses.replace(saved.best, _scales=None) if version == 1 else saved.best, fit
    )
    assert_identical(saved.by_l1_ratio[1].path, path)
    np.testing.assert_allclose(path.coefs, fastreg.path(X, Y, path.lams).coefs, atol=1e-8)
    np.testing.assert_allclose(saved.predict(FRAME), tuned.predict(FRAME), atol=1e-8)
    np.testing.assert_allclose(saved.to_frame(), tuned.to_frame(), atol=1e-8)


def test_progress_is_silent_unless_asked(capsys, monkeypatch):
    monkeypatch.setattr(fastreg._runtime.threads, "PROGRESS_DELAY", 0.0)
    fastreg.cv(X, Y)
    assert capsys.readouterr().err == ""
    fastreg.cv(X, Y, progress=True)
    assert "fastreg" in capsys.readouterr().err
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    fastreg.path(X, Y)
    assert "fastreg" in capsys.readouterr().err


def test_polars_integers_of_128_bits():
    X = np.random.default_rng(0).integers(0, 9, (20, 3))
    frame = pl.DataFrame(X, orient="row").cast(pl.Int128)
    assert np.array_equal(fastreg.fit(frame, X[:, 0], 0.1).coef, fastreg.fit(X, X[:, 0], 0.1).coef)
