// What a library needs to define the functions that plan_calls.py calls.
#pragma once

#include "arguments.h"

#define EXPORT extern "C" __attribute__((visibility("default"))) int

// Runs `body` on at most `threads` threads. The result is 1 if it ran out of memory.
template <class Body>
int guarded(int threads, Body body) {
  thread_limit = threads;
  try {
    body();
    return 0;
  } catch (const std::bad_alloc&) {
    return 1;
  }
}
