import random
from collections import Counter

import pytest
from scipy.stats import binomtest
from sklearn.metrics import accuracy_score, cohen_kappa_score, f1_score

from nbprovider.bulk.scoring.metrics import FAILED, mcnemar, measure


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(4))
def test_the_scores_are_scikit_learns(seed):
    rng = random.Random(seed)
    for _ in range(40):
        labels, skill, failing = rng.randint(1, 6), rng.choice([0, 0.5, 0.9, 1]), rng.choice([0, 0, 0.3, 1])
        truth = [rng.randrange(labels) for _ in range(rng.choice([1, 2, 7, 200]))]
        answers = [one if rng.random() < skill else rng.randrange(labels + 1) for one in truth]
        answers = [-1 if rng.random() < failing else one for one in answers]
        ours = measure(Counter(zip(truth, [FAILED if one < 0 else one for one in answers], strict=True)))

        assert ours.accuracy == pytest.approx(accuracy_score(truth, answers))
        classes = sorted({*truth, *answers} - {-1})
        assert ours.f1 == pytest.approx(f1_score(truth, answers, labels=classes, average="macro"))
        kappa = float("nan") if ours.kappa is None else ours.kappa
        assert kappa == pytest.approx(cohen_kappa_score(truth, answers), nan_ok=True)
        right = round(ours.accuracy * len(truth))
        interval = binomtest(right, len(truth)).proportion_ci(method="wilson")
        assert (ours.low, ours.high) == pytest.approx(tuple(interval))
        assert 0 <= ours.low <= ours.accuracy <= ours.high <= 1


@pytest.mark.parametrize("counts", [(1, 0), (6, 0), (3, 3), (2, 11), (40, 25), (50_400, 49_600)])
def test_the_paired_test_is_scipys(counts):
    assert mcnemar(*counts) == pytest.approx(binomtest(counts[0], sum(counts)).pvalue)
