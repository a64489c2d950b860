import pytest
import torch
from helpers import check, laid_out, random, shapes
from hypothesis import given, settings
from hypothesis import strategies as st


@settings(max_examples=40)
@given(st.data(), shapes(40_000).filter(len), st.sampled_from([None, "ortho", "forward"]))
def test_any_layout(data, shape, norm):
    dims = data.draw(st.lists(st.integers(0, len(shape) - 1), min_size=1, unique=True))
    sizes = [shape[d] for d in dims]
    x = data.draw(laid_out(shape))
    check(
        lambda x: torch.fft.irfftn(torch.fft.rfftn(x, dim=dims, norm=norm).square(), sizes, dims), x
    )
    check(
        lambda z: torch.fft.ifftn(z.conj(), dim=dims, norm=norm),
        data.draw(laid_out(shape, torch.complex64)),
    )


@pytest.mark.parametrize("length", [2**18, 2 * 3 * 5 * 7 * 11 * 13, 100_003])
def test_long_transforms(length):
    check(torch.fft.fft, random(length, dtype=torch.complex64))


def test_float64_keeps_its_digits():
    check(torch.fft.fft2, random(24, 1009, dtype=torch.complex128))


def test_a_spectrogram_and_its_gradient():
    def spectrogram(x):
        return torch.stft(
            x, 400, 160, window=torch.hann_window(400).to(x), return_complex=True
        ).abs()

    check(spectrogram, random(2, 4000), grad=True)


@pytest.mark.parametrize("length", [2, 4, 6, 122, 134, 2048, 4100, 2**17])
def test_real_lines_of_even_length(length):
    check(torch.fft.rfft, random(3 * length + 1)[1:].view(3, length))
    check(torch.fft.irfft, random(3, length // 2 + 1, dtype=torch.complex64))
