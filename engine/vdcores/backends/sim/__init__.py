"""The simulator: predicted time, and values on request, from the bytes that the GPU runs."""
