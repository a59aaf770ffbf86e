import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning

from tinygrad_mlp.classics import ART1, FuzzyART

DIGITS = 1 * (load_digits().data[:120] > 7)
POINTS = np.random.default_rng(0).uniform(size=(120, 3))


def search_and_reset(X, rho, alpha, beta, passes):
    """The papers' procedure: try each category in order of choice, and reset on a mismatch."""
    templates, labels = [], []
    for x in [*X] * passes:
        overlaps = [np.minimum(x, w) for w in templates]
        choices = [o.sum() / (alpha + w.sum()) for o, w in zip(overlaps, templates, strict=True)]
        for j in np.argsort(np.negative(choices), kind="stable"):
            if overlaps[j].sum() / x.sum() >= rho:
                templates[j] = beta * overlaps[j] + (1 - beta) * templates[j]
                break
        else:
            j = len(templates)
            templates.append(x)
        labels.append(j)
    return labels[-len(X) :], np.array(templates)


@pytest.mark.parametrize("rho", [0.3, 0.6, 0.9])
def test_art1_follows_the_paper(rho):
    model = ART1(rho).fit(DIGITS)
    labels, templates = search_and_reset(DIGITS, rho, 1, 1, model.n_iter_)
    assert model.labels_.tolist() == labels
    assert np.array_equal(model.weights_, templates)


@pytest.mark.parametrize(("rho", "beta"), [(0.5, 1), (0.8, 1), (0.7, 0.6)])
def test_fuzzy_art_follows_the_paper(rho, beta):
    model = FuzzyART(rho, beta=beta, bounds=(0, 1)).fit(POINTS)
    coded = np.hstack([POINTS, 1 - POINTS])
    labels, templates = search_and_reset(coded, rho, 0.001, beta, model.n_iter_)
    assert model.labels_.tolist() == labels
    assert np.allclose(model.weights_, templates)


def test_the_clusters_are_artlibs():
    """The sizes of the clusters that artlib 0.1.12 finds in one pass."""
    fuzzy = FuzzyART(0.6).partial_fit(load_iris().data)
    assert np.bincount(fuzzy.labels_).tolist() == [49, 5, 46, 19, 28, 3]
    binary = ART1(0.5, complement=True, cautious=True).partial_fit(DIGITS)
    assert np.bincount(binary.labels_).tolist() == [30, 9, 15, 10, 8, 7, 6, 9, 8, 5, 4, 5, 4]


@pytest.mark.parametrize(("kind", "X"), [(ART1, DIGITS), (FuzzyART, POINTS)])
def test_vigilance_refines_the_categories_and_they_become_stable(kind, X):
    models = [kind(rho).fit(X) for rho in (0, 0.5, 0.8, 1)]
    counts = [model.n_categories_ for model in models]
    assert counts[0] == 1 < counts[1] < counts[2] < counts[3] == len(np.unique(X, axis=0))
    for model in models:
        labels, weights = model.labels_, model.weights_
        assert np.array_equal(model.predict(X), labels)
        assert np.array_equal(model.partial_fit(X[::-1]).weights_, weights)
    with pytest.warns(ConvergenceWarning):
        kind(max_iter=1).fit(X)


def test_something_new_gets_a_category_and_the_old_are_kept():
    model, far = FuzzyART(0.8).fit(POINTS), [[5.0, 5.0, 5.0]]
    labels, count = model.labels_, model.n_categories_
    assert model.predict(far).tolist() == [-1]
    assert model.partial_fit(far).predict(far).tolist() == [count]
    assert np.array_equal(model.predict(POINTS), labels)


def test_boxes_hold_their_rows_and_respect_vigilance():
    model = FuzzyART(0.8, bounds=(0, 10)).fit(10 * POINTS)
    low, high = model.boxes_[model.labels_].transpose(1, 0, 2)
    assert np.allclose(np.clip(10 * POINTS, low, high), 10 * POINTS)
    assert (high - low).mean(axis=1).max() <= 2


def test_blank_patterns_share_a_category_of_their_own():
    assert ART1(cautious=True).fit_predict([[0, 0], [1, 0], [0, 0]]).tolist() == [0, 1, 0]


def test_templates_are_shown_as_pictures():
    model = ART1(0.3).fit(DIGITS)
    assert np.array_equal(model.plot((8, 8)).images[2].get_array().ravel(), model.weights_[2])
    plt.close()


def test_rows_that_arrive_one_at_a_time_are_coded_as_a_table_is():
    binary, fuzzy = ART1(0.6), FuzzyART(bounds=(0, 1))
    for digit, point in zip(DIGITS, POINTS, strict=True):
        binary.partial_fit([255 * digit])
        fuzzy.partial_fit([point])
    assert np.array_equal(binary.weights_, ART1(0.6).partial_fit(DIGITS).weights_)
    assert np.allclose(fuzzy.weights_, FuzzyART(bounds=(0, 1)).partial_fit(POINTS).weights_)
    with pytest.raises(ValueError, match="Give bounds"):
        FuzzyART().partial_fit(POINTS[:1])
