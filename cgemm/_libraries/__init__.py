"""Other libraries' classes and versions, and the arrays that they keep in files."""
