// The element-wise functions and the reductions, each for so many contiguous elements.
#pragma once

#include <cmath>
#include <limits>

#include "machine.h"

using Function = void(void* out, const void* a, const void* b, const void* c, Index count);
using Flag = std::uint8_t;  // NumPy's bool, whose byte may hold any value

template <class T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();

template <class T>
INLINE Vec<T> magnitude(Vec<T> x) {
  return (Vec<T>)((Bits<T>)x & ~(Bits<T>)-Vec<T>{});
}

// Unlike those of simd.h, these overflow, underflow and give NaN where the C library does.
template <class T>
INLINE Vec<T> exact_exp(Vec<T> x) {
  constexpr bool single = sizeof(T) == 4;
  constexpr int mantissa = single ? 23 : 52, bias = single ? 127 : 1023;
  constexpr T limit = single ? 110 : 750, rounder = T(3ull << (mantissa - 1));
  constexpr T log2_high = 355.0 / 512, log2_low = 0.693147180559945309417232L - 355.0L / 512;
  x = x < -limit ? splat(-limit) : x;
  x = x > limit ? splat(limit) : x;
  const Vec<T> n = (x * T(1.442695040888963407) + rounder) - rounder;
  const Vec<T> r = x - n * log2_high - n * log2_low;
  const Vec<T> near_one = 1 + (r + r * r * taylor_terms<T, 2, single ? 7 : 13>(r));
  // 2^n in two factors, each of which is a normal number.
  using Unsigned = Vec<std::conditional_t<single, std::uint32_t, std::uint64_t>>;
  const Vec<T> first = n * T(0.5) + (rounder + bias), half = first - (rounder + bias);
  const Vec<T> second = n - half + (rounder + bias);
  return near_one * (Vec<T>)((Unsigned)first << mantissa) * (Vec<T>)((Unsigned)second << mantissa);
}

template <class T>
INLINE Vec<T> exact_expm1(Vec<T> x) {
  const auto e = Exponential<T>::saturated(x);
  return x > 30 ? exact_exp<T>(x) - 1 : x == 0 ? x : e.power * e.rest + (e.power - 1);
}

template <class T>
INLINE Vec<T> exact_log(Vec<T> x) {
  constexpr bool single = sizeof(T) == 4;
  constexpr int mantissa = single ? 23 : 52;
  constexpr T scale = T(1ull << (mantissa + 1)), rounder = T(3ull << (mantissa - 1));
  constexpr T log2_high = 355.0 / 512, log2_low = 0.693147180559945309417232L - 355.0L / 512;
  const auto is_denormal = x < std::numeric_limits<T>::min();
  // x = 2^n * y, with y between the roots of 1/2 and of 2.
  const Bits<T> bits = (Bits<T>)magnitude<T>(is_denormal ? x * scale : x);
  const Bits<T> exponent = (bits - (Bits<T>)splat(T(0.70710678118654752))) >> mantissa;
  using Unsigned = Vec<std::conditional_t<single, std::uint32_t, std::uint64_t>>;
  const Vec<T> f = (Vec<T>)((Unsigned)bits - ((Unsigned)exponent << mantissa)) - 1;
  Vec<T> n = (Vec<T>)(exponent + (Bits<T>)splat(rounder)) - rounder;
  n = is_denormal ? n - (mantissa + 1) : n;
  // log(1 + f) = 2 atanh(s), and 2s = f - s f.
  const Vec<T> s = f / (2 + f), square = s * s;
  Vec<T> series{};
  for (int k = single ? 9 : 21; k > 1; k -= 2) series = (series + T(2) / k) * square;
  const Vec<T> result = n * log2_high + (f + (n * log2_low - s * (f - series)));
  const Vec<T> special = x == 0 ? splat(-kInfinity<T>) : x > 0 ? x : splat(T(NAN));
  return (x > 0) & (x < kInfinity<T>) ? result : special;
}

template <class T>
INLINE Vec<T> exact_log1p(Vec<T> x) {
  const Vec<T> sum = 1 + x, logarithm = exact_log<T>(sum);
  return (sum > 0) & (sum < kInfinity<T>) ? logarithm + (x - (sum - 1)) / sum : logarithm;
}

// An operand that `IsScalar` has one element, which stands for all.
template <class T, bool IsScalar>
struct Operand {
  const T* const elements;
  const Vec<T> same = splat(*elements);

  INLINE Vec<T> at(Index i, Index count = kLanes<T>) const {
    return IsScalar ? same : load(elements + i, count);
  }
};

template <class T, bool FirstIsScalar, bool SecondIsScalar, class Map>
void map_vectors(void* result, const void* first, const void* second, const void*, Index count) {
  T* const out = static_cast<T*>(result);
  const Operand<T, FirstIsScalar> a{static_cast<const T*>(first)};
  const Operand<T, SecondIsScalar> b{static_cast<const T*>(second)};
  if (count < kLanes<T>) {  // a masked store would stall the load that follows it
    const Vec<T> few =
        count == 1 ? Map::of(a.same, b.same) : Map::of(a.at(0, count), b.at(0, count));
    for (Index i = 0; i < count; ++i) out[i] = few[i];
    return;
  }
  // The last vector overlaps the one before. It is read first, since `out` may be an operand.
  const Index last = count - kLanes<T>;
  const Vec<T> tail = Map::of(a.at(last), b.at(last));
#pragma GCC unroll 2
  for (Index i = 0; i < last; i += kLanes<T>) store(out + i, Map::of(a.at(i), b.at(i)));
  store(out + last, tail);
}

#define MAP(expression)                                                                 \
  struct Map {                                                                          \
    static INLINE Vec<T> of(Vec<T> x, [[maybe_unused]] Vec<T> y) { return expression; } \
  }

// A function of `x` and `y`, which are vectors.
#define VECTORS(name, expression)                                      \
  {                                                                    \
    MAP(expression);                                                   \
    declare<Function>(name, dtype, map_vectors<T, false, false, Map>); \
  }

// The same with versions for an operand that is a scalar, which then needs no tile.
#define ARITHMETIC(name, expression)                                                   \
  {                                                                                    \
    MAP(expression);                                                                   \
    declare<Function>(name, dtype, map_vectors<T, false, false, Map>);                 \
    declare<Function>(name " of a scalar 0", dtype, map_vectors<T, true, false, Map>); \
    declare<Function>(name " of a scalar 1", dtype, map_vectors<T, false, true, Map>); \
  }

// A function of `x` and `y`, which are single elements, with a result of the type `Out`.
#define ELEMENTS(name, Out, expression)                                                 \
  declare<Function>(name, dtype,                                                        \
                    [](void* out, const void* a, const void* b, const void*, Index n) { \
                      _Pragma("GCC ivdep") for (Index i = 0; i < n; ++i) {              \
                        [[maybe_unused]] const T x = static_cast<const T*>(a)[i],       \
                                                 y = static_cast<const T*>(b)[i];       \
                        static_cast<Out*>(out)[i] = expression;                         \
                      }                                                                 \
                    })

template <class T>
void choose(void* out, const void* test, const void* a, const void* b, Index count) {
#pragma GCC ivdep
  for (Index i = 0; i < count; ++i) {
    const T x = static_cast<const T*>(a)[i], y = static_cast<const T*>(b)[i];
    static_cast<T*>(out)[i] = static_cast<const Flag*>(test)[i] ? x : y;
  }
}

// The same for a test that is a scalar.
template <class T>
void pick(void* out, const void* test, const void* a, const void* b, Index count) {
  const void* const chosen = *static_cast<const Flag*>(test) ? a : b;
  if (chosen != out) std::memcpy(out, chosen, count * sizeof(T));
}

template <class T>
void declare_comparisons(const char* dtype) {
  ELEMENTS("less", Flag, x < y);
  ELEMENTS("less_equal", Flag, x <= y);
  ELEMENTS("greater", Flag, x > y);
  ELEMENTS("greater_equal", Flag, x >= y);
  ELEMENTS("equal", Flag, x == y);
  ELEMENTS("not_equal", Flag, x != y);
  declare<Function>("where", dtype, choose<T>);
  declare<Function>("where of a scalar 0", dtype, pick<T>);
}

// As in Python, a remainder has the sign of the divisor.
template <class T>
T float_remainder(T x, T y) {
  const T rest = std::fmod(x, y);
  return rest == 0 ? std::copysign(T(0), y) : (rest < 0) != (y < 0) ? rest + y : rest;
}

template <class T>
T float_quotient(T x, T y) {
  if (y == 0) return x / y;
  const T rest = std::fmod(x, y);
  return std::round((x - rest) / y) - (rest != 0 && (rest < 0) != (y < 0));
}

template <class T>
void declare_floats(const char* dtype) {
  declare_comparisons<T>(dtype);
  ARITHMETIC("add", x + y);
  ARITHMETIC("subtract", x - y);
  ARITHMETIC("multiply", x * y);
  ARITHMETIC("divide", x / y);
  VECTORS("negative", -x);
  VECTORS("abs", magnitude<T>(x));
  ARITHMETIC("maximum", (x > y) | (x != x) ? x : y);
  ARITHMETIC("minimum", (x < y) | (x != x) ? x : y);
  VECTORS("sign", x > 0 ? splat(T(1)) : x < 0 ? splat(T(-1)) : x + 0);
  VECTORS("flush", magnitude<T>(x) < std::numeric_limits<T>::min() ? Vec<T>{} : x);
  VECTORS("exp", exact_exp<T>(x));
  VECTORS("expm1", exact_expm1<T>(x));
  VECTORS("log", exact_log<T>(x));
  VECTORS("log1p", exact_log1p<T>(x));
  VECTORS("tanh", tanh<T>(x));
  VECTORS("sigmoid", 1 / (1 + exact_exp<T>(-x)));
  VECTORS("softplus", (x > 0 ? x : Vec<T>{}) + exact_log1p<T>(exact_exp<T>(-magnitude<T>(x))));
  ELEMENTS("sqrt", T, std::sqrt(x));
  ELEMENTS("isnan", Flag, x != x);
  ELEMENTS("isinf", Flag, std::abs(x) == kInfinity<T>);
  ELEMENTS("remainder", T, float_remainder(x, y));
  ELEMENTS("floor_divide", T, float_quotient(x, y));
  ELEMENTS("power", T, std::pow(x, y));
  ELEMENTS("arctan2", T, std::atan2(x, y));
#define LIBRARY(name, function) ELEMENTS(name, T, std::function(x))
  LIBRARY("floor", floor), LIBRARY("ceil", ceil), LIBRARY("trunc", trunc);
  LIBRARY("rint", nearbyint), LIBRARY("round_away", round);
  LIBRARY("exp2", exp2), LIBRARY("log2", log2), LIBRARY("log10", log10);
  LIBRARY("sin", sin), LIBRARY("cos", cos), LIBRARY("tan", tan);
  LIBRARY("arcsin", asin), LIBRARY("arccos", acos), LIBRARY("arctan", atan);
  LIBRARY("sinh", sinh), LIBRARY("cosh", cosh);
  LIBRARY("arcsinh", asinh), LIBRARY("arccosh", acosh), LIBRARY("arctanh", atanh);
  LIBRARY("erf", erf), LIBRARY("erfc", erfc), LIBRARY("gammaln", lgamma);
#undef LIBRARY
}

inline Index whole_remainder(Index x, Index y) {
  if (!y) fail(PyExc_ZeroDivisionError, "integer division by zero");
  const Index rest = y == -1 ? 0 : x % y;
  return rest && (rest < 0) != (y < 0) ? rest + y : rest;
}

inline Index whole_quotient(Index x, Index y) {
  if (y == -1) return Index(-std::uint64_t(x));
  const Index rest = whole_remainder(x, y);
  return x / y - (rest != x % y);
}

// A negative power is rounded towards zero.
inline Index whole_power(Index base, Index exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent % 2 ? base : 1) : 0;
  std::uint64_t result = 1;
  for (std::uint64_t factor = base; exponent; exponent /= 2, factor *= factor)
    if (exponent % 2) result *= factor;
  return Index(result);
}

// Narrower integers are widened first. Overflow wraps around.
inline void declare_integers(const char* dtype) {
  using T = Index;
  using Wrapping = std::uint64_t;
  declare_comparisons<T>(dtype);
  ELEMENTS("add", T, T(Wrapping(x) + y));
  ELEMENTS("subtract", T, T(Wrapping(x) - y));
  ELEMENTS("multiply", T, T(Wrapping(x) * y));
  ELEMENTS("negative", T, T(-Wrapping(x)));
  ELEMENTS("abs", T, x < 0 ? T(-Wrapping(x)) : x);
  ELEMENTS("sign", T, (x > 0) - (x < 0));
  ELEMENTS("maximum", T, std::max(x, y));
  ELEMENTS("minimum", T, std::min(x, y));
  ELEMENTS("floor_divide", T, whole_quotient(x, y));
  ELEMENTS("remainder", T, whole_remainder(x, y));
  ELEMENTS("power", T, whole_power(x, y));
  ELEMENTS("bitwise_and", T, x & y);
  ELEMENTS("bitwise_or", T, x | y);
  ELEMENTS("bitwise_xor", T, x ^ y);
  ELEMENTS("invert", T, ~x);
}

inline void declare_flags(const char* dtype) {
  using T = Flag;
  declare_comparisons<T>(dtype);
  ELEMENTS("bitwise_and", T, (x != 0) & (y != 0));
  ELEMENTS("bitwise_or", T, (x != 0) | (y != 0));
  ELEMENTS("bitwise_xor", T, (x != 0) ^ (y != 0));
  ELEMENTS("invert", T, !x);
}

// A float that the integer cannot hold becomes its lowest value, as on x86.
template <class To, class From>
INLINE To converted(From x) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    constexpr To lowest = std::numeric_limits<To>::min();
    return x >= From(lowest) && x < -From(lowest) ? To(x) : lowest;
  } else {
    return To(x);
  }
}

// Any other cast goes by way of int64.
template <class T>
void declare_casts(const char* dtype) {
  ELEMENTS("cast to int64", Index, converted<Index>(x));
  ELEMENTS("cast to float32", float, float(x));
  ELEMENTS("cast to float64", double, double(x));
  ELEMENTS("cast to bool", Flag, x != 0);
  if constexpr (sizeof(T) >= 4 && std::is_signed_v<T>)
    ELEMENTS("cast to int32", std::int32_t, converted<std::int32_t>(x));
  if constexpr (std::is_same_v<T, Index>) {
    ELEMENTS("cast to int8", std::int8_t, std::int8_t(x));
    ELEMENTS("cast to int16", std::int16_t, std::int16_t(x));
    ELEMENTS("cast to uint8", std::uint8_t, std::uint8_t(x));
    ELEMENTS("cast to uint16", std::uint16_t, std::uint16_t(x));
    ELEMENTS("cast to uint32", std::uint32_t, std::uint32_t(x));
  }
}

// Combines a tile into totals, whose strides are in elements. The column stride is 0 or 1.
using Reducer = void(void* totals, Index row_stride, Index col_stride, const void* tile, Index rows,
                     Index cols);

template <class T, class Total, class Combine>
INLINE void reduce_tile(void* totals, Index row_stride, Index col_stride, const void* tile,
                        Index rows, Index cols, Combine combine) {
  constexpr int lanes = kLanes<Total>;
  typedef T Narrow __attribute__((vector_size(lanes * sizeof(T))));
  const auto widened = [](const T* from) {
    Narrow v;
    std::memcpy(&v, from, sizeof v);
    return __builtin_convertvector(v, Vec<Total>);
  };
  if (!row_stride && !col_stride) cols *= std::exchange(rows, 1);
  for (Index i = 0; i < rows; ++i) {
    Total* const out = static_cast<Total*>(totals) + i * row_stride;
    const T* const in = static_cast<const T*>(tile) + i * cols;
    Index j = 0;
    if (col_stride) {
      for (; j + lanes <= cols; j += lanes) store(out + j, combine(load(out + j), widened(in + j)));
      for (; j < cols; ++j) out[j] = combine(out[j], Total(in[j]));
      continue;
    }
    Total total = *out;
    if (cols >= 4 * lanes) {
      Vec<Total> parts[4];
      for (int k = 0; k < 4; ++k) parts[k] = widened(in + k * lanes);
      for (j = 4 * lanes; j + 4 * lanes <= cols; j += 4 * lanes)
        for (int k = 0; k < 4; ++k) parts[k] = combine(parts[k], widened(in + j + k * lanes));
      for (; j + lanes <= cols; j += lanes) parts[0] = combine(parts[0], widened(in + j));
      const Vec<Total> all = combine(combine(parts[0], parts[1]), combine(parts[2], parts[3]));
      total = combine(total, fold<Total>(all, combine));
    }
    for (; j < cols; ++j) total = combine(total, Total(in[j]));
    *out = total;
  }
}

#define REDUCER(name, Element, Total, expression)                                       \
  declare<Reducer>(                                                                     \
      "reduce " name, dtype,                                                            \
      [](void* out, Index down, Index across, const void* in, Index rows, Index cols) { \
        reduce_tile<Element, Total>(out, down, across, in, rows, cols,                  \
                                    [](auto x, auto y) { return expression; });         \
      })

// `Summed` and `Total` are the types of the elements and of the result, for a sum or a product.
template <class T, class Summed, class Total>
void declare_reducers(const char* dtype) {
  REDUCER("add", Summed, Total, x + y);
  REDUCER("multiply", Summed, Total, x * y);
  REDUCER("maximum", T, T, (x > y) | (x != x) ? x : y);
  REDUCER("minimum", T, T, (x < y) | (x != x) ? x : y);
}

const bool declared_functions = [] {
  declare_floats<float>("float32"), declare_floats<double>("float64");
  declare_integers("int64"), declare_flags("bool");
  declare_casts<Flag>("bool"), declare_casts<float>("float32"), declare_casts<double>("float64");
  declare_casts<std::int8_t>("int8"), declare_casts<std::int16_t>("int16");
  declare_casts<std::int32_t>("int32"), declare_casts<Index>("int64");
  declare_casts<std::uint8_t>("uint8"), declare_casts<std::uint16_t>("uint16");
  declare_casts<std::uint32_t>("uint32");
  declare_reducers<float, float, double>("float32"),
      declare_reducers<double, double, double>("float64");
  declare_reducers<Index, std::uint64_t, std::uint64_t>("int64");
  return true;
}();

// A function of scalars. The arguments are the function and its result's dtype.
INSTRUCTION(scalar) {
  const auto last = instruction.inputs.size() - 1;
  OUT(0).become_scalar(Dtype(instruction.arguments[1]));
  reinterpret_cast<Function*>(instruction.arguments[0])(OUT(0).data, IN(0).data, IN(last > 0).data,
                                                        IN(last).data, 1);
}
