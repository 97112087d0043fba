// The losses of NCE and BlackOut, with their gradients, from the logits of a token's samples.
// Logarithms of many terms near 1 are taken once, of their product.
#pragma once

#include <cmath>

#include "team.h"

template <class T>
struct SampledProblem {
  Matrix<T> target, noise;  // log-odds: (1, rows) and (rows, samples)
  Matrix<T> losses, d_target, d_noise;
};

template <class T>
INLINE Vec<T> first_lanes(Vec<T> v, Index count, T otherwise) {
  for (Index lane = count; lane < kLanes<T>; ++lane) v[lane] = otherwise;
  return v;
}

template <class T>
INLINE T log_of_product(Vec<T> v) {
  double product = 1;
  for (int lane = 0; lane < kLanes<T>; ++lane) product *= v[lane];
  return std::log(product);
}

template <class T>
void blackout_row(const SampledProblem<T>& p, Index row, T epsilon) {
  const Index count = p.noise.cols;
  const T target = p.target.data[row], *const noise = p.noise[row];
  T* const out = p.d_noise[row];
  const auto logits = [=](Index j) { return first_lanes<T>(load(noise + j, count - j), count - j, -INFINITY); };
  Vec<T> largest = splat(target), sum{}, product = splat(T(1)), ratios{};
  for (Index j = 0; j < count; j += kLanes<T>) largest = kLarger(logits(j), largest);
  const T top = fold<T>(largest, kLarger);
  for (Index j = 0; j < count; j += kLanes<T>) {
    const Vec<T> exponential = exp_of_negative<T>(logits(j) - top);
    store(out + j, exponential, count - j);
    sum += exponential;
  }
  const T own = std::exp(target - top), total = fold<T>(sum, kSum) + own;
  const auto rest = [=](Vec<T> exponential) { return (total - exponential) / total + epsilon; };
  for (Index j = 0; j < count; j += kLanes<T>) {
    const Vec<T> exponential = load(out + j, count - j);
    product *= first_lanes<T>(rest(exponential), count - j, 1);
    ratios += exponential / rest(exponential);
  }
  const T pull = (1 - fold<T>(ratios, kSum) / total) / total;
  for (Index j = 0; j < count; j += kLanes<T>) {
    const Vec<T> exponential = load(out + j, count - j);
    store(out + j, exponential * (pull + 1 / (total * rest(exponential))), count - j);
  }
  p.losses.data[row] = top - target + std::log(total) - log_of_product<T>(product);
  p.d_target.data[row] = own * pull - 1;
}

template <class T>
void nce_row(const SampledProblem<T>& p, Index row) {
  const Index count = p.noise.cols;
  const T odds = std::log(T(count)), against = odds - p.target.data[row];
  T loss = std::max(against, T(0)) + std::log1p(std::exp(-std::abs(against)));
  Vec<T> product = splat(T(1)), positive{};
  for (Index j = 0, terms = 0; j < count; j += kLanes<T>) {
    const Vec<T> x = first_lanes<T>(load(p.noise[row] + j, count - j) - odds, count - j, -INFINITY);
    const Vec<T> small = exp_of_negative<T>(x > 0 ? -x : x);
    store(p.d_noise[row] + j, (x > 0 ? splat(T(1)) : small) / (1 + small), count - j);
    positive += x > 0 ? x : Vec<T>{};
    product *= 1 + small;
    if (++terms % 32 == 0) loss += log_of_product<T>(product), product = splat(T(1));  // each is up to 2
  }
  p.losses.data[row] = loss + fold<T>(positive, kSum) + log_of_product<T>(product);
  p.d_target.data[row] = -1 / (1 + std::exp(-against));
}

// `epsilon` is BlackOut's, and absent for NCE.
template <class T>
void sampled_losses(const SampledProblem<T>& problem, Matrix<T> epsilon) {
  in_parallel(threads_for(double(problem.noise.rows) * problem.noise.cols, 1 << 13), [&](Team team) {
    const Range mine = team.share(problem.noise.rows);
    for (Index row = mine.begin; row < mine.end; ++row)
      epsilon ? blackout_row(problem, row, *epsilon.data) : nce_row(problem, row);
  });
}
