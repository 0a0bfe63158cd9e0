"""Datasets: the spec, the plan, building, publishing and reading."""
