import rankcheck
from mylib.dist import evaluation_share


def test_evaluation_sees_each_sample_once() -> None:
    rankcheck.check("sampler", evaluation_share, remainder="exact", cases=200, max_world=4)
