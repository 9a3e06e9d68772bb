"""What is found on this machine: NVRTC, the kernel cache, and the report of them."""
