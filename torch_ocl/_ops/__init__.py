"""The operators whose host code is Python. Importing this registers them."""

from . import (  # noqa: F401
    ctc,
    distance,
    distributions,
    embedding_bag,
    factories,
    fft,
    grid_sample,
    histogram,
    linalg,
    losses,
    normalization,
    ordering,
    patches,
    products,
    quantize,
    search,
    segments,
    selection,
    transformer,
    unique,
)
