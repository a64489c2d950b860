import torch
from helpers import check, random


def test_histc_takes_integers_as_cuda_does():
    x = torch.randint(8, (1000,), dtype=torch.int32)
    assert x.to("ocl").histc(8, 0, 7).cpu().equal(x.bincount().int())


def test_many_values():
    x, edges = random(50_000), random(300).sort().values
    check(lambda x: x.histc(7, -2, 2), x, exact=True)
    check(lambda x, e: torch.histogram(x, e, weight=x.abs(), density=True), x, edges)
    check(lambda i, w: (i.bincount(), i.bincount(w)), torch.randint(5000, x.shape), x, exact=True)
