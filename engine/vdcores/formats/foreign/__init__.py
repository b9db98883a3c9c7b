"""Graphs in the formats of other tools: a reader for each, and one way from any of them to a scenario."""
