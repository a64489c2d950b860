"""Connectionist temporal classification. A state is a target's label, or a blank beside one."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from ._engines import check, count_to, floating, launcher, widened

Lengths = Sequence[int] | Tensor


class _Problem:
    def __init__(
        self, scores: Tensor, targets: Tensor, frames: Lengths, labels: Lengths, blank: int
    ) -> None:
        floating(scores)
        frames, labels = (n.tolist() if isinstance(n, Tensor) else n for n in (frames, labels))
        check(scores.numel(), "log_probs tensor must not be empty")
        check(
            scores.dim() == 3 and targets.dim() in (1, 2),
            "ctc_loss: expected 3-D log_probs and 1-D or 2-D targets",
        )
        time, batch, classes = scores.shape
        check(0 <= blank < classes, "blank must be in label range")
        for name, lengths in (("input_lengths", frames), ("target_lengths", labels)):
            check(len(lengths) == batch, f"{name} must be of size batch_size")
            check(
                min(lengths) >= 0,
                f"Expected {name} to have value at least 0, but got value {min(lengths)}",
            )
        check(
            max(frames) <= time,
            f"Expected input_lengths to have value at most {time}, but got value {max(frames)}",
        )
        longest = max(labels)
        if targets.dim() == 1:
            check(
                len(targets) == sum(labels),
                f"Expected {sum(labels)} targets, the sum of target_lengths, but got "
                f"{len(targets)}",
            )
            starts = [0, *itertools.accumulate(labels[:-1])]
        else:
            check(
                len(targets) == batch and targets.size(1) >= longest,
                f"Expected targets of size {batch} at dimension 0 and at least {longest} at "
                f"dimension 1, but got {list(targets.shape)}",
            )
            starts = [row * targets.size(1) for row in range(batch)]
        self.frames, self.labels, first = torch.tensor(
            [frames, labels, starts], device=scores.device
        )
        self.classes = first.new_full((batch, 2 * longest + 1), blank)
        unused = count_to(longest, scores) >= self.labels[:, None]
        places = (first[:, None] + count_to(longest, scores)).masked_fill_(unused, 0)
        self.classes[:, 1::2] = targets.to(scores.device).take(places).masked_fill_(unused, blank)
        self.classes = self.classes[:, None].expand(-1, time, -1)
        self.scores = widened(scores).transpose(0, 1)

    def walk(self, backward: bool) -> tuple[Tensor, Tensor]:
        """The losses, and the log chance of the paths up to or after each frame and state."""
        emitted = self.scores.gather(2, self.classes)
        paths, losses = torch.full_like(emitted, -torch.inf), emitted.new_empty(len(emitted))
        (batch, time, room), loads = paths.shape, 8 * paths.numel()
        run = launcher(
            "ctc.cl", "walk", paths.dtype, batch, group=256, loads=loads, BACKWARD=backward
        )
        counts = dict(frame_counts=self.frames, label_counts=self.labels, time=time, room=room)
        run(paths=paths, losses=losses, emitted=emitted, classes=self.classes, **counts)
        return losses, paths


def _ctc_loss(
    scores: Tensor, targets: Tensor, frames: Lengths, labels: Lengths, blank: int, _: bool
) -> tuple[Tensor, Tensor]:
    losses, paths = _Problem(scores, targets, frames, labels, blank).walk(backward=False)
    return losses.to(scores.dtype), paths


def _ctc_loss_backward(
    grad: Tensor,
    scores: Tensor,
    targets: Tensor,
    frames: Lengths,
    labels: Lengths,
    _losses: Tensor,
    before: Tensor,
    blank: int,
    zero_infinity: bool,
) -> Tensor:
    """As in PyTorch, this is the gradient for scores that come from a log_softmax."""
    problem = _Problem(scores, targets, frames, labels, blank)
    losses, after = problem.walk(backward=True)
    impossible = losses.isinf()[:, None, None]
    shares = after.add_(before).add_(losses[:, None, None]).exp_()
    slopes = problem.scores.exp().scatter_add_(2, problem.classes, shares.neg_())
    slopes.mul_(grad[:, None, None]).masked_fill_(impossible, 0 if zero_infinity else torch.nan)
    past_the_end = count_to(len(scores), scores) >= problem.frames[:, None]
    return slopes.masked_fill_(past_the_end[..., None], 0).transpose(0, 1).to(scores.dtype)
