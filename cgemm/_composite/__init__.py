"""Calls with a `Quantized` or with groups that another library must see, made of simpler calls."""
