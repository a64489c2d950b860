"""Makes an sdist, and one wheel that carries the library for several releases of torch."""
