// NumPy arrays as plan_calls.py passes them.
#pragma once

#include "runtime.h"

// What follows the Python object's header in NumPy's PyArrayObject. Compiled extensions read these
// fields directly, so their order is part of NumPy's binary interface.
struct ArrayFields {
  void* data;
  int ndim;
  const std::intptr_t *shape, *strides;
};

// An array of one or two axes, or None. One axis makes a row.
struct Array {
  const ArrayFields* fields;

  template <class T>
  operator Matrix<T>() const {
    if (!fields) return {};
    const auto [data, ndim, shape, strides] = *fields;
    constexpr Index item = sizeof(T);
    if (ndim == 1) return {static_cast<T*>(data), 1, shape[0], shape[0], 1};
    // NumPy gives any stride to an axis of length one.
    return {static_cast<T*>(data), shape[0], shape[1], strides[0] / item,
            shape[1] > 1 ? strides[1] / item : 1};
  }
};

template <class Group, std::size_t... Position>
Group unpack(const Array* arrays, std::index_sequence<Position...>) {
  return {arrays[Position]...};
}

// A struct of matrices, from the tuple that has an array for each.
template <class Group>
Group unpack(const Array* arrays) {
  return unpack<Group>(arrays, std::make_index_sequence<sizeof(Group) / sizeof(Matrix<Index>)>{});
}
