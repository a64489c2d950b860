"""Connectionist temporal classification. A state is a target's label, or a blank beside one."""

import itertools
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from ._arguments import constants
from ._engines import Pointwise, check, count_to, floating, launcher, widened

Lengths = Sequence[int] | Tensor
_STATES = slice(constants.CTC_MARGIN, -constants.CTC_MARGIN)  # of a row of the lattice

_shares = Pointwise("after before loss", "-exp(after + before + loss)")
_finish = Pointwise(
    "slopes grad loss frames_left",
    "frames_left <= 0 ? (vec)0 : isinf(loss) ? impossible : slopes * grad",
    "impossible",
)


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
        classes = first.new_full((batch, 2 * longest + 1 + 2 * constants.CTC_MARGIN), blank)
        unused = count_to(longest, scores) >= self.labels[:, None]
        places = (first[:, None] + count_to(longest, scores)).masked_fill_(unused, 0)
        given = targets.to(scores.device).take(places).masked_fill_(unused, blank)
        classes[:, _STATES][:, 1::2] = given
        self.scores = widened(scores).transpose(0, 1)
        # A blank may be skipped only between different labels.
        self.skips = torch.zeros_like(classes, dtype=self.scores.dtype)
        self.skips[:, 2:].masked_fill_(classes[:, 2:] == classes[:, :-2], -torch.inf)
        self.classes = classes[:, None].expand(-1, time, -1)

    def walk(self, backward: bool) -> tuple[Tensor, Tensor]:
        """The losses, and the log chance of the paths up to or after each frame and state."""
        emitted = self.scores.gather(2, self.classes)
        paths, losses = torch.full_like(emitted, -torch.inf), emitted.new_empty(len(emitted))
        (batch, time, room), loads = paths.shape, 8 * paths.numel()
        walk = partial(launcher, "ctc.cl", "walk", group=128, vectors=True, BACKWARD=backward)
        run = walk(paths.dtype, batch, loads=loads)
        counts = dict(frame_counts=self.frames, label_counts=self.labels, time=time, room=room)
        run(paths=paths, losses=losses, emitted=emitted, skips=self.skips, **counts)
        return losses, paths[..., _STATES]


def _ctc_loss(
    scores: Tensor, targets: Tensor, frames: Lengths, labels: Lengths, blank: int, _: bool
) -> tuple[Tensor, Tensor]:
    losses, paths = _Problem(scores, targets, frames, labels, blank).walk(backward=False)
    return losses.to(scores.dtype), paths.contiguous()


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
    losses = losses[:, None, None]
    shares = _shares(after, before, losses)
    slopes = problem.scores.exp().scatter_add_(2, problem.classes[..., _STATES], shares)
    frames_left = problem.frames[:, None, None] - count_to(len(scores), scores)[:, None]
    impossible = 0 if zero_infinity else torch.nan
    slopes = _finish(slopes, grad[:, None, None], losses, frames_left, scalars=[impossible])
    return slopes.transpose(0, 1).to(scores.dtype)
