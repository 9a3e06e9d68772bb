"""Runs the products of programs that never mention cgemm."""
