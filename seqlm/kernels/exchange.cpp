// One pass of the exchange algorithm over the words. exchange.py does the same, and explains it.
#include <cmath>
#include <vector>

#include "binding.h"

namespace {

// A sparse matrix of counts, as SciPy keeps one.
struct Neighbours {
  Matrix<Index> starts, words, counts;
};

// x log x, from a table for the small counts that nearly all are.
class Entropy {
  std::vector<double> table = std::vector<double>(1 << 16);

 public:
  Entropy() {
    for (std::size_t x = 1; x < table.size(); ++x) table[x] = x * std::log(x);
  }
  double operator()(Index x) const { return std::size_t(x) < table.size() ? table[x] : x * std::log(x); }
  double growth(Index x, Index more) const { return (*this)(x + more) - (*this)(x); }
};

// How often each class stands on one side of a word.
struct Side {
  std::vector<Index> counts, present;

  void gather(const Neighbours& neighbours, Index word, const Index* classes) {
    for (Index c : present) counts[c] = 0;
    present.clear();
    for (Index i = neighbours.starts[0][word]; i < neighbours.starts[0][word + 1]; ++i) {
      const Index c = classes[neighbours.words[0][i]];
      if (!counts[c]) present.push_back(c);
      counts[c] += neighbours.counts[0][i];
    }
  }
};

void exchange(const Neighbours& following, const Neighbours& preceding, Matrix<Index> words,
              Index* classes, Matrix<Index> pairs, Matrix<Index> transposed, Index* totals,
              Index choices) {
  const Entropy entropy;
  Side after{std::vector<Index>(pairs.rows), {}}, before = after;
  std::vector<double> gains(choices);
  for (Index row = 0; row < words.rows; ++row) {
    const Index word = words[row][0], count = words[row][1], repeats = words[row][2];
    const auto add_to = [&](Index k, Index sign) {
      for (Index c : after.present) transposed[c][k] = pairs[k][c] += sign * after.counts[c];
      for (Index c : before.present) transposed[k][c] = pairs[c][k] += sign * before.counts[c];
      transposed[k][k] = pairs[k][k] += sign * repeats;
      totals[k] += sign * count;
    };
    const auto add_gains = [&](const Side& side, Matrix<Index> by_neighbour) {
      for (Index c : side.present) {
        for (Index k = 0; k < choices; ++k) gains[k] += entropy.growth(by_neighbour[c][k], side.counts[c]);
      }
    };
    if (totals[classes[word]] == count) continue;
    after.gather(following, word, classes);
    before.gather(preceding, word, classes);
    add_to(classes[word], -1);
    for (Index k = 0; k < choices; ++k) {
      const Index own = pairs[k][k], out = after.counts[k], in = before.counts[k];
      gains[k] = entropy.growth(own, out + in + repeats) - entropy.growth(own, out) -
                 entropy.growth(own, in) - 2 * entropy.growth(totals[k], count);
    }
    add_gains(after, transposed);
    add_gains(before, pairs);
    const double enough = *std::max_element(gains.begin(), gains.end()) - 1e-4;
    if (gains[classes[word]] < enough) {
      classes[word] = 0;
      while (gains[classes[word]] < enough) ++classes[word];
    }
    add_to(classes[word], 1);
  }
}

}  // namespace

KERNEL(exchange, Neighbours following, Neighbours preceding, Matrix<Index> words,
       Matrix<Index> classes, Matrix<Index> pairs, Matrix<Index> transposed, Matrix<Index> totals,
       Index choices) {
  exchange(following, preceding, words, classes.data, pairs, transposed, totals.data, choices);
}
