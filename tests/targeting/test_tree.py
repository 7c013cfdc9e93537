from itertools import product

import numpy as np
import pandas as pd
import pytest

from liftline.targeting import PolicyTree
from tests.simulate import customers
from tests.targeting.linear_programme import total


@pytest.mark.parametrize("seed", range(4))
def test_depth_two_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.integers(4, size=(120, 3)), columns=list("abc"))
    gains = pd.DataFrame(rng.normal(size=(120, 2)), columns=["small", "large"])
    splits = [(X[name] <= cut).to_numpy() for name, cut in product(X, range(4))]

    def best(rows, depth):
        if not depth:
            return max(0, *gains.to_numpy()[rows].sum(axis=0))
        return max(best(rows & s, depth - 1) + best(rows & ~s, depth - 1) for s in splits)

    chosen = PolicyTree(depth=2, min_share=0).fit(X, gains).predict(X)
    assert total(gains, chosen) == pytest.approx(best(np.ones(120, bool), 2))


def test_rules_read_as_they_apply():
    X = customers(3000, np.random.default_rng(0))
    gains = pd.DataFrame({"email": np.where((X.channel == "app") == X.member, 1.0, -1.0)})
    tree = PolicyTree().fit(X, gains)
    assert (tree.predict(X).notna() == (gains.email > 0)).all()
    assert "if channel = app and member > 0: email" in str(tree).splitlines()
    assert str(PolicyTree().fit(X, gains - 5)) == "always: no offer"


def test_the_order_of_the_rows_hides_no_split():
    X = pd.DataFrame({"member": np.arange(30_000) % 2})
    tree = PolicyTree(depth=1).fit(X, pd.DataFrame({"email": 1 - 2 * X.member}))
    assert "if member <= 0: email" in str(tree)
