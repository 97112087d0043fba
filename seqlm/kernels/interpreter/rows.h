// The instructions that work along the last axis, and MRG's random numbers.
#pragma once

#include <numeric>

#include "functions.h"
#include "walking.h"

// Calls `visit(row, index, length)` for each row of the first input.
template <class T, class Visit>
void for_each_row(Machine& m, const Instruction& instruction, double cost, Visit visit) {
  const Array x = contiguous(m, IN(0));
  const Index length = x.shape[x.ndim - 1], rows = x.range(x.ndim - 1, {0, 1}).count();
  m.share_out(x.count() * cost, 1 << 17, [&](Team team) {
    const Range own = team.share(rows);
    for (Index i = own.begin; i < own.end; ++i) visit(x.as<T>() + i * length, i, length);
  });
}

inline View without_last_axis(View view, Dtype dtype) {
  --view.ndim;
  return with_dtype(view, dtype);
}

// Gives the probabilities, and for each row its largest element and the logarithm of its sum.
FLOAT_INSTRUCTION(softmax_parts) {
  OUT(0).allocate(IN(0));
  for (int k : {1, 2}) OUT(k).allocate(without_last_axis(IN(0), IN(0).dtype));
  for_each_row<T>(m, instruction, 8, [&](const T* x, Index row, Index length) {
    constexpr int lanes = kLanes<T>;
    const Index whole = length / lanes * lanes;
    Vec<T> last = splat(-kInfinity<T>);
    for (Index j = whole; j < length; ++j) last[j - whole] = x[j];
    Vec<T> most = last;
    for (Index j = 0; j < whole; j += lanes) most = kLarger(load(x + j), most);
    const T largest = fold<T>(most, kLarger);
    T* const out = OUT(0).as<T>() + row * length;
    last = length ? exact_exp<T>(last - largest) : Vec<T>{};
    double total = fold<T>(last, kSum);
    for (Index j = 0; j < whole;) {  // in runs, so that a long row's sum keeps its digits
      Vec<T> sum{};
      for (const Index end = std::min(whole, j + 64 * lanes); j < end; j += lanes) {
        const Vec<T> e = exact_exp<T>(load(x + j) - largest);
        store(out + j, e), sum += e;
      }
      total += fold<T>(sum, kSum);
    }
    const T scale = T(1 / total);
    for (Index j = 0; j < whole; j += lanes) store(out + j, load(out + j) * scale);
    for (Index j = whole; j < length; ++j) out[j] = last[j - whole] * scale;
    OUT(1).as<T>()[row] = largest, OUT(2).as<T>()[row] = std::log(T(total));
  });
}

// NaN is the largest of all.
template <class T>
bool is_before(T a, T b) {
  return a < b || (b != b && a == a);
}

template <class T>
void run_argmax(Machine& m, const Instruction& instruction) {
  if (!IN(0).shape[IN(0).ndim - 1])
    fail(PyExc_ValueError, "attempt to get argmax of an empty sequence");
  OUT(0).allocate(without_last_axis(IN(0), kInt64));
  for_each_row<T>(m, instruction, 4, [&](const T* x, Index row, Index length) {
    Index best = 0;
    T largest = x[0];
    for (Index j = 1; j < length && largest == largest; ++j)
      if (!(x[j] <= largest)) best = j, largest = x[j];
    OUT(0).as<Index>()[row] = best;
  });
}

template <class T>
void run_argsort(Machine& m, const Instruction& instruction) {
  OUT(0).allocate(with_dtype(IN(0), kInt64));
  for_each_row<T>(m, instruction, 64, [&](const T* x, Index row, Index length) {
    Index* const order = OUT(0).as<Index>() + row * length;
    std::iota(order, order + length, 0);
    std::sort(order, order + length, [x](Index a, Index b) {
      return is_before(x[a], x[b]) || (!is_before(x[b], x[a]) && a < b);
    });
  });
}

// The argument says whether it is a product.
template <class T>
void run_cumulative(Machine& m, const Instruction& instruction) {
  OUT(0).allocate(IN(0));
  for_each_row<T>(m, instruction, 4, [&](const T* x, Index row, Index length) {
    T* const out = OUT(0).as<T>() + row * length;
    if (instruction.arguments[0]) std::partial_sum(x, x + length, out, std::multiplies<T>());
    else std::partial_sum(x, x + length, out);
  });
}

template <class T, class Summed>
bool declare_row_instructions(const char* dtype) {
  return declare<Handler>("argmax", dtype, run_argmax<T>) &&
         declare<Handler>("argsort", dtype, run_argsort<T>) &&
         declare<Handler>("cumulative", dtype, run_cumulative<Summed>);
}

const bool declared_rows = declare_row_instructions<float, float>("float32") &&
                           declare_row_instructions<double, double>("float64") &&
                           declare_row_instructions<std::int32_t, std::uint32_t>("int32") &&
                           declare_row_instructions<Index, std::uint64_t>("int64");

// One step of MRG31k3p, which gives a number from 1 to 2^31 - 1.
INLINE std::int32_t advance_mrg(std::int32_t* state) {
  constexpr std::uint64_t m1 = 2147483647, m2 = 2147462579;
  const auto word = [=](int place) { return std::uint64_t(std::uint32_t(state[place])); };
  const auto first = std::int32_t(((word(1) << 22) + 129 * word(2)) % m1);
  const auto second = std::int32_t(((word(3) << 15) + 32769 * word(5)) % m2);
  state[2] = state[1], state[1] = state[0], state[0] = first;
  state[5] = state[4], state[4] = state[3], state[3] = second;
  return first - second + (first <= second ? std::int32_t(m1) : 0);
}

FLOAT_INSTRUCTION(mrg_uniform) {
  // The largest number must stay below 1 after rounding.
  constexpr T scale = sizeof(T) == 4 ? T(0x1p-31 - 0x1p-55) : T(0x1p-31);
  const Index streams = IN(0).shape[0], count = IN(1).integer();
  if (IN(0).ndim != 2 || IN(0).shape[1] != 6 || !streams)
    fail(PyExc_ValueError, "the streams' states must have six columns, but have the shape ",
         IN(0).describe());
  OUT(1).allocate(shaped(sizeof(T) == 4 ? kFloat32 : kFloat64, {count}));
  IN(0).is_contiguous() ? void(writable(m, instruction)) : copy_into(m, OUT(0), IN(0));
  std::int32_t* const states = OUT(0).as<std::int32_t>();
  T* const out = OUT(1).as<T>();
  m.share_out(count, 1 << 12, [=](Team team) {
    const Range own = team.share(std::min(streams, count), 16);
    for (Index round = 0; round < count; round += streams)
      for (Index i = own.begin, end = std::min(own.end, count - round); i < end; ++i)
        out[round + i] = T(advance_mrg(states + 6 * i)) * scale;
  });
}
