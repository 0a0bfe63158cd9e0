"""Fitting statistics and vocabularies, or carrying them on from the version before."""
