import numpy as np
import pytest
from scipy import sparse, stats

from sway.stats.sign_flips import max_sign_flip_p


def test_one_row_gives_the_sign_test():
    row = np.array([[1.0] * 14 + [-1.0] * 6 + [0.0] * 5])
    (p,) = max_sign_flip_p([sparse.csr_array(row)], np.random.default_rng(0), 0.0005)
    assert p[0] == pytest.approx(stats.binomtest(14, 20).pvalue, abs=0.01)


def test_false_alarms_stay_within_alpha_and_a_real_change_is_found():
    rng, alarms, found = np.random.default_rng(0), 0, 0
    for _ in range(200):
        shared = rng.choice([-1.0, 0, 1], 40)
        few, many = (
            np.where(rng.random((rows, 40)) < 0.3, shared, rng.choice([-1.0, 0, 1], (rows, 40)))
            for rows in (3, 60)
        )
        families = [sparse.csr_array(few), sparse.csr_array(many), sparse.csr_array((0, 40))]
        alarms += np.concatenate(max_sign_flip_p(families, rng, 0.1)).min() <= 0.1
    for _ in range(5):
        few[0, :30] = 1
        found += max_sign_flip_p([sparse.csr_array(few), families[1]], rng, 0.01)[0][0] <= 0.01
    assert 3 <= alarms <= 20
    assert found == 5
