"""Matrix products on cgemm's own GPU and CPU kernels."""
