"""Drives every array operation against NumPy. docs/numpy.md describes the method."""
