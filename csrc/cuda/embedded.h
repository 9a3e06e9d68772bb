// The kernels' sources, which the build copies into the module (embed.py).
#pragma once

typedef struct {
  const char *path;  // From csrc/, as includes are written: "core/scalar.h".
  const char *hash;  // Of its text, and that of all the files that it includes.
  const char *text;
} EmbeddedFile;

extern const EmbeddedFile embedded_files[];
extern const int embedded_file_count;

// SHA-256 of every source under csrc/, in hexadecimal.
extern const char embedded_hash[];
