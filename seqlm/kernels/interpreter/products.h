// Matrix products.
#pragma once

#include "../matmul.h"
#include "walking.h"

constexpr double kProductShare = 1 << 18;  // multiplications that are worth a thread

// The last two axes. One of length 1 counts as contiguous.
template <class T>
Matrix<T> as_matrix(const View& view) {
  const int down = view.ndim - 2, across = view.ndim - 1;
  const auto stride = [&](int axis) {
    return view.shape[axis] == 1 ? 1 : view.strides[axis] / Index(sizeof(T));
  };
  return {view.as<T>(), view.shape[down], view.shape[across], stride(down), stride(across)};
}

template <class T, int Vectors>
void combine_rows(Matrix<T> x, Matrix<T> b, const T* start, T* out, Index cols) {
  constexpr int lanes = kLanes<T>, kChains = Vectors > 4 ? 1 : Vectors > 2 ? 2 : 4;
  const Index last = cols - (Vectors - 1) * lanes;
  Vec<T> sums[kChains][Vectors] = {};
  const auto add_row = [&](Vec<T>* to, Index k) {
    const T factor = x.data[k * x.col_stride], *const row = b[k];
#pragma GCC unroll 8
    for (int v = 0; v < Vectors; ++v)
      to[v] += factor * load(row + v * lanes, v + 1 < Vectors ? lanes : last);
  };
  Index k = 0;
  for (; k + kChains <= b.rows; k += kChains)
#pragma GCC unroll 4
    for (int chain = 0; chain < kChains; ++chain) add_row(sums[chain], k + chain);
  for (; k < b.rows; ++k) add_row(sums[0], k);
#pragma GCC unroll 8
  for (int v = 0; v < Vectors; ++v) {
    const Index count = v + 1 < Vectors ? lanes : last;
    for (int chain = 1; chain < kChains; ++chain) sums[0][v] += sums[chain][v];
    store(out + v * lanes, start ? sums[0][v] + load(start + v * lanes, count) : sums[0][v], count);
  }
}

// out = start + x * b for one row, where the rows of `b` are contiguous.
template <class T, int... Vectors>
void row_times_rows(Matrix<T> x, Matrix<T> b, const T* start, T* out,
                    std::integer_sequence<int, Vectors...>) {
  static constexpr std::array functions{combine_rows<T, Vectors + 1>...};
  constexpr Index width = sizeof...(Vectors) * kLanes<T>;
  // A few rows of a large matrix at a time are streams that the prefetcher can follow.
  const Index layer = b.rows * b.cols * sizeof(T) > (256 << 10) ? 16 : std::max<Index>(b.rows, 1);
  for (Index first = 0; first < std::max<Index>(b.rows, 1); first += layer, start = out) {
    const Range depth{first, std::min(b.rows, first + layer)};
    for (Index col = 0; col < b.cols; col += width) {
      const Index cols = std::min(width, b.cols - col);
      functions[(cols - 1) / kLanes<T>](x.col_range(depth),
                                        b.row_range(depth).col_range({col, col + cols}),
                                        start ? start + col : start, out + col, cols);
    }
  }
}

template <class T, int Count>
INLINE void dot_products(const T* x, Matrix<T> rows, const T* start, T* out, Index first) {
  Vec<T> sums[Count] = {};
  const auto add = [&](Index k, Index count) {
    const Vec<T> factor = load(x + k, count);
#pragma GCC unroll 8
    for (int i = 0; i < Count; ++i) sums[i] += factor * load(rows[first + i] + k, count);
  };
  Index k = 0;
  for (; k + kLanes<T> <= rows.cols; k += kLanes<T>) add(k, kLanes<T>);
  if (k < rows.cols) add(k, rows.cols - k);
  if constexpr (Count == kLanes<T>) {
    transpose<T>(sums);
    for (int i = 1; i < Count; ++i) sums[0] += sums[i];
    store(out + first, start ? sums[0] + load(start + first) : sums[0]);
  } else {
    out[first] = fold<T>(sums[0], kSum) + (start ? start[first] : 0);
  }
}

// The same where `x` and the columns of `b` are contiguous.
template <class T>
void row_times_columns(const T* x, Matrix<T> b, const T* start, T* out) {
  Index col = 0;
  for (; col + kLanes<T> <= b.cols; col += kLanes<T>)
    dot_products<T, kLanes<T>>(x, b.transposed(), start, out, col);
  for (; col < b.cols; ++col) dot_products<T, 1>(x, b.transposed(), start, out, col);
}

// out = start + a * b on one thread. Each factor is contiguous along an axis, and a vector along
// its own.
template <class T>
void multiply_matrices(Matrix<T> a, Matrix<T> b, Matrix<T> start, Matrix<T> out, T* memory) {
  constexpr auto widths = std::make_integer_sequence<int, 8>{};
  if (!out.rows || !out.cols) return;
  if (out.cols == 1 && out.rows > 1 && out.row_stride == 1 && b.row_stride == 1 &&
      (!start || start.row_stride == 1))
    return multiply_matrices(b.transposed(), a.transposed(), start.transposed(), out.transposed(),
                             memory);
  if (a.rows == 1 && b.row_stride == 1 && a.col_stride == 1 && b.rows > 1)
    return row_times_columns(a.data, b, start.data, out.data);
  if (b.col_stride != 1 || (a.rows > 1 && b.rows > 1))
    return multiply_in_blocks(a, b, start, out, memory);
  for (Index row = 0; row < a.rows; ++row)
    row_times_rows(a.row_range({row, row + 1}), b, start ? start[row] : nullptr, out[row], widths);
}

// The same with all of `b` packed, and few rows in `a`.
template <class T>
void multiply_packed(Matrix<T> a, Panels<T> b, Matrix<T> start, Matrix<T> out) {
  const Index slivers = divide_up(a.rows, kTileRows),
              layers = std::max<Index>(divide_up(b.depth, kMaxDepth), 1);
  const Index step = std::min<Index>(64, divide_up(kPanelWidth<T> * sizeof(T), slivers));
  for (Index col = 0; col < b.cols; col += kPanelWidth<T>)
    for (Index layer = 0; layer < layers;
         ++layer) {  // each of which stays in the first-level cache
      const Range depth = part(b.depth, layer, layers);
      Panels<T> some = b;
      some.data += depth.begin * b.row_stride, some.depth = depth.size();
      const char* const next =
          reinterpret_cast<const char*>(some.column(col) + depth.size() * b.row_stride);
      for (Index sliver = 0; sliver < slivers; ++sliver) {
        const Range rows = part(a.rows, sliver, slivers);
        multiply_at<false>(rows, col, a[rows.begin] + depth.begin, a.row_stride, some,
                           layer ? out : start, out, next + sliver * step * some.depth, step);
      }
    }
}

template <class T>
void make_factor(Machine& m, Array& x) {
  const Matrix<T> matrix = as_matrix<T>(x);
  const bool is_vector = matrix.rows == 1 || matrix.cols == 1;
  const int units = (matrix.row_stride == 1) + (matrix.col_stride == 1);
  if (units <= is_vector) x = contiguous(m, x);
}

template <class T>
Array scaled(Machine& m, const Array& x, T scale) {
  int order[kMostAxes];
  x.order_axes(order);
  Array result;
  result.allocate(x, order);
  move_elements(m, result, x);
  T* const values = result.as<T>();
  for (Index i = 0, count = result.count(); i < count; ++i) values[i] *= scale;
  return result;
}

inline Array packing_memory(int threads) {
  Array memory;
  memory.allocate(shaped(kBool, {threads, kPackedBytes}));
  return memory;
}

// `cache` is where `b` stays packed from one step of a loop to the next, if it may.
template <class T>
void multiply_on_threads(Machine& m, Matrix<T> a, Matrix<T> b, Matrix<T> start, Matrix<T> out,
                         Array* cache) {
  const double work = double(a.rows + (a.rows > 1 ? 8 : 3)) * b.rows * b.cols;
  const int threads = m.threads_for(work, kProductShare);
  const bool is_long = work >= 2 * kProductShare;
  const bool is_worth_keeping =
      a.rows > 1 && a.rows <= 128 && b.cols > 1 && b.rows * b.cols <= 1 << 22;
  if (cache && is_worth_keeping && a.col_stride == 1) {
    const bool is_packed = cache->buffer;
    if (!is_packed)
      cache->allocate(shaped(kBool, {Panels<T>::size(b.rows, b.cols) * Index(sizeof(T))}));
    return m.on_threads(threads, is_long, [&](Team team) {
      const Range cols = team.share(b.cols, kPanelWidth<T>);
      if (!cols.size()) return;
      const auto panels =
          Panels<T>::packed(cache->as<T>() + cols.begin * b.rows, b.rows, cols.size());
      if (!is_packed) pack_into(b.col_range(cols), panels, 0);
      multiply_packed(a, panels, start.col_range(cols), out.col_range(cols));
    });
  }
  const Array memory = packing_memory(threads);
  if (!is_long) return multiply_matrices(a, b, start, out, memory.as<T>());
  m.on_threads(threads, is_long, [&](Team team) {
    const int bands = column_bands<T>(out.rows, out.cols, team.size);
    const Range rows = part(out.rows, team.rank / bands, team.size / bands);
    const Range cols = part(out.cols, team.rank % bands, bands, kLanes<T>);
    multiply_matrices(a.row_range(rows), b.col_range(cols), start.row_range(rows).col_range(cols),
                      out.row_range(rows).col_range(cols), memory.row(team.rank).as<T>());
  });
}

inline void expect_aligned(const View& a, const View& b) {
  if (a.shape[a.ndim - 1] != b.shape[b.ndim - 2] || (a.ndim == 3 && a.shape[0] != b.shape[0]))
    fail(PyExc_ValueError, "shapes ", a.describe(), " and ", b.describe(), " not aligned");
}

INSTRUCTION(panels) { OUT(0).release(); }

// The inputs are the start, the scale, the two factors, and the room for packing.
FLOAT_INSTRUCTION(gemm) {
  Array &start = IN(0), &out = OUT(0), a = IN(2), b = IN(3);
  expect_aligned(a, b);
  View shape = shaped(a.dtype, {a.shape[0], b.shape[1]});
  for (int axis = 0; axis < start.ndim; ++axis)
    if (shape.shape[axis] == 1) shape.shape[axis] = start.shape[axis];
  const View wide = start.ndim ? start.broadcast_to(shape) : View{};
  if (m.rehearsed(out, shape)) return;
  Array* cache = instruction.arguments[0] ? &IN(4) : nullptr;
  if (a.shape[0] != shape.shape[0]) a.shape[0] = shape.shape[0], a.strides[0] = 0;
  if (b.shape[1] != shape.shape[1]) b.shape[1] = shape.shape[1], b.strides[1] = 0, cache = nullptr;
  if (const T scale = *IN(1).as<T>(); scale != 1) {
    Array& smaller = cache || a.count() <= b.count() ? a : b;
    smaller = scaled(m, smaller, scale);
  }
  make_factor<T>(m, a), make_factor<T>(m, b);

  Matrix<T> first{};
  if (start.ndim && start.has_shape_of(shape) && start.is_dense() &&
      m.may_overwrite(instruction, 0)) {
    first = as_matrix<T>(out = start);
  } else {
    out.allocate(shape);
    if (start.ndim) first = as_matrix<T>(wide);
    if (first && first.col_stride != 1) move_elements(m, out, wide), first = as_matrix<T>(out);
  }
  const Matrix<T> left = as_matrix<T>(a), right = as_matrix<T>(b), result = as_matrix<T>(out);
  if (result.col_stride == 1) return multiply_on_threads(m, left, right, first, result, cache);
  multiply_on_threads<T>(m, right.transposed(), left.transposed(), first.transposed(),
                         result.transposed(), nullptr);
}

// Of two stacks of matrices.
FLOAT_INSTRUCTION(matmul) {
  expect_aligned(IN(0), IN(1));
  Array a = IN(0), b = IN(1);
  make_factor<T>(m, a), make_factor<T>(m, b);
  Array& out = OUT(0);
  out.allocate(shaped(a.dtype, {a.shape[0], a.shape[1], b.shape[2]}));
  const double work = double(out.count()) * (a.shape[2] + 4);
  const int threads = m.threads_for(work, kProductShare);
  const Array memory = packing_memory(threads);
  m.on_threads(threads, work >= 2 * kProductShare, [&](Team team) {
    const Range own = team.share(a.shape[0]);
    for (Index i = own.begin; i < own.end; ++i)
      multiply_matrices<T>(as_matrix<T>(a.row(i)), as_matrix<T>(b.row(i)), {},
                           as_matrix<T>(out.row(i)), memory.row(team.rank).as<T>());
  });
}
