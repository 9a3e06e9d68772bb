"""The parts of a call that are written in Python, whichever library its operands come from."""
