// For a program whose arguments are files: each is read into a block of exactly its size, so that a sanitizer sees any
// access beyond it, and is written back at the end.
#pragma once

#include <stdio.h>
#include <stdlib.h>

struct Buffers {
  int count;
  char** paths;
  void* data[256];
  long bytes[256];

  Buffers(int count, char** paths) : count(count), paths(paths) {
    for (int i = 0; i < count; i++) {
      FILE* file = fopen(paths[i], "rb");
      fseek(file, 0, SEEK_END), bytes[i] = ftell(file), rewind(file);
      if (posix_memalign(data + i, 64, bytes[i]) || long(fread(data[i], 1, bytes[i], file)) != bytes[i]) abort();
      fclose(file);
    }
  }

  ~Buffers() {
    for (int i = 0; i < count; i++) {
      FILE* file = fopen(paths[i], "wb");
      fwrite(data[i], 1, bytes[i], file), fclose(file), free(data[i]);
    }
  }
};
