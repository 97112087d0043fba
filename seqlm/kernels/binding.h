// Makes Python functions of kernels, for native.py. Arrays come through the buffer protocol.
#pragma once

#include <forward_list>
#include <tuple>

#include "python.h"
#include "team.h"

// Defines a kernel, whose body follows and runs without the GIL. Python calls it with the most
// threads that it may use, and then a value for each parameter:
//   Index                    an integer
//   Matrix<T>                an array of one or two axes, or None. One axis makes a row
//   a struct of matrices     a sequence with an array for each
//   std::vector<Matrix<T>>   a sequence of arrays
//   CellCode                 a Recurrence
#define KERNEL(name, ...)                                                       \
  static void name##_kernel(__VA_ARGS__);                                       \
  EXPORT PyObject* seqlm_##name() { return binding::make<name##_kernel>(#name); } \
  static void name##_kernel(__VA_ARGS__)

struct CellCode : Matrix<Index> {};

namespace binding {

[[noreturn]] inline void fail(PyObject* kind, const char* message) {
  PyErr_SetString(kind, message);
  throw PythonError();
}

template <class T>
struct As {};

// Reads the arguments of one call, and keeps their memory in place until it ends.
class Reader {
  struct View : Py_buffer {
    ~View() { PyBuffer_Release(this); }
  };
  std::forward_list<View> views;

  // Becomes whichever kind of matrix a struct has in its place.
  struct Member {
    Reader& reader;
    PyObject* array;
    template <class T>
    operator Matrix<T>() const {
      return reader.read(array, As<Matrix<T>>{});
    }
  };

  template <class Group, std::size_t... Position>
  Group read_members(PyObject* tuple, std::index_sequence<Position...>) {
    return {Member{*this, PyTuple_GetItem(tuple, Position)}...};
  }

 public:
  Index read(PyObject* number, As<Index>) {
    const Index value = PyLong_AsLongLong(number);
    if (value == -1 && PyErr_Occurred()) throw PythonError();
    return value;
  }

  template <class T>
  Matrix<T> read(PyObject* array, As<Matrix<T>>) {
    if (array == kNone) return {};
    Py_buffer& view = views.emplace_front();
    if (PyObject_GetBuffer(array, &view, PyBUF_STRIDES) || view.ndim < 1 || view.ndim > 2)
      fail(PyExc_TypeError, "a kernel takes arrays of one or two axes");
    constexpr Index item = sizeof(T);
    if (view.itemsize != item) fail(PyExc_TypeError, "a kernel was given an array of another dtype");
    T* const data = static_cast<T*>(view.buf);
    const Index cols = view.shape[view.ndim - 1];
    const Index col_stride = cols > 1 ? view.strides[view.ndim - 1] / item : 1;  // or it may be any
    if (view.ndim == 2) return {data, view.shape[0], cols, view.strides[0] / item, col_stride};
    if (col_stride != 1) fail(PyExc_ValueError, "a kernel takes only contiguous vectors");
    return {data, 1, cols, cols, 1};
  }

  template <class Group>
  Group read(PyObject* arrays, As<Group>) {
    constexpr Py_ssize_t count = sizeof(Group) / sizeof(Matrix<Index>);
    const Reference tuple(PySequence_Tuple(arrays));
    if (PyTuple_Size(tuple) != count) fail(PyExc_TypeError, "a group has the wrong number of arrays");
    return read_members<Group>(tuple, std::make_index_sequence<count>{});
  }

  template <class T>
  std::vector<Matrix<T>> read(PyObject* arrays, As<std::vector<Matrix<T>>>) {
    const Reference tuple(PySequence_Tuple(arrays));
    std::vector<Matrix<T>> matrices;
    for (Py_ssize_t i = 0; i < PyTuple_Size(tuple); ++i)
      matrices.push_back(read(PyTuple_GetItem(tuple, i), As<Matrix<T>>{}));
    return matrices;
  }

  CellCode read(PyObject* cell, As<CellCode>) {
    return {read(Reference(PyObject_GetAttrString(cell, "code")), As<Matrix<Index>>{})};
  }
};

template <class... Parameter>
void run(void (*kernel)(Parameter...), PyObject* const* given, Py_ssize_t count) {
  if (count != 1 + Py_ssize_t(sizeof...(Parameter)))
    fail(PyExc_TypeError, "a kernel was given the wrong number of arguments");
  Reader reader;
  const Index threads = reader.read(*given, As<Index>{});
  // Braces are evaluated in order.
  std::tuple<Parameter...> arguments{reader.read(*++given, As<Parameter>{})...};
  const WithoutGil unlocked;
  thread_limit = int(threads);
  std::apply(kernel, std::move(arguments));
}

template <auto kernel>
PyObject* call(PyObject*, PyObject* const* given, Py_ssize_t count) {
  try {
    run(kernel, given, count);
    return Reference::to(kNone).release();
  } catch (const PythonError&) {
    return nullptr;
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  }
}

template <auto kernel>
PyObject* make(const char* name) {
  static PyMethodDef method{name, reinterpret_cast<void*>(call<kernel>), METH_FASTCALL, nullptr};
  return PyCFunction_NewEx(&method, nullptr, nullptr);
}

}  // namespace binding
