// Buffers, which arrays share, and the pool that they come from. All of it needs the GIL.
#pragma once

#include "../python.h"
#include "../runtime.h"

enum class Access {
  kRead,
  kWrite,   // the interpreter's own
  kCommit,  // a variable's old value, which the last steps of a call may overwrite
};

// The header of some memory of the pool's. Elements follow it, unless they are a Python object's.
struct alignas(64) Buffer {
  Index references;
  int size_class;
  Access access;
  PyObject* object;
  bool is_input;

  char* memory() { return reinterpret_cast<char*>(this + 1); }
  Py_buffer& exported() { return *reinterpret_cast<Py_buffer*>(memory()); }
};

// Fresh pages are slow to touch, so memory is kept for the next call. There are four sizes to each
// power of two, and a large array may get up to twice its own.
class Pool {
#ifdef __SANITIZE_ADDRESS__
  static constexpr bool kKeeps = false;
#else
  static constexpr bool kKeeps = true;
#endif
  static constexpr int kClasses = 4 * 64;
  static constexpr Index kSmall = 64 << 10, kSpare = 8 << 20, kMostKept = 1 << 30,
                         kHugePage = 2 << 20;
  std::vector<Buffer*> kept[kClasses];
  Index kept_bytes = 0, used_bytes = 0, most_used = 0;

  static int class_of(Index bytes) {
    const int top = 63 - __builtin_clzll(std::max<Index>(bytes, 256) - 1);
    return 4 * top + int((std::max<Index>(bytes, 256) - 1) >> (top - 2) & 3);
  }

  // What is kept and what is in use stay close to the most that has been in use.
  void make_room() {
    for (int c = kClasses - 1; c >= 0 && kept_bytes + used_bytes > most_used * 3 / 2 + kSpare;) {
      if (kept[c].empty()) {
        --c;
        continue;
      }
      std::free(kept[c].back());
      kept[c].pop_back();
      kept_bytes -= bytes_of(c);
    }
  }

  Buffer* allocate(Index bytes) {
    void* memory;
    if (posix_memalign(&memory, 64, sizeof(Buffer) + bytes)) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
    if (bytes >= 2 * kHugePage) {
      const auto first = round_up(reinterpret_cast<Index>(memory), 4096);
      madvise(reinterpret_cast<void*>(first), bytes - 4096, MADV_HUGEPAGE);
    }
#endif
    return static_cast<Buffer*>(memory);
  }

 public:
  static Index bytes_of(int size_class) {
    return Index(5 + size_class % 4) << (size_class / 4 - 2);
  }

  Buffer* take(Index bytes) {
    const int least = class_of(bytes);
    int size_class = least;
    while (kept[size_class].empty() && size_class < least + 4 * (bytes > kSmall)) ++size_class;
    Buffer* buffer;
    if (kept[size_class].empty()) {
      size_class = least;
      buffer = allocate(kKeeps ? bytes_of(size_class) : bytes);
      most_used = std::max(most_used, used_bytes += bytes_of(size_class));
      make_room();
    } else {
      buffer = kept[size_class].back();
      kept[size_class].pop_back();
      kept_bytes -= bytes_of(size_class);
      most_used = std::max(most_used, used_bytes += bytes_of(size_class));
    }
    *buffer = {1, size_class, Access::kWrite, nullptr, false};
    return buffer;
  }

  void give_back(Buffer* buffer) {
    if (PyObject* object = buffer->object) {
      PyBuffer_Release(&buffer->exported());
      Py_DecRef(object);
    }
    const Index bytes = bytes_of(buffer->size_class);
    used_bytes -= bytes;
    if (!kKeeps || kept_bytes + bytes > kMostKept) return std::free(buffer);
    kept[buffer->size_class].push_back(buffer);
    kept_bytes += bytes;
  }
};

// It is never destroyed, as Python may let go of an array after this library's destructors ran.
inline Pool& pool = *new Pool;
