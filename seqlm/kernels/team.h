// The threads of a kernel, and what they do when other processes have the cores.
#pragma once

#include <sched.h>

#include <atomic>
#include <chrono>
#include <thread>

#ifdef _OPENMP
#include <omp.h>
#endif

#include "runtime.h"

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

inline thread_local int thread_limit = 1 << 30;

// How many threads to give `work` operations, if each is to have at least `share` of them.
inline int threads_for(double work, double share) {
#ifdef _OPENMP
  const int wanted = int(std::min<double>(work / share, std::min(thread_limit, omp_get_max_threads())));
  return wanted > 1 ? std::min(wanted, omp_get_num_procs()) : 1;  // the affinity may have changed
#else
  return 1;
#endif
}

// A thread that waits longer than an uneven share of work would explain gives its core away, as
// its partner may need it.
class Barrier {
  alignas(64) std::atomic<int> arrived{0};
  alignas(64) std::atomic<unsigned> round{0};

 public:
  alignas(64) Clock::duration first_rank_s_wait{};

  void wait(int rank, int size) {
    const unsigned mine = round.load(std::memory_order_relaxed);
    if (arrived.fetch_add(1, std::memory_order_acq_rel) + 1 == size) {
      arrived.store(0, std::memory_order_relaxed);
      return round.store(mine + 1, std::memory_order_release);
    }
    const auto start = Clock::now();
    Clock::duration waited{};
    while (round.load(std::memory_order_acquire) == mine) {
      waited = Clock::now() - start;
      if (waited > 2ms) std::this_thread::sleep_for(50us);
      else if (waited > 50us) std::this_thread::yield();
    }
    if (rank == 0) first_rank_s_wait += Clock::now() - start;
  }
};

struct Team {
  int rank, size;
  Range share(Index length, Index grain = 1) const { return part(length, rank, size, grain); }
};

// A team whose members all run at once, and so can wait for each other.
struct Lockstep : Team {
  Barrier& barrier;
  void wait() const {
    if (size > 1) barrier.wait(rank, size);
  }
};

// A thread that has lost its core to another process keeps its team waiting for milliseconds. Once
// teams have lost more than a few, the caller works alone for many times as long. A rare loss is
// forgotten.
class Crowding {
  static constexpr int kPenalty = 16;
  static constexpr Clock::duration kForgiven = kPenalty * 4ms, kLongest = 2s;
  static inline thread_local Clock::time_point forgotten_at, alone_until;

 public:
  static bool is_high() { return Clock::now() < alone_until; }

  static void note(Clock::duration lost, Clock::time_point now) {
    if (lost < 200us) return;  // which waking a thread can take
    forgotten_at = std::min(std::max(forgotten_at, now) + kPenalty * lost, now + kLongest);
    if (forgotten_at > now + kForgiven) alone_until = forgotten_at;
  }
};

// Under OMP_PROC_BIND, OpenMP binds the calling thread for good. All the threads of a server, and
// the processes that they start, would end up on the first core.
class KeepAffinity {
#if defined(_OPENMP) && defined(CPU_SETSIZE)
  cpu_set_t saved;
  const bool bound = omp_get_proc_bind() && !sched_getaffinity(0, sizeof saved, &saved);

 public:
  ~KeepAffinity() {
    if (bound) sched_setaffinity(0, sizeof saved, &saved);
  }
#endif
};

// Runs `body` once on each of at most `threads` threads.
template <class Body>
void on_a_team(int threads, Body body) {
  Barrier barrier;
#ifdef _OPENMP
  if (threads > 1 && !Crowding::is_high()) {
    [[maybe_unused]] KeepAffinity keep;
    const auto start = Clock::now();
    Clock::duration alone{};  // what one thread would have taken
#pragma omp parallel num_threads(threads)
    {
      const auto begun = Clock::now();
      const Lockstep team{{omp_get_thread_num(), omp_get_num_threads()}, barrier};
      body(team);
      team.wait();  // or OpenMP's own barrier would spin
      if (team.rank == 0) alone = (Clock::now() - begun - barrier.first_rank_s_wait) * team.size;
    }
    const auto end = Clock::now();
    return Crowding::note(end - start - alone, end);
  }
#endif
  body(Lockstep{{0, 1}, barrier});
}

// Runs `body` for each of so many `ranks`, so its results are the same on any number of threads.
template <class Body>
void for_each_rank(int ranks, Body body) {
  on_a_team(ranks, [&](Team team) {
    for (int rank = team.rank; rank < ranks; rank += team.size) body(Team{rank, ranks});
  });
}

// Denormal numbers take a hundred times longer, and decaying gradients are full of them.
class FlushDenormals {
#if defined(__SSE__)
  const unsigned saved = _mm_getcsr();

 public:
  FlushDenormals() { _mm_setcsr(saved | 0x8040); }
  ~FlushDenormals() { _mm_setcsr(saved); }
#endif
};

// `for_each_rank` for a kernel.
template <class Body>
void in_parallel(int ranks, Body body) {
  for_each_rank(ranks, [&](Team team) {
    [[maybe_unused]] const FlushDenormals flush;
    body(team);
  });
}

// `on_a_team` for a kernel, whose results must not depend on the size of the team.
template <class Body>
void in_lockstep(int threads, Body body) {
  on_a_team(threads, [&](Lockstep team) {
    [[maybe_unused]] const FlushDenormals flush;
    body(team);
  });
}
