// The part of Python's stable binary interface that the kernels use.
//
// It is declared here so that building needs no Python headers, and so that one library serves
// every release of Python and of NumPy. Arrays come through the buffer protocol (PEP 3118).
#pragma once

#include <cstddef>
#include <utility>

#define EXPORT extern "C" __attribute__((visibility("default")))

#pragma GCC visibility push(default)
extern "C" {
struct PyObject;
struct PyThreadState;
using Py_ssize_t = std::ptrdiff_t;

struct Py_buffer {
  void* buf;
  PyObject* obj;
  Py_ssize_t len, itemsize;
  int readonly, ndim;
  char* format;
  Py_ssize_t *shape, *strides, *suboffsets;
  void* internal;
};
constexpr int PyBUF_STRIDES = 0x18, PyBUF_FORMAT = 0x4;

struct PyType_Slot {
  int slot;
  void* function;
};
struct PyType_Spec {
  const char* name;
  int basicsize, itemsize;
  unsigned flags;
  PyType_Slot* slots;
};
constexpr int Py_bf_getbuffer = 1, Py_tp_dealloc = 52;

struct PyMethodDef {
  const char* name;
  void* function;
  int flags;
  const char* doc;
};
constexpr int METH_FASTCALL = 0x80;

extern PyObject _Py_NoneStruct, PyFloat_Type, PyLong_Type;
extern PyObject *PyExc_IndexError, *PyExc_TypeError, *PyExc_ValueError, *PyExc_ZeroDivisionError;

void Py_IncRef(PyObject*);
void Py_DecRef(PyObject*);
PyObject* Py_BuildValue(const char*, ...);

int PyObject_GetBuffer(PyObject*, Py_buffer*, int);
void PyBuffer_Release(Py_buffer*);
int PyBuffer_FillInfo(Py_buffer*, PyObject*, void*, Py_ssize_t, int, int);

PyObject* PyObject_CallFunctionObjArgs(PyObject*, ...);
PyObject* PyObject_CallObject(PyObject*, PyObject*);
PyObject* PyObject_Type(PyObject*);
void PyObject_Free(void*);
PyObject* PyType_FromSpec(PyType_Spec*);
PyObject* PyType_GenericAlloc(PyObject*, Py_ssize_t);
PyObject* PyCFunction_NewEx(PyMethodDef*, PyObject*, PyObject*);
PyObject* PyCapsule_New(void*, const char*, void (*)(PyObject*));
void* PyCapsule_GetPointer(PyObject*, const char*);

PyObject* PyObject_GetAttrString(PyObject*, const char*);
PyObject* PySequence_Tuple(PyObject*);
PyObject* PyTuple_New(Py_ssize_t);
Py_ssize_t PyTuple_Size(PyObject*);
PyObject* PyTuple_GetItem(PyObject*, Py_ssize_t);
int PyTuple_SetItem(PyObject*, Py_ssize_t, PyObject*);
PyObject* PyList_New(Py_ssize_t);
Py_ssize_t PyList_Size(PyObject*);
PyObject* PyList_GetItem(PyObject*, Py_ssize_t);
int PyList_SetItem(PyObject*, Py_ssize_t, PyObject*);
PyObject* PyLong_FromLongLong(long long);
long long PyLong_AsLongLong(PyObject*);
double PyFloat_AsDouble(PyObject*);

PyObject* PyErr_Occurred();
PyObject* PyErr_NoMemory();
void PyErr_SetString(PyObject*, const char*);
void PyErr_SetObject(PyObject*, PyObject*);
void PyErr_NormalizeException(PyObject**, PyObject**, PyObject**);
void PyErr_Clear();
void PyErr_Fetch(PyObject**, PyObject**, PyObject**);
void PyErr_Restore(PyObject*, PyObject*, PyObject*);
int PyErr_CheckSignals();

PyThreadState* PyEval_SaveThread();
void PyEval_RestoreThread(PyThreadState*);
}
#pragma GCC visibility pop

inline PyObject* const kNone = &_Py_NoneStruct;

// Thrown where Python's own exception has been set.
struct PythonError {};

// One reference to a Python object. It must be made and destroyed with the GIL held.
class Reference {
  PyObject* object;

 public:
  // Takes over the new reference that a function of Python's gave.
  explicit Reference(PyObject* made) : object(made) {
    if (!made) throw PythonError();
  }
  static Reference to(PyObject* borrowed) {
    Py_IncRef(borrowed);
    return Reference(borrowed);
  }
  Reference(Reference&& other) noexcept : object(other.release()) {}
  ~Reference() { Py_DecRef(object); }

  operator PyObject*() const { return object; }
  PyObject* release() { return std::exchange(object, nullptr); }
};

// Other Python threads run while this exists.
class WithoutGil {
  PyThreadState* state = PyEval_SaveThread();

 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  ~WithoutGil() { PyEval_RestoreThread(state); }
};
