"""MicroOpGraph to MicroGraph: micro-ops are cut, gathered into tasks, and joined by tokens."""
