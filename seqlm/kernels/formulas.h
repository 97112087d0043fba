// Element-wise formulas over strided arrays. Each operation works on a piece that stays in the
// first-level cache, so a formula of any length reads and writes its arrays once.
#pragma once

#include <cmath>

#include "operands.h"

// In the order of OPERATIONS in plans.py.
enum class Operation : Index {
  kCopy, kAdd, kSubtract, kMultiply, kDivide, kMaximum, kMinimum, kLess, kAtMost, kEqual, kSelect,
  kAbs, kSqrt, kExp, kTanh, kSigmoid, kSingle,
  kLog, kLog1p, kExpm1, kPower, kSin, kCos, kErf, kFloor,
};

// Its fields but the first are registers, which are numbered through the inputs and then the rest.
struct Line {
  Operation operation;
  Index result, a, b, c;
};

// Unlike `Exponential` alone, this overflows and underflows where the exact function does.
template <class T>
INLINE Vec<T> exponential(Vec<T> x) {
  constexpr T limit = Exponential<T>::kHighest - 1;
  const auto is_far = (x > limit) | (x < -limit);
  const auto e = Exponential<T>::saturated(is_far ? x * T(0.5) : x);
  const Vec<T> value = e.power * e.rest + e.power;
  return is_far ? value * value : value;
}

// Both pass on a NaN in either operand.
constexpr auto kMaximum = [](auto a, auto b) { return (b > a) | (b != b) ? b : a; };
constexpr auto kMinimum = [](auto a, auto b) { return (b < a) | (b != b) ? b : a; };

// One pass over arrays of one shape. Its last lines copy registers to the outputs, one line each.
template <class T>
struct Pass {
  static constexpr Index lanes = kLanes<T>, kPiece = 32 * lanes;
  const Line* lines;
  Index line_count;
  const Operand* operands;  // whose axes have been joined
  Index inputs, outputs;

  Index registers() const {
    Index count = inputs;
    for (Index i = 0; i < line_count - outputs; ++i) count = std::max(count, lines[i].result + 1);
    return count;
  }

  // `memory` has a piece for each register, and `values` room for two pointers to each.
  void run(T* const* blocks, T* memory, T** values, Index register_count, Team team) const {
    const Index* const shape = operands[inputs + outputs - 1].shape;
    const Index across = divide_up(shape[3], kPiece);
    const Index width = round_up(divide_up(shape[3], across), lanes);
    const Index height = width > kPiece / 4 ? 1 : kPiece / width;
    const Index down = divide_up(shape[2], height);
    const Range mine = team.share(shape[0] * shape[1] * down * across);
    T** const repeated = values + register_count;  // the element that an input's register is full of
    for (Index r = 0; r < register_count; ++r) values[r] = memory + r * kPiece, repeated[r] = nullptr;

    for (Index piece = mine.begin; piece < mine.end; ++piece) {
      const Index band = piece / across, plane = band / down;
      const Index at[] = {plane / shape[1], plane % shape[1], band % down * height,
                          piece % across * width};
      const Index rows = std::min(height, shape[2] - at[2]);
      const Index cols = std::min(width, shape[3] - at[3]), padded = round_up(cols, lanes);
      const auto part_of = [&](const Operand& operand) {
        const Index* const s = operand.strides;
        T* const data = operand.data(blocks) + at[0] * s[0] + at[1] * s[1] + at[2] * s[2];
        return Matrix<T>{data + at[3] * s[3], rows, cols, s[2], s[3]};
      };
      for (Index i = 0; i < inputs; ++i) {
        const Matrix<T> from = part_of(operands[i]);
        T* const own = values[i] = memory + i * kPiece;
        if (from.col_stride == 0 && (height == 1 || from.row_stride == 0)) {
          if (std::exchange(repeated[i], from.data) != from.data)
            gather({from.data, 1, height * width, 0, 0}, own);
        } else if (from.col_stride == 1 && rows == 1 && cols == padded) {
          values[i] = from.data;
          for (Index j = 0; j < cols; j += 64 / sizeof(T))
            __builtin_prefetch(from.data + j + (across > 1 ? width : from.row_stride));
        } else {
          gather(from, own);
        }
      }
      for (Index i = 0; i < line_count - outputs; ++i) execute(lines[i], values, rows * padded);
      for (Index i = 0; i < outputs; ++i)
        scatter(values[lines[line_count - outputs + i].a], part_of(operands[inputs + i]));
    }
  }

 private:
  // Each row is padded to a whole number of vectors.
  static void gather(Matrix<T> from, T* to) {
    const Index padded = round_up(from.cols, lanes);
    for (Index i = 0; i < from.rows; ++i, to += padded) {
      const T* const row = from[i];
      if (from.col_stride == 0) {
        const Vec<T> value = splat(*row);
        for (Index j = 0; j < padded; j += lanes) store(to + j, value);
      } else if (from.col_stride == 1) {
        for (Index j = 0; j < padded; j += lanes) store(to + j, load(row + j, from.cols - j));
      } else {
        store(to + padded - lanes, Vec<T>{});
        for (Index j = 0; j < from.cols; ++j) to[j] = row[j * from.col_stride];
      }
    }
  }

  static void scatter(const T* from, Matrix<T> to) {
    for (Index i = 0; i < to.rows; ++i, from += round_up(to.cols, lanes)) {
      T* const row = to[i];
      if (to.col_stride == 1)
        for (Index j = 0; j < to.cols; j += lanes) store(row + j, load(from + j), to.cols - j);
      else
        for (Index j = 0; j < to.cols; ++j) row[j * to.col_stride] = from[j];
    }
  }

  static INLINE void execute(const Line& line, T* const* values, Index count) {
    using V = Vec<T>;
    const T *a = values[line.a], *b = values[line.b], *c = values[line.c];
    T* const out = values[line.result];
    const auto each = [=](auto function) {
#pragma GCC unroll 4
      for (Index j = 0; j < count; j += lanes)
        store(out + j, function(load(a + j), load(b + j), load(c + j)));
    };
    const auto each_long = [=](auto function) {
      for (Index j = 0; j < count; j += lanes) store(out + j, function(load(a + j)));
    };
    const auto one_by_one = [=](T (*function)(T)) {
      for (Index j = 0; j < count; ++j) out[j] = function(a[j]);
    };
    const V one = splat(T(1)), zero{};
    switch (line.operation) {
      using O = Operation;
      case O::kCopy: return each([](V x, V, V) { return x; });
      case O::kAdd: return each([](V x, V y, V) { return x + y; });
      case O::kSubtract: return each([](V x, V y, V) { return x - y; });
      case O::kMultiply: return each([](V x, V y, V) { return x * y; });
      case O::kDivide: return each([](V x, V y, V) { return x / y; });
      case O::kMaximum: return each([](V x, V y, V) { return kMaximum(x, y); });
      case O::kMinimum: return each([](V x, V y, V) { return kMinimum(x, y); });
      case O::kLess: return each([=](V x, V y, V) { return x < y ? one : zero; });
      case O::kAtMost: return each([=](V x, V y, V) { return x <= y ? one : zero; });
      case O::kEqual: return each([=](V x, V y, V) { return x == y ? one : zero; });
      case O::kSelect: return each([=](V test, V x, V y) { return test != zero ? x : y; });
      case O::kAbs: return each([=](V x, V, V) { return x <= zero ? zero - x : x; });
      case O::kSqrt:
        return each_long([](V x) {
          for (int lane = 0; lane < lanes; ++lane) x[lane] = std::sqrt(x[lane]);
          return x;
        });
      case O::kExp: return each_long([](V x) { return exponential<T>(x); });
      case O::kTanh: return each_long([](V x) { return tanh<T>(x); });
      case O::kSigmoid: return each_long([](V x) { return 1 / (1 + exponential<T>(-x)); });
      case O::kSingle: return one_by_one([](T x) { return T(float(x)); });
      case O::kLog: return one_by_one([](T x) { return std::log(x); });
      case O::kLog1p: return one_by_one([](T x) { return std::log1p(x); });
      case O::kExpm1: return one_by_one([](T x) { return std::expm1(x); });
      case O::kSin: return one_by_one([](T x) { return std::sin(x); });
      case O::kCos: return one_by_one([](T x) { return std::cos(x); });
      case O::kErf: return one_by_one([](T x) { return std::erf(x); });
      case O::kFloor: return one_by_one([](T x) { return std::floor(x); });
      case O::kPower:
        for (Index j = 0; j < count; ++j) out[j] = std::pow(a[j], b[j]);
    }
  }
};
