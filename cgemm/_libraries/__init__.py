"""Other libraries' classes and versions, and the arrays of those that need no package of their own."""
