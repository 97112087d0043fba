// Vectors of the widest kind that the CPU has, and the few functions that the kernels need of them.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#if defined(__SSE__)
#include <immintrin.h>
#endif

#define INLINE inline __attribute__((always_inline))

using Index = std::int64_t;

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64, kRegisters = 32;
#elif defined(__AVX__)
constexpr int kVectorBytes = 32, kRegisters = 16;
#elif defined(__aarch64__)
constexpr int kVectorBytes = 16, kRegisters = 32;
#else
constexpr int kVectorBytes = 16, kRegisters = 16;
#endif

template <class T>
struct VectorOf {
  typedef T type __attribute__((vector_size(kVectorBytes)));
};
template <class T>
using Vec = typename VectorOf<T>::type;
template <class T>
using Bits = Vec<std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>>;
template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T>
INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};
}

template <class T>
INLINE Vec<T> load(const T* from) {
  Vec<T> v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

template <class T>
INLINE void store(T* to, Vec<T> v) {
  std::memcpy(to, &v, sizeof v);
}

#if defined(__AVX2__) && !defined(__AVX512F__)
INLINE __m256i first_words(Index count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(int(count)), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
#endif

// Loads at most `count` elements. The other lanes are zero.
template <class T>
INLINE Vec<T> load(const T* from, Index count) {
  if (count >= kLanes<T>) return load(from);
#if defined(__AVX512F__)
  return (Vec<T>)_mm512_maskz_loadu_epi32((1u << count * sizeof(T) / 4) - 1, from);
#elif defined(__AVX2__)
  return (Vec<T>)_mm256_maskload_ps((const float*)from, first_words(count * sizeof(T) / 4));
#else
  Vec<T> v{};
  std::memcpy(&v, from, count * sizeof(T));
  return v;
#endif
}

// Stores at most `count` elements.
template <class T>
INLINE void store(T* to, Vec<T> v, Index count) {
  if (count >= kLanes<T>) return store(to, v);
#if defined(__AVX512F__)
  _mm512_mask_storeu_epi32(to, (1u << count * sizeof(T) / 4) - 1, (__m512i)v);
#elif defined(__AVX2__)
  _mm256_maskstore_ps((float*)to, first_words(count * sizeof(T) / 4), (__m256)v);
#else
  std::memcpy(to, &v, count * sizeof(T));
#endif
}

// Alternates the lanes of `a` and `b`, from lane `First` of each.
template <class T, int First, int... Lane>
INLINE Vec<T> interleave(Vec<T> a, Vec<T> b, std::integer_sequence<int, Lane...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, (First + Lane / 2 + Lane % 2 * kLanes<T>)...);
#else
  return __builtin_shuffle(a, b, Bits<T>{(First + Lane / 2 + Lane % 2 * kLanes<T>)...});
#endif
}

template <class T>
INLINE void transpose(Vec<T> (&rows)[kLanes<T>]) {
  constexpr int half = kLanes<T> / 2;
  constexpr auto lanes = std::make_integer_sequence<int, kLanes<T>>{};
#pragma GCC unroll 4
  for (int round = 1; round < kLanes<T>; round *= 2) {
    Vec<T> mixed[kLanes<T>];
#pragma GCC unroll 8
    for (int i = 0; i < half; ++i) {
      mixed[2 * i] = interleave<T, 0>(rows[i], rows[i + half], lanes);
      mixed[2 * i + 1] = interleave<T, half>(rows[i], rows[i + half], lanes);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes<T>; ++i) rows[i] = mixed[i];
  }
}

// Combines all the lanes, by halving.
template <class T, class Combine>
INLINE T fold(Vec<T> v, Combine combine) {
  constexpr auto lanes = std::make_integer_sequence<int, kLanes<T>>{};
#pragma GCC unroll 4
  for (int round = 1; round < kLanes<T>; round *= 2)
    v = combine(interleave<T, 0>(v, v, lanes), interleave<T, kLanes<T> / 2>(v, v, lanes));
  return v[0];
}

constexpr auto kLarger = [](auto a, auto b) { return a > b ? a : b; };
constexpr auto kSum = [](auto a, auto b) { return a + b; };

constexpr double factorial(int n) { return n > 1 ? n * factorial(n - 1) : 1; }

// The sum of r^(k - First) / k! for k from First to Last. Halves that do not wait for each other
// finish sooner than Horner's rule.
template <class T, int First, int Last>
INLINE Vec<T> taylor_terms(Vec<T> r) {
  if constexpr (First == Last) {
    return splat(T(1 / factorial(First)));
  } else {
    constexpr int half = 1 << (31 - __builtin_clz(Last - First));  // rounded up to a power of two
    Vec<T> power = r;
    for (int k = 1; k < half; k *= 2) power *= power;
    return taylor_terms<T, First, First + half - 1>(r) +
           power * taylor_terms<T, First + half, Last>(r);
  }
}

// exp(x) = power * (1 + rest), with `power` a power of two. Apart, they give an exact expm1 too.
// `x` must not be above kHighest. From kLowest down, `power` is zero.
template <class T>
struct Exponential {
  static constexpr bool kSingle = sizeof(T) == 4;
  static constexpr T kLowest = kSingle ? -88 : -709, kHighest = kSingle ? 87 : 708;
  Vec<T> power, rest;

  INLINE explicit Exponential(Vec<T> x) {
    constexpr int mantissa = kSingle ? 23 : 52, bias = kSingle ? 127 : 1023;
    constexpr T rounder = T(3ull << (mantissa - 1)) + bias;  // leaves the exponent in the low bits
    constexpr T log2_high = 355.0 / 512, log2_low = 0.693147180559945309417232L - 355.0L / 512;
    x = x < kLowest ? splat(kLowest) : x;
    const Vec<T> rounded = x * T(1.442695040888963407) + rounder, n = rounded - rounder;
    const Vec<T> r = x - n * log2_high - n * log2_low;
    using Unsigned = Vec<std::conditional_t<kSingle, std::uint32_t, std::uint64_t>>;
    power = (Vec<T>)((Unsigned)rounded << mantissa);
    rest = r + r * r * taylor_terms<T, 2, kSingle ? 7 : 13>(r);
  }
  static INLINE Exponential saturated(Vec<T> x) {
    return Exponential(x > kHighest ? splat(kHighest) : x);
  }
};

template <class T>
INLINE Vec<T> exp_of_negative(Vec<T> x) {
  const Exponential<T> e(x);
  return e.power * e.rest + e.power;
}

template <class T>
INLINE Vec<T> sigmoid(Vec<T> x) {
  const auto e = Exponential<T>::saturated(-x);
  return 1 / (e.power * e.rest + e.power + 1);
}

template <class T>
INLINE Vec<T> tanh(Vec<T> x) {
  const auto e = Exponential<T>::saturated(x + x);
  const Vec<T> expm1 = e.power * e.rest + (e.power - 1);
  return expm1 / (expm1 + 2);
}
