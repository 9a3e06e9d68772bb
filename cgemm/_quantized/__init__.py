"""`Quantized`: its members, and reading checkpoints. The arithmetic is in csrc/core/coding.h."""
