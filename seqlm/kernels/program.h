// Runs a short element-wise program, such as an optimizer's rule, in one pass over its arrays.
// Each instruction works on a piece that stays in the first-level cache.
#pragma once

#include <cmath>

#include "runtime.h"

// In the order of OPERATIONS in portable.py.
enum Operation : Index { kAdd, kSubtract, kMultiply, kDivide, kMaximum, kMinimum, kRoot };

template <class T>
INLINE Vec<T> square_root(Vec<T> v) {
  for (int lane = 0; lane < kLanes<T>; ++lane) v[lane] = std::sqrt(v[lane]);
  return v;
}

// Registers are numbered through the arrays, then the scalars, then each instruction's result.
template <class T>
struct Program {
  static constexpr Index kPiece = 16 * kLanes<T>;
  Matrix<Index> code;     // (instructions, 3): the operation and its two registers
  Matrix<Index> results;  // (1, results): the registers that replace arrays 1, 2, ...
  Matrix<T> scalars;
  Matrix<Index> rows;  // absent, or which row of the other arrays each row of array 0 belongs to
  const Matrix<T>* arrays;
  Index array_count;

  // With `squares`, stores nothing and gives the sum of the squares of the first result.
  void run(double* squares) const {
    const Index registers = array_count + scalars.cols + code.rows;
    const Index pieces_a_row = divide_up(arrays[0].cols, kPiece);
    const Index pieces = arrays[0].rows * pieces_a_row;
    const int threads = threads_for(double(pieces) * kPiece, 1 << 14);
    Scratch scratch;
    T* const memory = scratch.take<T>(threads * registers * kPiece);
    const Index spaced = round_up(registers, 16);  // threads must not share a cache line
    T** const pointers = scratch.take<T*>(threads * spaced);
    double* const totals = scratch.take<double>(threads);
    std::fill_n(totals, threads, 0.0);

    in_parallel(threads, [&](Team team) {
      T* const own = memory + team.rank * registers * kPiece;
      T** const values = pointers + team.rank * spaced;
      for (Index r = 0; r < registers; ++r) values[r] = own + r * kPiece;
      for (Index s = 0; s < scalars.cols; ++s)
        std::fill_n(values[array_count + s], kPiece, scalars.data[s]);
      const Range mine = team.share(pieces);
      if (mine.size() == 0) return;
      double total = 0;
      Index row = mine.begin / pieces_a_row, col = mine.begin % pieces_a_row * kPiece;
      for (Index piece = mine.begin; piece < mine.end; ++piece) {
        const Index count = std::min(kPiece, arrays[0].cols - col);
        for (Index a = 0; a < array_count; ++a)
          values[a] = fetch(address(a, row, col), count, own + a * kPiece);
        execute(values);
        if (squares) total += sum_of_squares(values[results.data[0]], count);
        for (Index r = 0; !squares && r < results.cols; ++r)
          for (Index j = 0; j < count; j += kLanes<T>)
            store(address(r + 1, row, col) + j, load(values[results.data[r]] + j), count - j);
        if ((col += kPiece) >= arrays[0].cols) col = 0, ++row;
      }
      totals[team.rank] = total;
    });
    if (squares)
      for (int rank = 0; rank < threads; ++rank) *squares += totals[rank];
  }

 private:
  INLINE T* address(Index array, Index row, Index col) const {
    return arrays[array][rows && array ? rows.data[row] : row] + col;
  }

  // A short piece is padded in `spare`, so that instructions need not mind the length.
  static INLINE T* fetch(T* from, Index count, T* spare) {
    for (Index j = 0; j < kPiece; j += 64 / sizeof(T)) __builtin_prefetch(from + 2 * kPiece + j);
    if (count == kPiece) return from;
    std::fill(std::copy_n(from, count, spare), spare + kPiece, T(1));
    return spare;
  }

  INLINE void execute(T* const* values) const {
    for (Index i = 0; i < code.rows; ++i) {
      const T *left = values[code[i][1]], *right = values[code[i][2]];
      T* const out = values[array_count + scalars.cols + i];
      const auto apply = [=](auto function) {
#pragma GCC unroll 16
        for (Index j = 0; j < kPiece; j += kLanes<T>)
          store(out + j, function(load(left + j), load(right + j)));
      };
      using V = Vec<T>;
      switch (code[i][0]) {
        case kAdd: apply(kSum); break;
        case kSubtract: apply([](V a, V b) { return a - b; }); break;
        case kMultiply: apply([](V a, V b) { return a * b; }); break;
        case kDivide: apply([](V a, V b) { return a / b; }); break;
        // Both pass on a NaN in their first operand.
        case kMaximum: apply([](V a, V b) { return b > a ? b : a; }); break;
        case kMinimum: apply([](V a, V b) { return b < a ? b : a; }); break;
        case kRoot: apply([](V a, V) { return square_root<T>(a); }); break;
      }
    }
  }

  static INLINE double sum_of_squares(const T* piece, Index count) {
    Vec<T> squares{};
    for (Index j = 0; j < count; j += kLanes<T>) {
      const Vec<T> v = load(piece + j, count - j);
      squares += v * v;
    }
    double total = fold<T>(squares, kSum);
    if (std::isinf(total)) {  // a float's square can overflow although the float is finite
      total = 0;
      for (Index j = 0; j < count; ++j) total += double(piece[j]) * piece[j];
    }
    return total;
  }
};
