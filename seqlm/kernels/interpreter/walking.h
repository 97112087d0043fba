// Visit the elements of several strided arrays of one shape together, and copy or add them.
#pragma once

#include <array>
#include <complex>

#include "machine.h"

// The last two axes of an array.
struct Plane {
  char* data;
  Index row_stride, col_stride;

  template <class T>
  T& at(Index row, Index col) const {
    return *reinterpret_cast<T*>(data + row * row_stride + col * col_stride);
  }
};

// The axes go in the order of the first array's memory, and are merged where all the arrays allow.
template <int N>
struct Walk {
  using Planes = std::array<Plane, N>;
  int ndim = 0;
  Index shape[kMostAxes + 2], strides[N][kMostAxes + 2];

  explicit Walk(const std::array<const View*, N>& views) {
    int order[kMostAxes];
    views[0]->order_axes(order);
    for (; ndim < 2; ++ndim) {
      shape[ndim] = 1;
      for (auto& own : strides) own[ndim] = 0;
    }
    for (int place = 0; place < views[0]->ndim; ++place) {
      const int axis = order[place];
      const Index length = views[0]->shape[axis];
      if (length == 1) continue;
      bool merges = ndim > 2;
      for (int k = 0; k < N; ++k)
        merges &= strides[k][ndim - 1] == views[k]->strides[axis] * length;
      shape[ndim - merges] = merges ? shape[ndim - 1] * length : length;
      for (int k = 0; k < N; ++k) strides[k][ndim - merges] = views[k]->strides[axis];
      ndim += !merges;
    }
  }

  // Calls `visit(planes, rows, cols)` for arrays of these strides that begin at `data`.
  template <class Visit>
  void operator()(std::array<char*, N> data, Visit visit, int axis = 2) const {
    if (axis < ndim - 2) {
      for (Index index = 0; index < shape[axis]; ++index) {
        (*this)(data, visit, axis + 1);
        for (int k = 0; k < N; ++k) data[k] += strides[k][axis];
      }
      return;
    }
    Planes planes;
    for (int k = 0; k < N; ++k) planes[k] = {data[k], strides[k][ndim - 2], strides[k][ndim - 1]};
    visit(planes, shape[ndim - 2], shape[ndim - 1]);
  }
};

using Mover = void(const std::array<Plane, 2>&, Index rows, Index cols);

template <class T, bool Adds>
void move_plane(const std::array<Plane, 2>& planes, Index rows, Index cols) {
  const auto [to, from] = planes;
  constexpr Index size = sizeof(T);
  if constexpr (std::is_floating_point_v<T>) {
    if (to.col_stride == size && (from.col_stride == size || !from.col_stride)) {
      for (Index i = 0; i < rows; ++i) {
        T* const out = &to.at<T>(i, 0);
        const T* const in = &from.at<T>(i, 0);
        const auto put = [&](Index j, Vec<T> v, Index count) {
          store(out + j, Adds ? v + load(out + j, count) : v, count);
        };
        Index j = 0;
        if (from.col_stride) {
          for (; j + kLanes<T> <= cols; j += kLanes<T>) put(j, load(in + j), kLanes<T>);
          for (; j < cols; ++j) out[j] = Adds ? out[j] + in[j] : in[j];
        } else if (cols) {
          Vec<T> same;
          for (int lane = 0; lane < kLanes<T>; ++lane) same[lane] = *in;
          for (; j + kLanes<T> <= cols; j += kLanes<T>) put(j, same, kLanes<T>);
          for (; j < cols; ++j) out[j] = Adds ? out[j] + *in : *in;
        }
      }
      return;
    }
  } else if (!Adds && to.col_stride == size && from.col_stride == size) {
    for (Index i = 0; i < rows; ++i) std::memcpy(&to.at<T>(i, 0), &from.at<T>(i, 0), cols * size);
    return;
  } else if (!Adds && size == 1 && to.col_stride == 1 && !from.col_stride && cols) {
    for (Index i = 0; i < rows; ++i) std::memset(&to.at<char>(i, 0), from.at<char>(i, 0), cols);
    return;
  }
  // A transposed source is read in strips, whose cache lines the next rows use again.
  const Index strip = std::abs(from.row_stride) < std::abs(from.col_stride) && rows > 1 ? 32 : cols;
  for (Index first = 0; first < cols; first += strip)
    for (Index i = 0; i < rows; ++i)
      for (Index j = first, end = std::min(cols, first + strip); j < end; ++j)
        to.at<T>(i, j) = Adds ? T(to.at<T>(i, j) + from.at<T>(i, j)) : from.at<T>(i, j);
}

// Copying treats elements by their size, as floats where vectors of those exist.
inline Mover* copier(Index itemsize) {
  switch (itemsize) {
    case 1: return move_plane<std::uint8_t, false>;
    case 2: return move_plane<std::uint16_t, false>;
    case 4: return move_plane<float, false>;
    case 8: return move_plane<double, false>;
    default: return move_plane<std::complex<double>, false>;
  }
}

inline Mover* adder(Dtype dtype) {
  if (dtype == kFloat32) return move_plane<float, true>;
  if (dtype == kFloat64) return move_plane<double, true>;
  switch (kItemSizes[dtype]) {
    case 1: return move_plane<std::uint8_t, true>;
    case 2: return move_plane<std::uint16_t, true>;
    case 4: return move_plane<std::uint32_t, true>;
    default: return move_plane<std::uint64_t, true>;
  }
}

inline Mover* mover(Dtype dtype, bool adds) {
  return adds ? adder(dtype) : copier(kItemSizes[dtype]);
}

// On one thread. The two have one shape.
inline void move_elements(const View& to, const View& from, bool adds = false) {
  if (!adds && to.is_contiguous() && from.is_contiguous())
    std::memcpy(to.data, from.data, to.count() * to.itemsize());
  else if (to.count()) Walk<2>({&to, &from})({to.data, from.data}, mover(to.dtype, adds));
}

inline void move_elements(Machine& m, const View& to, const View& from, bool adds = false) {
  constexpr Index share = 1 << 17;
  if (to.count() < 2 * share) return move_elements(to, from, adds);
  int axis = 0;  // the outermost in memory that can be cut
  for (int other = 1; other < to.ndim; ++other)
    if (to.shape[axis] < 4 || (to.shape[other] >= 4 && to.strides[other] > to.strides[axis]))
      axis = other;
  m.share_out(to.count(), share, [&](Team team) {
    const Range own = team.share(to.shape[axis]);
    move_elements(to.range(axis, own), from.range(axis, own), adds);
  });
}

inline void copy_into(Machine& m, Array& out, const View& from) {
  out.allocate(from);
  move_elements(m, out, from);
}

inline Array contiguous(Machine& m, const Array& array) {
  Array result;
  array.is_contiguous() ? void(result = array) : copy_into(m, result, array);
  return result;
}

inline void fill_with_zeros(const View& view) {
  alignas(16) char zero[16] = {};
  move_elements(view, View{zero, view.dtype}.broadcast_to(view));
}

// Makes the first output the first input, or a copy if that is still needed.
inline Array& writable(Machine& m, const Instruction& instruction) {
  Array &source = IN(0), &out = OUT(0);
  if (m.may_overwrite(instruction, 0) && source.is_dense()) {
    out = source;
  } else {
    int order[kMostAxes];
    source.order_axes(order);
    out.allocate(source, source.is_dense() ? order : nullptr);
    move_elements(m, out, source);
  }
  return out;
}
