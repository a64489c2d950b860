import pytest
import torch
from expecttest import assert_expected_inline
from helpers import message_of, run_code

# Format version 1, for seed 7 after two calls. Every later release must read these bytes.
STATE_1 = (
    b"OCLR" + (1).to_bytes(4, "little") + (7).to_bytes(8, "little") + (2).to_bytes(8, "little")
)


def draw(**how):
    return torch.rand(99, device="ocl", **how).tolist()


def test_seeds_replay():
    torch.manual_seed(7)
    first = draw()
    assert draw() != first
    torch.ocl.manual_seed(7)
    assert draw() == first == draw(generator=torch.Generator("ocl").manual_seed(7))
    torch.ocl.seed()
    assert torch.ocl.initial_seed() != 7
    torch.manual_seed(-1)
    assert torch.ocl.initial_seed() == torch.initial_seed()


def test_state_of_format_version_1():
    torch.manual_seed(7)
    third = [draw() for _ in range(3)][-1]
    torch.manual_seed(1)
    torch.ocl.set_rng_state(torch.tensor(list(STATE_1), dtype=torch.uint8))
    assert bytes(torch.ocl.get_rng_state()) == STATE_1
    assert draw() == third


def test_a_foreign_state_is_refused_and_changes_nothing():
    before = torch.ocl.get_rng_state()
    newer = before.clone()
    newer[4] = 9
    assert_expected_inline(
        message_of(RuntimeError, torch.ocl.set_rng_state, newer),
        """This RNG state has format version 9, and this torch-ocl reads version 1. Upgrade torch-ocl.""",
    )
    assert_expected_inline(
        message_of(RuntimeError, torch.ocl.set_rng_state, before[:16]),
        """This is not the RNG state of an ocl generator: expected the 24 bytes from torch.ocl.get_rng_state(), but got 16 other bytes""",
    )
    assert torch.ocl.get_rng_state().equal(before)


def test_each_device_has_its_own(second_device):
    states = torch.ocl.get_rng_state_all()
    torch.rand(3, device=second_device)
    assert torch.ocl.get_rng_state(0).equal(states[0])
    assert not torch.ocl.default_generators[1].get_state().equal(states[1])
    torch.ocl.set_rng_state_all(states)
    assert torch.ocl.get_rng_state(1).equal(states[1])


def test_a_cpu_generator_is_refused():
    with pytest.raises(RuntimeError, match="'ocl' device type for generator but found 'cpu'"):
        draw(generator=torch.Generator())


def test_saving_and_restoring_the_state_starts_no_driver():
    code = """
        torch.manual_seed(3)
        state = torch.ocl.get_rng_state()
        torch.ocl.manual_seed(4)
        torch.ocl.set_rng_state(state)
        print(torch_ocl._C.started(), torch.rand(2, device="ocl").tolist())
    """
    torch.manual_seed(3)
    assert run_code(code) == f"False {torch.rand(2, device='ocl').tolist()}\n"
