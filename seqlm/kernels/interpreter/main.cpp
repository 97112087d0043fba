// The interpreter: runs a whole compiled function in one call from Python.
#include "control.h"
#include "formula.h"
#include "images.h"
#include "objects.h"
#include "rows.h"

namespace {

struct Input {
  enum Numbers { kNone, kExact, kRounded };  // as in signature.py
  Dtype dtype;
  Index ndim, is_donated, numbers;
  Words lengths;  // -1 where any will do

  explicit Input(Reader& code)
      : dtype(Dtype(code.word())),
        ndim(code.word()),
        is_donated(code.word()),
        numbers(code.word()),
        lengths(code.next, code.next + ndim) {
    code.next += ndim;
  }

  // Takes what needs no conversion, and returns whether this was such.
  bool take(Array& out, PyObject* value, bool is_converted = false) const {
    if (dtype != kObject && !has_type(value, python.ndarray)) {
      if (numbers == kNone && !is_converted) return false;
      if (has_type(value, &PyLong_Type) || has_type(value, &PyFloat_Type))
        return take_number(out, value);
    }
    if (dtype == kObject && !is_converted) return false;
    if (!adopt(out, value, dtype, ndim, is_donated ? Access::kCommit : Access::kRead)) return false;
    if (out.buffer) out.buffer->is_input = true;
    Index offsets = Index(out.data);
    for (int axis = 0; axis < ndim; ++axis) {
      if (lengths[axis] >= 0 && lengths[axis] != out.shape[axis]) return false;
      offsets |= out.shape[axis] > 1 ? out.strides[axis] : 0;
    }
    return !ndim || !(offsets & (std::min<Index>(out.itemsize(), 8) - 1)) || is_converted;
  }

 private:
  template <class T, class Number>
  bool put(Array& out, Number number, bool may_round = false) const {
    out.become_scalar(dtype);
    return (*out.as<T>() = T(number)) == number || may_round;
  }

  bool take_number(Array& out, PyObject* value) const {
    if (has_type(value, &PyFloat_Type)) {
      const double number = PyFloat_AsDouble(value);
      return dtype == kFloat64 ? put<double>(out, number, true)
                               : dtype == kFloat32 && put<float>(out, number, numbers == kRounded);
    }
    const Index number = PyLong_AsLongLong(value);
    if (number == -1 && PyErr_Occurred()) return PyErr_Clear(), false;
    if (dtype == kInt64) return put<Index>(out, number);
    if (dtype == kInt32) return put<std::int32_t>(out, number);
    const bool is_small = number > -(1 << 24) && number < 1 << 24;
    return is_small && (dtype == kFloat32 ? put<float>(out, number)
                                          : dtype == kFloat64 && put<double>(out, number));
  }
};

// The Python objects that a program works with, by their places in the tuple that `load` makes.
enum Part { kCapsule, kObjects, kCells, kConvert, kAnnotate, kCountThreads, kClock };

class Program {
  std::vector<Array> constants;  // a whole set of registers
  std::vector<Array> spare;      // such a set from the last call, unless a call is using it
  std::vector<Instruction> computing, committing;
  Words results, updated;
  std::vector<Input> inputs;

 public:
  Program(Reader code, PyObject* objects)
      : constants(code.word()),
        computing(Instruction::read_block(code)),
        committing(Instruction::read_block(code)),
        results(code.list()),
        updated(code.list()) {
    for (Index count = code.word(); count; --count) inputs.emplace_back(code);
    for (Index count = code.word(); count; --count, code.next += 4)
      if (!adopt(constants[code.next[0]], PyTuple_GetItem(objects, code.next[1]),
                 Dtype(code.next[2]), code.next[3], Access::kRead))
        fail(PyExc_TypeError, "a constant is not of its type");
    for (Array& constant : constants)
      if (constant.buffer) constant.buffer->is_input = true;
  }

  PyObject* call(PyObject* parts, PyObject* const* arguments, Index count) {
    std::vector<Array> registers = spare.empty() ? constants : std::exchange(spare, {});
    const auto part = [=](Part place) { return PyTuple_GetItem(parts, place); };
    Machine m{registers.data(), part(kObjects), part(kCountThreads)};
    Array clock;
    if (part(kClock) != kNone && adopt(clock, part(kClock), kFloat64, 2, Access::kRead))
      m.clock = clock.as<double>();
    PyObject* outputs = nullptr;
    try {
      take_inputs(m, part(kCells), part(kConvert), arguments, count);
      m.run(computing);
      m.phase = Phase::kRehearsing;
      if (committing.size() > 1) m.run(committing);
      m.phase = Phase::kCommitting;
      m.run(committing);
      outputs = give_results(m, part(kCells));
    } catch (const Failure& failure) {
      PyErr_SetString(failure.type, failure.message.c_str());
    } catch (const std::bad_alloc&) {
      PyErr_NoMemory();
    } catch (const PythonError&) {}
    if (!outputs) {
      PyObject *type, *error, *traceback;
      PyErr_Fetch(&type, &error, &traceback);
      PyErr_NormalizeException(&type, &error, &traceback);
      if (m.failed) annotate(m, part(kAnnotate), error);
      registers.clear();
      PyErr_Restore(type, error, traceback);
      return nullptr;
    }
    for (std::size_t place = 0; place < inputs.size(); ++place) registers[place].release();
    for (Index place : results)
      if (!constants[place].buffer) registers[place].release();
    spare = std::move(registers);
    return outputs;
  }

 private:
  void take_inputs(Machine& m, PyObject* cells, PyObject* convert, PyObject* const* arguments,
                   Index given) {
    for (Index place = 0; place < Index(inputs.size()); ++place) {
      const Reference value = Reference::to(
          place < given ? arguments[place] : PyList_GetItem(PyTuple_GetItem(cells, place), 0));
      if (inputs[place].take(m.registers[place], value)) continue;
      const Reference number(PyLong_FromLongLong(place));
      const Reference converted(
          PyObject_CallFunctionObjArgs(convert, (PyObject*)number, (PyObject*)value, nullptr));
      if (!inputs[place].take(m.registers[place], converted, true))
        fail(PyExc_TypeError, "input ", place, " is not of its type");
    }
    if (!committing.empty()) protect_shared_memory(m);
  }

  // A variable is not overwritten if another input shows the same memory.
  void protect_shared_memory(Machine& m) const {
    SmallArray<std::pair<Range, Buffer*>, 64> spans(inputs.size());
    Index count = 0;
    for (std::size_t place = 0; place < inputs.size(); ++place)
      if (const Array& x = m.registers[place]; x.ndim) spans[count++] = {extent(x), x.buffer};
    std::sort(&spans[0], &spans[0] + count,
              [](auto& a, auto& b) { return a.first.begin < b.first.begin; });
    for (Index i = 0; i < count; ++i)
      for (Index j = i + 1; j < count && spans[j].first.begin < spans[i].first.end; ++j)
        spans[i].second->access = spans[j].second->access = Access::kRead;
  }

  // Each result gets memory that nothing else shows. The cells are written last, as that cannot
  // fail.
  PyObject* give_results(Machine& m, PyObject* cells) const {
    const Index outputs = results.size() - updated.size();
    Reference list(PyList_New(outputs));
    const Reference news(PyTuple_New(updated.size()));
    for (Index k = 0; k < Index(results.size()); ++k) {
      Array& result = m.registers[results[k]];
      PyObject* const old =
          k < outputs ? nullptr : PyList_GetItem(PyTuple_GetItem(cells, updated[k - outputs]), 0);
      const bool stays =
          result.dtype == kObject || !result.ndim || (old && original(result) == old);
      Array copy;
      if (!stays && !is_exclusive(result)) copy_into(m, copy, result);
      PyObject* const object = to_python(copy.buffer ? copy : result).release();
      if (!copy.buffer && result.buffer && result.buffer->object)
        result.buffer->is_input = true;  // it is taken
      k < outputs ? PyList_SetItem(list, k, object) : PyTuple_SetItem(news, k - outputs, object);
    }
    for (std::size_t k = 0; k < updated.size(); ++k)
      PyList_SetItem(PyTuple_GetItem(cells, updated[k]), 0,
                     Reference::to(PyTuple_GetItem(news, k)).release());
    return list.release();
  }

  static bool is_exclusive(const Array& result) {
    const Buffer& buffer = *result.buffer;
    if (buffer.is_input || buffer.references > 1) return false;
    if (buffer.object) return original(result);
    return result.is_contiguous() &&
           3 * result.count() * result.itemsize() + 256 >= Pool::bytes_of(buffer.size_class);
  }

  // Has Python add to the message where in the user's graph the failed instruction comes from.
  static void annotate(Machine& m, PyObject* function, PyObject* error) {
    const Instruction& instruction = *m.failed;
    try {
      const Reference shapes(PyList_New(instruction.inputs.size())),
          number(PyLong_FromLongLong(instruction.number));
      for (std::size_t k = 0; k < instruction.inputs.size(); ++k) {
        Reference shape(PyTuple_New(IN(k).ndim));
        for (int axis = 0; axis < IN(k).ndim; ++axis)
          PyTuple_SetItem(shape, axis, PyLong_FromLongLong(IN(k).shape[axis]));
        PyList_SetItem(shapes, k, shape.release());
      }
      Reference(PyObject_CallFunctionObjArgs(function, error, (PyObject*)number, (PyObject*)shapes,
                                             nullptr));
    } catch (const PythonError&) {
      PyErr_Clear();
    }
  }
};

PyObject* run(PyObject* parts, PyObject* const* arguments, Py_ssize_t count) {
  try {
    return static_cast<Program*>(PyCapsule_GetPointer(PyTuple_GetItem(parts, kCapsule), nullptr))
        ->call(parts, arguments, count);
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  }
}

}  // namespace

EXPORT PyObject* prepare(PyObject* ndarray, PyObject* asarray, Index header_bytes) {
  static PyType_Slot slots[] = {
      {Py_bf_getbuffer, (void*)export_elements}, {Py_tp_dealloc, (void*)destroy_exporter}, {}};
  PyType_Spec spec{"seqlm.Elements", int(header_bytes + sizeof(Array*)), 0, 0, slots};
  python = {Reference::to(ndarray).release(), Reference::to(asarray).release(),
            PyType_FromSpec(&spec), header_bytes};
  return python.exporter ? Reference::to(kNone).release() : nullptr;
}

EXPORT void* find_routine(const char* name) {
  const auto found = routines().find(name);
  return found == routines().end() ? nullptr : found->second;
}

// A capsule with the program that these words spell out.
EXPORT PyObject* read_program(const Index* words, PyObject* objects) {
  try {
    return PyCapsule_New(new Program({words}, objects), nullptr, [](PyObject* capsule) {
      delete static_cast<Program*>(PyCapsule_GetPointer(capsule, nullptr));
    });
  } catch (const Failure& failure) {
    return PyErr_SetString(failure.type, failure.message.c_str()), nullptr;
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  }
}

// The Python function that runs a program, from a tuple of the `Part`s.
EXPORT PyObject* as_function(PyObject* parts) {
  static PyMethodDef method{"run", (void*)run, METH_FASTCALL, nullptr};
  return PyCFunction_NewEx(&method, parts, nullptr);
}
