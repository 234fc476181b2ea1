"""Running and training small dense networks in loops that numba compiles."""
