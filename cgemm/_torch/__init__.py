"""PyTorch. Importing this package, or its module `compiler`, does not import that library."""
