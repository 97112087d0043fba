// Products with weights that packed.py has packed once, as floats or as bytes.
//
// A matrix is a series of strips, each a cache line wide and lying whole in memory. A line holds
// one row of floats, or four rows of bytes. Every sum runs through the rows in order, so a result
// depends neither on the rest of the batch nor on the number of threads.
#pragma once

#include <array>

#include "team.h"

constexpr int kLine = 64, kLineVectors = kLine / kVectorBytes;
constexpr int kPanel = 4;  // strips that are multiplied at once
template <class T>
constexpr int kStripWidth = kLine / sizeof(T);

template <class T>
struct Packed {
  Matrix<char> strips;     // (strips, lines * kLine)
  Matrix<T> bias, scales;  // (1, strips * kStripWidth); only bytes have scales

  Index lines() const { return strips.cols / kLine; }
};

// A format says how a row of the left factor is prepared, multiplied by a line, and finished.
// Its `exp`, of numbers up to zero, is as exact as its products deserve.
template <class Real>
struct Floats {
  using T = Real;
  using Word = T;
  static constexpr int kSpareRegisters = 4;

  static Index words(Index lines) { return lines; }
  static void prepare(const T* row, Index depth, T* to) { std::copy_n(row, depth, to); }
  static INLINE Vec<T> add(Vec<T> sum, Vec<T> weights, const T* row, Index line) {
    return sum + weights * row[line];
  }
  static INLINE Vec<T> finish(Vec<T> sum, const T*, const Packed<T>& w, Index col) {
    return sum + load(w.bias.data + col);
  }
  static INLINE Vec<T> exp(Vec<T> x) { return exp_of_negative<T>(x); }
};

// Each row is rounded to signed bytes at a scale of its own. The weights are stored 128 too high,
// because the instructions want one factor unsigned.
struct Bytes {
  using T = float;
  using Word = std::int32_t;
  using Ints = Vec<Word>;
#if defined(__AVX512VNNI__) || (defined(__AVXVNNI__) && !defined(__AVX512F__))
#define HAS_VNNI
  static constexpr int kSpareRegisters = 4;
#else
  static constexpr int kSpareRegisters = 6;
#endif
  struct Header {
    float scale;
    Word excess;  // what the weights' offset adds to each sum
  };
  // Without VNNI, two products are added in 16 bits, which larger factors could saturate.
  static constexpr int kHeader = 2, kLargest = 64;

  static Index words(Index lines) { return kHeader + lines + kVectorBytes / 2; }

  static void prepare(const float* row, Index depth, Word* to) {
    constexpr int lanes = kLanes<float>;
    typedef std::int8_t Factors __attribute__((vector_size(lanes)));
    typedef std::int16_t Halfway __attribute__((vector_size(2 * lanes)));  // or GCC goes lane by lane
    Vec<float> largest{}, poison{};
    for (Index k = 0; k < depth; k += lanes) {
      const Vec<float> x = load(row + k, depth - k);
      largest = kLarger(kLarger(x, -x), largest);
      poison += x * 0;  // a NaN or an infinity must reach the result
    }
    const float scale = kLarger(fold<float>(largest, kLarger) / kLargest, 1e-30f);
    const float inverse = 1 / scale;
    Ints total{};
    for (Index k = 0; k < depth; k += lanes) {
      constexpr float rounder = 3 << 22;  // leaves the nearest integer in the low bits
      const Ints whole = (Ints)(load(row + k, depth - k) * inverse + rounder) << 24 >> 24;
      const auto factors = __builtin_convertvector(__builtin_convertvector(whole, Halfway), Factors);
      std::memcpy(to + kHeader + k / 4, &factors, sizeof factors);
      total += whole;
    }
    const Header header{scale + fold<float>(poison, kSum), 128 * fold<Word>(total, kSum)};
    std::memcpy(to, &header, sizeof header);
  }

  // In each lane, adds the products of four weights and four factors.
  static INLINE Ints add(Ints sum, Ints weights, const Word* row, Index line) {
    const Ints factors = splat(row[kHeader + line]);
#if defined(__AVX512VNNI__)
    return (Ints)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)weights, (__m512i)factors);
#elif defined(HAS_VNNI)
    return (Ints)_mm256_dpbusd_avx_epi32((__m256i)sum, (__m256i)weights, (__m256i)factors);
#elif defined(__AVX512BW__)
    const __m512i pairs = _mm512_maddubs_epi16((__m512i)weights, (__m512i)factors);
    return sum + (Ints)_mm512_madd_epi16(pairs, _mm512_set1_epi16(1));
#elif defined(__AVX2__) && !defined(__AVX512F__)
    const __m256i pairs = _mm256_maddubs_epi16((__m256i)weights, (__m256i)factors);
    return sum + (Ints)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
#else
    using Halves = Vec<std::int16_t>;
    const Halves w = (Halves)weights, f = (Halves)factors;
    const Ints pairs = (Ints)((w & 255) * (f << 8 >> 8) + (w >> 8 & 255) * (f >> 8));
    return sum + (pairs << 16 >> 16) + (pairs >> 16);
#endif
  }

  static INLINE Vec<T> finish(Ints sum, const Word* row, const Packed<T>& w, Index col) {
    Header header;
    std::memcpy(&header, row, sizeof header);
    const Vec<T> product = __builtin_convertvector(sum - header.excess, Vec<T>) * header.scale;
    return product * load(w.scales.data + col) + load(w.bias.data + col);
  }

  // Within 4e-6, which is far less than the rounding to bytes.
  static INLINE Vec<T> exp(Vec<T> x) {
    constexpr float rounder = (3 << 22) + 127;  // leaves a float's exponent in the low bits
    const Vec<T> twos = kLarger(splat(-127.f), x * 1.44269504f), rounded = twos + rounder;
    const Vec<T> r = twos - (rounded - rounder), power = (Vec<T>)((Vec<std::uint32_t>)rounded << 23);
    return power * (1 + r * (0.69312419f + r * (0.24024099f + r * (0.05590643f + r * 0.00958285f))));
  }
};

// One thread's block of prepared rows, and their products with strips of a matrix.
template <class Format>
class Block {
  using T = typename Format::T;
  using Word = typename Format::Word;
  static constexpr int kWidth = kStripWidth<T>, kSums = kRegisters - Format::kSpareRegisters;
  static constexpr int kMostRows = std::min(6, kSums / kLineVectors);
  using Results = T[kMostRows][kPanel * kWidth];

  const Packed<T> w;
  const Index depth;
  const Matrix<Word> rows;

 public:
  // As many rows as stay in the second-level cache beside the strips.
  static Index capacity(const Packed<T>& w) {
    return std::clamp<Index>((192 << 10) / sizeof(Word) / Format::words(w.lines()) / 24, 2, 16) * 24;
  }
  static Matrix<Word> memory(Scratch& scratch, const Packed<T>& w, int threads) {
    return scratch.matrix<Word>(threads * capacity(w), Format::words(w.lines()));
  }

  Block(const Packed<T>& w, Index depth, Matrix<Word> memory, Team team)
      : w(w), depth(depth), rows(memory.row_range({team.rank * capacity(w), memory.rows})) {}

  void put(Index index, const T* row) const { Format::prepare(row, depth, rows[index]); }

  // Calls `visit(index, results)` for each of the first `count` rows, with its products with at
  // most kPanel `strips`. Meanwhile as many strips from `upcoming` on are fetched.
  template <class Visit>
  INLINE void multiply(Index count, Range strips, Index upcoming, Visit visit) const {
    static constexpr auto tiles = all_tiles(std::make_integer_sequence<int, kMostRows * kPanel>{});
    alignas(kLine) Results results;
    const Index groups = divide_up(count, kMostRows);
    const char* const next = w.strips[upcoming < w.strips.rows ? upcoming : strips.begin];
    for (Index group = 0; group < groups; ++group) {
      const Range some = part(count, group, groups);
      const Index step = std::min<Index>(kLine, divide_up(strips.size() * kLine, groups));
      (this->*tiles[(some.size() - 1) * kPanel + strips.size() - 1])(
          rows[some.begin], strips.begin, next + group * step * w.lines(), step, results[0]);
      for (Index i = 0; i < some.size(); ++i) visit(some.begin + i, results[i]);
    }
  }

 private:
  template <int... Shape>
  static constexpr auto all_tiles(std::integer_sequence<int, Shape...>) {
    return std::array{&Block::tile<Shape / kPanel + 1, Shape % kPanel + 1>...};
  }

  template <int Rows, int Strips>
  void tile(const Word* a, Index strip, const char* upcoming, Index step, T* out) const {
    if constexpr (Rows * Strips * kLineVectors > kSums) {
      constexpr int half = Strips / 2;
      tile<Rows, half>(a, strip, upcoming, step, out);
      tile<Rows, Strips - half>(a, strip + half, upcoming, 0, out + half * kWidth);
    } else {
      constexpr int vectors = Strips * kLineVectors;
      const Index lines = w.lines(), stride = rows.row_stride, strip_stride = w.strips.row_stride;
      const char* line = w.strips[strip];
      Vec<Word> sums[Rows][vectors];
#pragma GCC unroll 32
      for (int n = 0; n < Rows * vectors; ++n) sums[n / vectors][n % vectors] = Vec<Word>{};
#pragma GCC unroll 2
      for (Index k = 0; k < lines; ++k, line += kLine, upcoming += step) {
        __builtin_prefetch(upcoming, 0, 2);
        Vec<Word> weights[vectors];
#pragma GCC unroll 16
        for (int v = 0; v < vectors; ++v)
          weights[v] = load((const Word*)(line + v / kLineVectors * strip_stride) +
                            v % kLineVectors * kLanes<Word>);
#pragma GCC unroll 6
        for (int i = 0; i < Rows; ++i)
#pragma GCC unroll 16
          for (int v = 0; v < vectors; ++v)
            sums[i][v] = Format::add(sums[i][v], weights[v], a + i * stride, k);
      }
      const Packed<T> own = w;  // which the stores cannot change
#pragma GCC unroll 32
      for (int n = 0; n < Rows * vectors; ++n) {
        const int i = n / vectors, v = n % vectors, col = v * kLanes<T>;
        store(out + i * kPanel * kWidth + col,
              Format::finish(sums[i][v], a + i * stride, own, strip * kWidth + col));
      }
    }
  }
};
