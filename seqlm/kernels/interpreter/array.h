// Strided arrays, and the errors that their shapes can cause.
#pragma once

#include <string>

#include "memory.h"

constexpr int kMostAxes = 8;

// In the order of DTYPES in __init__.py.
enum Dtype : int {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kFloat32,
  kFloat64,
  kUint64,
  kFloat16,
  kComplex64,
  kComplex128,
  kObject,
};  // clang-format off
constexpr int kItemSizes[] = {1, 1, 2, 4, 8, 1, 2, 4, 4, 8, 8, 2, 8, 16, 0};  // clang-format on

// Becomes a Python exception.
struct Failure {
  PyObject* type;
  std::string message;
};

template <class... Parts>
[[noreturn]] __attribute__((noinline, cold)) void fail(PyObject* type, const Parts&... parts) {
  std::string message;
  const auto add = [&](const auto& part) {
    if constexpr (std::is_arithmetic_v<std::decay_t<decltype(part)>>)
      message += std::to_string(part);
    else message += part;
  };
  (add(parts), ...);
  throw Failure{type, message};
}

// The usual sizes are spelled out, as a call of memmove costs more than a scalar's arithmetic.
INLINE void copy_element(char* to, const char* from, Index bytes) {
  bytes == 8   ? std::memmove(to, from, 8)
  : bytes == 4 ? std::memmove(to, from, 4)
               : std::memmove(to, from, bytes);
}

// Elements that something else owns. Strides are in bytes.
struct View {
  char* data = nullptr;
  Dtype dtype = kObject;
  int ndim = 0;
  Index shape[kMostAxes] = {}, strides[kMostAxes] = {};

  Index itemsize() const { return kItemSizes[dtype]; }
  Index count() const {
    Index product = 1;
    for (int axis = 0; axis < ndim; ++axis) product *= shape[axis];
    return product;
  }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data);
  }
  void add_axis(Index length, Index stride = 0) { shape[ndim] = length, strides[ndim++] = stride; }

  bool has_shape_of(const View& other) const {
    bool is_same = ndim == other.ndim;
    for (int axis = 0; axis < ndim; ++axis) is_same &= shape[axis] == other.shape[axis];
    return is_same;
  }
  bool is_contiguous() const {
    Index stride = itemsize();
    for (int axis = ndim - 1; axis >= 0; stride *= shape[axis--])
      if (shape[axis] != 1 && strides[axis] != stride) return count() == 0;
    return true;
  }
  // The axes from the longest stride to the shortest.
  void order_axes(int* order) const {
    for (int axis = 0; axis < ndim; ++axis) {
      order[axis] = axis;
      for (int k = axis; k && std::abs(strides[order[k - 1]]) < std::abs(strides[axis]); --k)
        std::swap(order[k], order[k - 1]);
    }
  }
  // Whether it is contiguous for some order of its axes.
  bool is_dense() const {
    int order[kMostAxes];
    order_axes(order);
    Index stride = itemsize();
    for (int place = ndim - 1; place >= 0; stride *= shape[order[place--]])
      if (shape[order[place]] != 1 && strides[order[place]] != stride) return false;
    return true;
  }
  void lay_out(const int* order = nullptr) {
    Index stride = itemsize();
    for (int place = ndim - 1; place >= 0; --place) {
      const int axis = order ? order[place] : place;
      strides[axis] = stride;
      if (shape[axis] < 0) fail(PyExc_ValueError, "negative dimensions are not allowed");
      if (__builtin_mul_overflow(stride, shape[axis], &stride) || stride >> 56)
        throw std::bad_alloc();
    }
  }

  View range(int axis, Range r) const {
    View part = *this;
    part.data += r.begin * strides[axis];
    part.shape[axis] = r.size();
    return part;
  }
  // The axes from `first` on.
  View tail(int first, Index offset = 0) const {
    View rest{data + offset, dtype};
    for (int axis = 0; axis < ndim; ++axis)
      if (axis >= first) rest.add_axis(shape[axis], strides[axis]);
    return rest;
  }
  View row(Index index) const { return tail(1, index * strides[0]); }
  View swapped(int first, int second) const {
    View turned = *this;
    std::swap(turned.shape[first], turned.shape[second]);
    std::swap(turned.strides[first], turned.strides[second]);
    return turned;
  }

  std::string describe() const {
    std::string text = "(";
    for (int axis = 0; axis < ndim; ++axis)
      text += (axis ? ", " : "") + std::to_string(shape[axis]);
    return text + (ndim == 1 ? ",)" : ")");
  }
  // As NumPy does it, with the last axes aligned.
  View broadcast_to(const View& other) const {
    View wide{data, dtype, other.ndim};
    for (int back = 1; back <= std::max(ndim, other.ndim); ++back) {
      const Index own = back <= ndim ? shape[ndim - back] : 1;
      const Index wanted = back <= other.ndim ? other.shape[other.ndim - back] : 1;
      if (wanted < 0) fail(PyExc_ValueError, "negative dimensions are not allowed");
      if (own != wanted && own != 1)
        fail(PyExc_ValueError, "could not broadcast an array of shape ", describe(), " into shape ",
             other.describe());
      if (back > other.ndim) continue;
      wide.shape[other.ndim - back] = wanted;
      wide.strides[other.ndim - back] = own == 1 ? 0 : strides[ndim - back];
    }
    return wide;
  }
};

// A view with a share in its buffer. One with no axes holds its element itself.
struct Array : View {
  Buffer* buffer = nullptr;
  alignas(16) char scalar[16] = {};

  Array() = default;
  Array(const Array& other) : View() { *this = other; }
  ~Array() { release(); }
  Array& operator=(const Array& other) {
    show(other, other);
    return *this;
  }

  void release() {
    if (Buffer* held = std::exchange(buffer, nullptr); held && !--held->references)
      pool.give_back(held);
  }
  void take_from(Array& other) {
    if (this == &other) return;
    *this = other;
    other.release();
  }
  // Becomes a view of the elements of `owner`.
  void show(const Array& owner, const View& view) {
    const bool is_scalar = !view.ndim && view.dtype != kObject;
    if (is_scalar && view.data) copy_element(scalar, view.data, view.itemsize());
    Buffer* shared = is_scalar ? nullptr : owner.buffer;
    char* elements = is_scalar ? scalar : view.data;
    if (shared) {
      ++shared->references;
    } else if (view.ndim && view.data == owner.scalar) {
      shared = pool.take(sizeof scalar);
      shared->access = Access::kRead;
      elements = static_cast<char*>(std::memcpy(shared->memory(), view.data, sizeof scalar));
    }
    static_cast<View&>(*this) = view;
    data = elements;
    release();
    buffer = shared;
  }
  // Gets new memory for the shape and the dtype of `like`, with its axes in this `order`.
  void allocate(const View& like, const int* order = nullptr) {
    static_cast<View&>(*this) = like;
    release();
    data = scalar;
    if (!ndim) return;
    lay_out(order);
    buffer = pool.take(count() * itemsize());
    data = buffer->memory();
  }
  void become_scalar(Dtype type) { data = scalar, dtype = type, ndim = 0; }

  Index integer() const { return *reinterpret_cast<const Index*>(scalar); }
  bool truth() const { return *scalar; }
  void set(Index number) {
    become_scalar(kInt64);
    std::memcpy(scalar, &number, sizeof number);
  }
};

inline View shaped(Dtype dtype, std::initializer_list<Index> lengths) {
  View view{nullptr, dtype};
  for (Index length : lengths) view.add_axis(length);
  return view;
}

inline View with_dtype(View view, Dtype dtype) {
  view.dtype = dtype;
  return view;
}
