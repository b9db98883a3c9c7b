"""Tensor graphs: what a workload computes, before any choice of tiles or SMs."""
