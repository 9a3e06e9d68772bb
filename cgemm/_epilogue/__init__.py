"""From an epilogue, as the user wrote it, to a program."""
