import numpy as np
import pytest

from vdcores.errors import InputError
from vdcores.generation.sampling import Sampling

CHANCES = np.array([0.05, 0.4, 0.1, 0.3, 0.15])
DRAWS = (np.arange(1000) + 0.5) / 1000


def picks(sampling, logits, draws=DRAWS, xp=np):
    logits, draws = xp.asarray(logits, np.float32), xp.asarray(draws)
    return [int(sampling.pick(logits, draws[n : n + 1], xp)[0]) for n in range(len(draws))]


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({"temperature": 1}, CHANCES),
        ({"temperature": 0.5}, CHANCES**2),
        ({"temperature": 1e-320}, [0, 1, 0, 0, 0]),
        ({"top_k": 2}, CHANCES * [0, 1, 0, 1, 0]),
        ({"top_k": 10**30, "top_p": 1}, CHANCES),
        ({"top_p": 0.75}, CHANCES * [0, 1, 0, 1, 1]),
        ({"top_p": 1e-9}, [0, 1, 0, 0, 0]),
        ({"top_k": 3, "top_p": 0.75}, CHANCES * [0, 1, 0, 1, 0]),  # the share is of what top-k leaves
        ({"temperature": 0.5, "top_p": 0.75}, CHANCES**2 * [0, 1, 0, 1, 0]),
    ],
    ids=str,
)
def test_tokens_come_as_often_as_they_should(options, weights):
    shares = np.bincount(picks(Sampling.of(**options), np.log(CHANCES) + 100), minlength=5) / len(DRAWS)
    np.testing.assert_allclose(shares, np.divide(weights, sum(weights)), atol=1 / len(DRAWS))


@pytest.mark.parametrize("cut", [{}, {"top_p": 1}])
def test_the_extreme_draws_never_give_an_impossible_token(cut):
    assert picks(Sampling.of(temperature=1, **cut), [-np.inf, 0, 0, -1e4], [2**-53, 1]) == [1, 2]


@pytest.mark.parametrize("cut", [{}, {"top_k": 2, "top_p": 0.5}])
@pytest.mark.parametrize("logits", [[0, np.nan, 1], [0, np.inf, 1], [-np.inf] * 3])
def test_broken_logits_still_give_a_token_that_exists(logits, cut):
    assert set(picks(Sampling.of(temperature=1, **cut), logits, [0.1, 1])) <= {0, 1, 2}


def test_greedy_unless_asked_otherwise():
    assert Sampling.of(temperature=None, top_k=None, seed=3).greedy
    assert Sampling.of(temperature=0, top_k=5).greedy
    assert not Sampling.of(top_k=5).greedy


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("temperature", -0.1),
        ("temperature", float("nan")),
        ("temperature", float("inf")),
        ("top_k", 0),
        ("top_k", 2.5),
        ("top_p", 0),
        ("top_p", 90),
        ("seed", -1),
    ],
)
def test_bad_values_are_named(name, value):
    with pytest.raises(InputError, match=f"{name}: should be"):
        Sampling.of(**{name: value})


@pytest.mark.gpu
@pytest.mark.parametrize("cut", [{}, {"top_k": 50}, {"top_p": 0.9}], ids=str)
def test_cupy_picks_what_numpy_does(cut):
    import cupy

    logits = np.round(3 * np.random.default_rng(0).standard_normal(128_256), 1)  # with many ties
    sampling = Sampling.of(temperature=0.8, seed=0, **cut)
    assert picks(sampling, logits, sampling.draws(20), cupy) == picks(sampling, logits, sampling.draws(20))
