// Correlation, as products with the images' windows, and pooling.
#pragma once

#include "indexing.h"
#include "products.h"

// The geometry of a correlation. Its arguments are the groups, the strides and the dilation.
// A result lies in memory by output channel, so that any run of images is one matrix.
template <class T>
struct Correlation {
  static constexpr Index kPatchElements = 1 << 16;
  const Index groups, *const steps, *const dilation;
  const int space;
  const View images, filters;  // only their shapes count
  View top;
  Index outputs, depth, positions = 1, run;  // of one group, of one image, and images at a time
  int threads;
  Array patches, memory;

  Correlation(Machine& m, const Instruction& instruction, const View& images, const View& filters)
      : groups(instruction.arguments[0]),
        steps(&instruction.arguments[1]),
        dilation(steps + images.ndim - 2),
        space(images.ndim - 2),
        images(images),
        filters(filters),
        top(shaped(images.dtype, {images.shape[0], filters.shape[0]})) {
    bool fits = images.shape[1] == filters.shape[1] * groups && filters.shape[0] % groups == 0;
    for (int k = 0; k < space; ++k) {
      const Index room =
          images.shape[2 + k] - (filters.shape[2 + k] - 1) * dilation[k] - 1 + steps[k];
      fits &= room >= 0 && images.shape[2 + k] >= 0 && filters.shape[2 + k] >= 0;
      top.add_axis(room / steps[k]);
      positions *= room / steps[k];
    }
    if (!fits)
      fail(PyExc_ValueError, "images of shape ", images.describe(), " do not fit filters of ",
           filters.describe());
    outputs = filters.shape[0] / groups, depth = filters.tail(1).count();
    threads = m.threads_for(double(top.count()) * depth, kProductShare);
    run = std::max<Index>(kPatchElements / std::max<Index>(depth * positions, 1),
                          128 / std::max<Index>(positions, 1));
    run = std::clamp<Index>(run, 1, std::max<Index>(divide_up(images.shape[0], threads), 1));
    patches.allocate(shaped(images.dtype, {threads, round_up(run * positions * depth, 16)}));
    memory = packing_memory(threads);
  }

  void allocate_top(Array& out) const {
    const int order[] = {1, 0, 2, 3, 4};
    out.allocate(top, order);
  }

  Array by_channel(Machine& m, const Array& gradient) const {
    if (!gradient.has_shape_of(top))
      fail(PyExc_ValueError, "the gradient has the shape ", gradient.describe(),
           ", and the result ", top.describe());
    Array result = gradient;
    if (!gradient.swapped(0, 1).is_contiguous())
      allocate_top(result), move_elements(m, result, gradient);
    return result;
  }

  // One run of images and one group, as a thread sees them.
  struct Piece {
    View windows, patches;  // of the same shape: (image, channel, *tap, *position)
    Matrix<T> columns;      // the patches, with a row for each channel and tap
    Index group, first, count;
    int rank;
    T* memory;
  };

  Matrix<T> top_of(const View& all, const Piece& piece) const {
    const Index width = top.shape[0] * positions;
    return {all.as<T>() + piece.group * outputs * width + piece.first * positions, outputs,
            piece.count * positions, width, 1};
  }
  Matrix<T> filters_of(const View& all, const Piece& piece) const {
    return {all.as<T>() + piece.group * outputs * depth, outputs, depth, depth, 1};
  }

  template <class Work>
  void for_each_piece(Machine& m, const View& pixels, Work work) const {
    if (!top.count()) return;
    m.on_threads(threads, threads > 1, [&](Team team) {
      const Range own = team.share(top.shape[0]);
      for (Index first = own.begin; first < own.end; first += run)
        for (Index group = 0; group < groups; ++group)
          work(piece(pixels, group, {first, std::min(own.end, first + run)}, team.rank));
    });
  }

 private:
  Piece piece(const View& pixels, Index group, Range some, int rank) const {
    const Index channels = filters.shape[1], width = some.size() * positions;
    View windows = pixels.range(0, some).range(1, {group * channels, (group + 1) * channels});
    for (int k = 0; k < space; ++k) {
      windows.add_axis(top.shape[2 + k], pixels.strides[2 + k] * steps[k]);
      windows.shape[2 + k] = filters.shape[2 + k], windows.strides[2 + k] *= dilation[k];
    }
    // Whichever gives the longer contiguous copies comes last: the taps or the positions.
    const bool taps_last = filters.shape[1 + space] > top.shape[1 + space];
    int order[kMostAxes];
    int *taps = order + (taps_last ? 1 + space : 0), *places = order + (taps_last ? 0 : 1 + space);
    for (int k = 0; k <= space; ++k) taps[k] = 1 + k, places[k] = k ? 1 + space + k : 0;
    View laid = windows;
    laid.data = patches.row(rank).data;
    laid.lay_out(order);
    const Matrix<T> columns{laid.as<T>(), depth, width, taps_last ? 1 : width,
                            taps_last ? depth : 1};
    return {windows,    laid,        columns, group,
            some.begin, some.size(), rank,    memory.row(rank).template as<T>()};
  }
};

FLOAT_INSTRUCTION(correlate) {
  const Correlation<T> c(m, instruction, IN(0), IN(1));
  const Array filters = contiguous(m, IN(1));
  c.allocate_top(OUT(0));
  c.for_each_piece(m, IN(0), [&](const auto& piece) {
    move_elements(piece.patches, piece.windows);
    multiply_in_blocks<T>(c.filters_of(filters, piece), piece.columns, {}, c.top_of(OUT(0), piece),
                          piece.memory);
  });
}

FLOAT_INSTRUCTION(correlate_to_filters) {
  const Correlation<T> c(m, instruction, IN(0), given_shape(m, instruction, 2, IN(0).dtype));
  const Array top = c.by_channel(m, IN(1));
  std::vector<Array> sums(c.threads);
  for (Array& sum : sums) sum.allocate(c.filters), fill_with_zeros(sum);
  c.for_each_piece(m, IN(0), [&](const auto& piece) {
    move_elements(piece.patches, piece.windows);
    const Matrix<T> sum = c.filters_of(sums[piece.rank], piece);
    multiply_in_blocks(c.top_of(top, piece), piece.columns.transposed(), sum, sum, piece.memory);
  });
  for (int rank = 1; rank < c.threads; ++rank) move_elements(m, sums[0], sums[rank], true);
  OUT(0) = sums[0];
}

FLOAT_INSTRUCTION(correlate_to_images) {
  const Correlation<T> c(m, instruction, given_shape(m, instruction, 2, IN(0).dtype), IN(0));
  const Array top = c.by_channel(m, IN(1)), filters = contiguous(m, IN(0));
  OUT(0).allocate(c.images);
  fill_with_zeros(OUT(0));
  c.for_each_piece(m, OUT(0), [&](const auto& piece) {
    const Matrix<T> weights = c.filters_of(filters, piece), gradient = c.top_of(top, piece);
    if (piece.columns.col_stride == 1)
      multiply_in_blocks<T>(weights.transposed(), gradient, {}, piece.columns, piece.memory);
    else
      multiply_in_blocks<T>(gradient.transposed(), weights, {}, piece.columns.transposed(),
                            piece.memory);
    if (piece.patches.count())  // in the patches' order, since windows overlap
      Walk<2>({&piece.patches, &piece.windows})(
          {piece.patches.data, piece.windows.data}, [](auto& planes, Index rows, Index cols) {
            move_plane<T, true>({planes[1], planes[0]}, rows, cols);
          });
  });
}

// The geometry of pooling. Its arguments are whether it takes maxima, the window and the strides.
struct Pooling {
  const int space, first;
  const Index *const window, *const steps;
  View pooled;

  Pooling(const Instruction& instruction, const View& x)
      : space(int(instruction.arguments.size()) / 2),
        first(x.ndim - space),
        window(&instruction.arguments[1]),
        steps(window + space),
        pooled(x) {
    for (int k = 0; k < space; ++k)
      pooled.shape[first + k] =
          std::max<Index>(x.shape[first + k] - window[k] + steps[k], 0) / steps[k];
  }

  // Calls `visit(planes, rows, cols, tap)` for each place in a window. The first array is pooled,
  // the next `Whole` ones are not, and the rest are.
  template <int N, int Whole, class Visit>
  void for_each_tap(Machine& m, std::array<View, N> views, Visit visit) const {
    Index taps = 1;
    for (int k = 0; k < space; ++k) taps *= window[k];
    if (!pooled.count()) return;
    const int axis = first > 1 && views[1].strides[1] > views[1].strides[0];
    m.share_out(first ? double(pooled.count()) * taps : 0, 1 << 15, [&](Team team) {
      const Range own = first ? team.share(pooled.shape[axis]) : Range{0, 1};
      for (Index index = own.begin; index < own.end; ++index) {  // so all taps find it in the cache
        std::array<View, N> parts = views;
        std::array<const View*, N> all;
        for (int n = 0; n < N; ++n) {
          if (first) parts[n] = views[n].range(axis, {index, index + 1});
          for (int k = 0; n && n <= Whole && k < space; ++k)
            parts[n].shape[first + k] = pooled.shape[first + k],
                                   parts[n].strides[first + k] *= steps[k];
          all[n] = &parts[n];
        }
        const Walk<N> walk(all);
        for (Index tap = 0; tap < taps; ++tap) {
          std::array<char*, N> data;
          for (int n = 0; n < N; ++n) data[n] = parts[n].data;
          for (Index k = space - 1, rest = tap; k >= 0; rest /= window[k--])
            for (int n = 1; n <= Whole; ++n)
              data[n] += rest % window[k] * views[n].strides[first + k];
          walk(data,
               [&](const auto& planes, Index rows, Index cols) { visit(planes, rows, cols, tap); });
        }
      }
    });
  }
};

inline void allocate_like(Array& out, const View& shape, const View& model) {
  int order[kMostAxes];
  model.order_axes(order);
  out.allocate(shape, model.is_dense() ? order : nullptr);
}

FLOAT_INSTRUCTION(pool) {
  const Pooling pooling(instruction, IN(0));
  const bool takes_maxima = instruction.arguments[0];
  allocate_like(OUT(0), pooling.pooled, IN(0));
  pooling.for_each_tap<2, 1>(
      m, {OUT(0), IN(0)}, [=](const auto& planes, Index rows, Index cols, Index tap) {
        if (!tap) return move_plane<T, false>(planes, rows, cols);
        if (!takes_maxima) return move_plane<T, true>(planes, rows, cols);
        const Plane to = planes[0], from = planes[1];
        for (Index i = 0; i < rows; ++i)
          for (Index j = 0; j < cols; ++j) {
            const T x = from.at<T>(i, j), choices[] = {std::max(to.at<T>(i, j), x), x};
            to.at<T>(i, j) = choices[x != x];  // with `?:`, GCC 14 branches on the maximum too
          }
      });
}

// The inputs are the images, the gradient of what was pooled, and perhaps the maxima.
FLOAT_INSTRUCTION(unpool) {
  const Pooling pooling(instruction, IN(0));
  const View top = IN(1).broadcast_to(pooling.pooled);
  allocate_like(OUT(0), IN(0), IN(0));
  fill_with_zeros(OUT(0));
  if (instruction.inputs.size() == 2)
    return pooling.for_each_tap<2, 1>(m, {top, OUT(0)},
                                      [](const auto& planes, Index rows, Index cols, Index) {
                                        move_plane<T, true>({planes[1], planes[0]}, rows, cols);
                                      });
  const std::array<View, 4> views{IN(2).broadcast_to(pooling.pooled), OUT(0), IN(0), top};
  pooling.for_each_tap<4, 2>(m, views, [](const auto& planes, Index rows, Index cols, Index) {
    const Plane largest = planes[0], out = planes[1], x = planes[2], gradient = planes[3];
    for (Index i = 0; i < rows; ++i)
      for (Index j = 0; j < cols; ++j) {
        const T choices[] = {0, gradient.at<T>(i, j)};  // a branch would be guessed wrong
        out.at<T>(i, j) += choices[x.at<T>(i, j) == largest.at<T>(i, j)];
      }
  });
}
