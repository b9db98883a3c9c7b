"""Graphs that Python code compiles and calls with its own arrays, weights and kernels."""
