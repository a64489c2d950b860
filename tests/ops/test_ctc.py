import torch
import torch.nn.functional as F
from helpers import check, random


def test_ctc_over_more_states_than_a_work_group():
    def loss(x, labels):
        return F.ctc_loss(
            x.log_softmax(2), labels, [400, 390, 50], [150, 0, 140], zero_infinity=True
        )

    check(loss, random(400, 3, 9, dtype=torch.float64), torch.randint(1, 9, (290,)), grad=True)
