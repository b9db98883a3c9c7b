"""The CUDA engine's host side. The kernel is in the top-level `cuda/` folder."""
