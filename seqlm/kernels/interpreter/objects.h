// Arrays from and to Python's objects, through the buffer protocol, and calls back into Python.
#pragma once

#include "walking.h"

// By dtype, as the buffer protocol writes them.
constexpr const char* kFormats[] = {"?",  "b", "h", "i", sizeof(long) == 8 ? "l" : "q", "B",
                                    "H",  "I", "f", "d", sizeof(long) == 8 ? "L" : "Q", "e",
                                    "Zf", "Zd"};

// What `prepare` in main.cpp is given or makes.
inline struct {
  PyObject *ndarray, *asarray, *exporter;
  Index header_bytes;  // of any Python object
} python;

inline bool has_type(PyObject* object, const void* type) {
  return Reference(PyObject_Type(object)) == type;
}

inline bool has_dtype(const Py_buffer& buffer, Dtype dtype) {
  const char* format = buffer.format + (*buffer.format == '=' || *buffer.format == '<');
  if (buffer.itemsize != kItemSizes[dtype]) return false;
  if (dtype == kInt64 || dtype == kUint64)
    return *format == (dtype == kInt64 ? 'q' : 'Q') || *format == (dtype == kInt64 ? 'l' : 'L');
  return format[0] == kFormats[dtype][0];
}

inline View view_of(const Py_buffer& buffer, Dtype dtype) {
  View view{static_cast<char*>(buffer.buf), dtype};
  for (int axis = 0; axis < buffer.ndim; ++axis)
    view.add_axis(buffer.shape[axis], buffer.strides[axis]);
  return view;
}

// Makes `out` stand for an object. Returns false if that is no array of this dtype and so many
// axes.
inline bool adopt(Array& out, PyObject* object, Dtype dtype, Index ndim, Access access) {
  Array holder;
  Buffer& buffer = *(holder.buffer = pool.take(sizeof(Py_buffer)));
  Py_buffer& exported = buffer.exported();
  exported.obj = nullptr;
  if (dtype != kObject && PyObject_GetBuffer(object, &exported, PyBUF_STRIDES | PyBUF_FORMAT))
    return PyErr_Clear(), false;
  buffer.object = Reference::to(object).release();
  buffer.access = dtype == kObject || exported.readonly ? Access::kRead : access;
  if (dtype != kObject && (exported.ndim != ndim || !has_dtype(exported, dtype))) return false;
  out.show(holder, dtype == kObject ? View{} : view_of(exported, dtype));
  return true;
}

// The Python object whose elements an array shows just as they are, if there is one.
inline PyObject* original(const Array& array) {
  if (!array.buffer || !array.buffer->object) return nullptr;
  if (array.dtype == kObject) return array.buffer->object;
  const Py_buffer& whole = array.buffer->exported();
  bool is_same = whole.buf == array.data && whole.ndim == array.ndim;
  for (int axis = 0; is_same && axis < array.ndim; ++axis)
    is_same = whole.shape[axis] == array.shape[axis] &&
              (whole.strides[axis] == array.strides[axis] || array.shape[axis] == 1);
  return is_same ? array.buffer->object : nullptr;
}

// The bytes that a view's elements lie within.
inline Range extent(const View& view) {
  Range bytes{Index(view.data), Index(view.data) + view.itemsize()};
  for (int axis = 0; axis < view.ndim; ++axis)
    (view.strides[axis] < 0 ? bytes.begin : bytes.end) +=
        (view.shape[axis] - 1) * view.strides[axis];
  return view.count() ? bytes : Range{0, 0};
}

inline bool overlap(Range a, Range b) { return a.begin < b.end && b.begin < a.end; }

// An exporter is a Python object that holds an Array, and gives NumPy its elements.
inline Array*& held_by(PyObject* exporter) {
  return *reinterpret_cast<Array**>(reinterpret_cast<char*>(exporter) + python.header_bytes);
}

inline int export_elements(PyObject* exporter, Py_buffer* buffer, int flags) {
  Array& array = *held_by(exporter);
  if (!array.is_contiguous() && (flags & PyBUF_STRIDES) != PyBUF_STRIDES)
    return buffer->obj = nullptr, PyErr_SetString(PyExc_ValueError, "the array is not contiguous"),
           -1;
  if (PyBuffer_FillInfo(buffer, exporter, array.data, array.count() * array.itemsize(), false,
                        flags))
    return -1;
  if ((flags & PyBUF_STRIDES) != PyBUF_STRIDES) return 0;
  buffer->itemsize = array.itemsize(), buffer->ndim = array.ndim;
  buffer->shape = reinterpret_cast<Py_ssize_t*>(array.shape);
  buffer->strides = reinterpret_cast<Py_ssize_t*>(array.strides);
  if (flags & PyBUF_FORMAT) buffer->format = const_cast<char*>(kFormats[array.dtype]);
  return 0;
}

inline void destroy_exporter(PyObject* exporter) {
  delete held_by(exporter);
  PyObject_Free(exporter);
  Py_DecRef(python.exporter);
}

inline Reference to_python(const Array& array) {
  if (PyObject* object = original(array)) return Reference::to(object);
  const Reference exporter(PyType_GenericAlloc(python.exporter, 0));
  held_by(exporter) = new Array(array);
  return Reference(
      PyObject_CallFunctionObjArgs(python.asarray, static_cast<PyObject*>(exporter), nullptr));
}

// The arguments are the function's place among the objects, whether it keeps nothing, and then each
// result's dtype and number of axes.
INSTRUCTION(call) {
  const Index* const words = instruction.arguments.data();
  const Index inputs = instruction.inputs.size();
  const Reference arguments(PyTuple_New(inputs));
  for (Index k = 0; k < inputs; ++k) {
    // An Op's C code may take it that distinct elements have distinct addresses.
    const Array& x = IN(k);
    const bool repeats =
        x.ndim && !x.is_contiguous() && std::count(x.strides, x.strides + x.ndim, 0);
    PyTuple_SetItem(arguments, k, to_python(repeats ? contiguous(m, x) : x).release());
    if (!words[1] && original(x) && x.buffer->access == Access::kWrite)
      x.buffer->access = Access::kRead;
  }
  const Reference results(PyObject_CallObject(PyTuple_GetItem(m.objects, words[0]), arguments));
  for (std::size_t k = 0; k < instruction.outputs.size(); ++k) {
    Array& out = OUT(k);
    const Access access = words[1] ? Access::kWrite : Access::kRead;
    if (!adopt(out, PyList_GetItem(results, k), Dtype(words[2 + 2 * k]), words[3 + 2 * k], access))
      fail(PyExc_TypeError, "result ", k, " of an Op does not have the ", words[3 + 2 * k],
           " axes that its type says");
    // A view of another array shares its buffer, so that neither is overwritten behind the other.
    for (Index other = 0; out.ndim && other < inputs + Index(k); ++other) {
      const Array& x = other < inputs ? IN(other) : OUT(other - inputs);
      if (x.ndim && overlap(extent(x), extent(out))) {
        const Array shown = out;
        x.dtype ==
                out.dtype&& extent(x).begin <= extent(out).begin&& extent(out).end <= extent(x).end
            ? out.show(x, shown)
            : copy_into(m, out, shown);
        break;
      }
    }
  }
}
