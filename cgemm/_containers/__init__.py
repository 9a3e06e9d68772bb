"""Operands that are more than an array in memory: frames, labelled arrays, and arrays in files."""
