"""JAX. Importing this package does not import that library."""
