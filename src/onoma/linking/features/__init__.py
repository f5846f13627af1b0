"""The feature row of the linker, and the kernels that compute each group of features."""
