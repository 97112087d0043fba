// The instructions that measure arrays, show them another way, or move their elements.
#pragma once

#include "walking.h"

INSTRUCTION(size) { OUT(0).set(IN(0).shape[instruction.arguments[0]]); }

INSTRUCTION(joint) {
  Index length = 1;
  for (Index place : instruction.inputs) {
    const Index other = m.registers[place].integer();
    if (other != 1 && length != 1 && other != length)
      fail(PyExc_ValueError,
           "operands could not be broadcast together: the lengths of an axis are ", length, " and ",
           other);
    if (other != 1) length = other;
  }
  OUT(0).set(length);
}

// The shape that the inputs from `first` on spell out.
inline View given_shape(Machine& m, const Instruction& instruction, std::size_t first,
                        Dtype dtype) {
  View view{nullptr, dtype};
  for (std::size_t place = first; place < instruction.inputs.size(); ++place)
    view.add_axis(IN(place).integer());
  return view;
}

INSTRUCTION(broadcast) {
  const View wide = IN(0).broadcast_to(given_shape(m, instruction, 1, kObject));
  if (!m.rehearsed(OUT(0), wide)) OUT(0).show(IN(0), wide);
}

INSTRUCTION(transpose) {
  const Array& x = IN(0);
  View turned{x.data, x.dtype};
  unsigned kept = 0;
  for (Index axis : instruction.arguments) {
    axis < 0 ? turned.add_axis(1) : turned.add_axis(x.shape[axis], x.strides[axis]);
    kept |= axis < 0 ? 0 : 1u << axis;
  }
  for (int axis = 0; axis < x.ndim; ++axis)
    if (!(kept >> axis & 1) && x.shape[axis] != 1)
      fail(PyExc_ValueError, "an axis that is dropped must have length 1, but the shape is ",
           x.describe());
  if (!m.rehearsed(OUT(0), turned)) OUT(0).show(x, turned);
}

// Gives `to` strides with which it shows the elements of `from` in their order, if there are such.
inline bool find_strides(const View& from, View& to) {
  int axis = from.ndim;
  Index left = 1, stride = from.itemsize();  // of the run of elements that is being cut up
  for (int place = to.ndim - 1; place >= 0; --place) {
    while (left % to.shape[place]) {
      const Index length = from.shape[--axis];
      if (length != 1 && left == 1) stride = from.strides[axis];
      if (length != 1 && from.strides[axis] != stride * left) return false;
      left *= length;
    }
    to.strides[place] = stride;
    stride *= to.shape[place], left /= to.shape[place];
  }
  return true;
}

inline void reshape_into(Machine& m, Array& out, const Array& x, View wanted) {
  wanted.lay_out();
  if (wanted.count() != x.count())
    fail(PyExc_ValueError, "cannot reshape array of size ", x.count(), " into shape ",
         wanted.describe());
  if (!x.is_contiguous() && !find_strides(x, wanted))
    return reshape_into(m, out, contiguous(m, x), wanted);
  wanted.data = x.data;
  out.show(x, wanted);
}

INSTRUCTION(reshape) {
  reshape_into(m, OUT(0), IN(0), given_shape(m, instruction, 1, IN(0).dtype));
}

// Given an `id_error`, the index is an id, which cannot count from the end.
inline Index checked_index(Index index, Index length, int axis, PyObject* id_error = nullptr) {
  if (id_error && (index < 0 || index >= length))
    fail(id_error, "expected ids from 0 to ", length - 1, ", found ", index);
  if (index >= length || index < -length)
    fail(PyExc_IndexError, "index ", index, " is out of bounds for axis ", axis, " with size ",
         length);
  return index < 0 ? index + length : index;
}

// `x[index]`, whose bounds are the inputs from `place` on. Each argument after the first stands for
// an axis: -1 for a position, or else three bits that say if there are a start, a stop and a step.
inline View part_of(const View& x, Machine& m, const Instruction& instruction, int place) {
  View part{x.data, x.dtype};
  Index offset = 0;
  for (int axis = 0; axis < x.ndim; ++axis) {
    const Index has =
        axis + 1 < int(instruction.arguments.size()) ? instruction.arguments[axis + 1] : 0;
    const Index length = x.shape[axis];
    if (has < 0) {
      offset += checked_index(IN(place++).integer(), length, axis) * x.strides[axis];
      continue;
    }
    const Index start = has & 1 ? IN(place++).integer() : 0,
                stop = has & 2 ? IN(place++).integer() : 0;
    const Index step = std::clamp(has & 4 ? IN(place++).integer() : 1, -length - 1, length + 1);
    if (!step) fail(PyExc_ValueError, "slice step cannot be zero");
    const Index lowest = -(step < 0), highest = length + lowest;
    const auto within = [&](Index at) {
      return std::clamp(at < 0 ? at + length : at, lowest, highest);
    };
    const Index first = has & 1 ? within(start) : step < 0 ? highest : lowest;
    const Index end = has & 2 ? within(stop) : step < 0 ? lowest : highest;
    const Index span = std::max<Index>(step < 0 ? first - end : end - first, 0);
    const Index count = std::abs(step) == 1 ? span : divide_up(span, std::abs(step));
    offset += count ? first * x.strides[axis] : 0;
    part.add_axis(count, x.strides[axis] * step);
  }
  if (part.data) part.data += offset;
  return part;
}

INSTRUCTION(sliced) { OUT(0).show(IN(0), part_of(IN(0), m, instruction, 1)); }

INSTRUCTION(slice_length) {
  const Index length = std::max<Index>(IN(0).integer(), 0);
  OUT(0).set(part_of(shaped(kBool, {length}), m, instruction, 1).shape[0]);
}

INSTRUCTION(update) {
  const View y = IN(1).broadcast_to(part_of(IN(0), m, instruction, 2));
  if (m.rehearsed(OUT(0), IN(0))) return;
  move_elements(m, part_of(writable(m, instruction), m, instruction, 2), y,
                instruction.arguments[0]);
}

// For each index that the inputs from `first` on make together, its offset in `x`.
inline Array offsets_in(const View& x, Machine& m, const Instruction& instruction, int first) {
  const int count = int(instruction.inputs.size()) - first;
  View space{nullptr, kInt64};
  for (int axis = 0; axis < count; ++axis) {
    const View& index = IN(first + axis);
    for (int k = 0; k < index.ndim; ++k) {
      if (k == space.ndim) space.add_axis(1);
      if (index.shape[k] != 1 && space.shape[k] != 1 && index.shape[k] != space.shape[k])
        fail(PyExc_IndexError, "shape mismatch: indexing arrays could not be broadcast together");
      if (index.shape[k] != 1) space.shape[k] = index.shape[k];
    }
  }
  Array offsets;
  offsets.allocate(space);
  for (int axis = 0; axis < count && offsets.count(); ++axis) {
    const View index = IN(first + axis).broadcast_to(space);
    const Index length = x.shape[axis], stride = x.strides[axis];
    PyObject* const id_error = instruction.arguments[0] < 0
                                   ? nullptr
                                   : PyTuple_GetItem(m.objects, instruction.arguments[0]);
    Walk<2>({&offsets, &index})(
        {offsets.data, index.data}, [=](auto& planes, Index rows, Index cols) {
          for (Index i = 0; i < rows; ++i)
            for (Index j = 0; j < cols; ++j) {
              Index& offset = planes[0].template at<Index>(i, j);
              const Index position =
                  checked_index(planes[1].template at<Index>(i, j), length, axis, id_error);
              offset = (axis ? offset : 0) + position * stride;
            }
        });
  }
  return offsets;
}

// The shape of `x[indices]`.
inline View selection(const View& x, const View& offsets, int indices) {
  View shape = with_dtype(offsets, x.dtype);
  for (int axis = indices; axis < x.ndim; ++axis) shape.add_axis(x.shape[axis]);
  return shape;
}

INSTRUCTION(gather) {
  const Array &x = IN(0), offsets = offsets_in(x, m, instruction, 1);
  const int indices = int(instruction.inputs.size()) - 1;
  Array& out = OUT(0);
  out.allocate(selection(x, offsets, indices));
  if (!out.count()) return;
  const View to = out.tail(offsets.ndim), from = x.tail(indices);
  const Walk<2> walk({&to, &from});
  const Index bytes = to.count() * to.itemsize();
  Mover* const copy = copier(x.itemsize());
  m.share_out(out.count(), 1 << 16, [&](Team team) {
    const Range own = team.share(offsets.count());
    for (Index i = own.begin; i < own.end; ++i) {
      if (i + 4 < own.end) __builtin_prefetch(x.data + offsets.as<Index>()[i + 4]);
      walk({out.data + i * bytes, x.data + offsets.as<Index>()[i]}, copy);
    }
  });
}

INSTRUCTION(scatter) {
  const int indices = int(instruction.inputs.size()) - 2;
  Array offsets = offsets_in(IN(0), m, instruction, 2);
  const View y = IN(1).broadcast_to(selection(IN(0), offsets, indices));
  if (m.rehearsed(OUT(0), IN(0))) return;
  const Array& out = writable(m, instruction);
  if (!y.count()) return;
  if (!std::equal(out.strides, out.strides + indices, IN(0).strides))
    offsets = offsets_in(out, m, instruction, 2);
  const View to = out.tail(indices), from = y.tail(offsets.ndim);
  const Walk<2> walk({&to, &from});
  Mover* const write = mover(out.dtype, instruction.arguments[1]);
  const Index* const places = offsets.as<Index>();
  Index position[kMostAxes] = {};
  char* row = y.data;
  for (Index i = 0, count = offsets.count(); i < count; ++i) {
    if (i + 4 < count) __builtin_prefetch(out.data + places[i + 4], 1);
    walk({out.data + places[i], row}, write);
    for (int axis = offsets.ndim - 1; axis >= 0; --axis) {
      row += y.strides[axis];
      if (++position[axis] < y.shape[axis]) break;
      row -= std::exchange(position[axis], 0) * y.strides[axis];
    }
  }
}

INSTRUCTION(nonzero) {
  const Array mask = contiguous(m, IN(0));
  const char *const begin = mask.data, *const end = begin + mask.count();
  OUT(0).allocate(shaped(kInt64, {mask.count() - std::count(begin, end, 0)}));
  Index* out = OUT(0).as<Index>();
  for (const char* place = begin; place < end; ++place)
    if (*place) *out++ = place - begin;
}

INSTRUCTION(iota) {
  OUT(0).allocate(shaped(kInt64, {IN(0).integer()}));
  Index* const out = OUT(0).as<Index>();
  for (Index i = 0, length = OUT(0).shape[0]; i < length; ++i) out[i] = i;
}

INSTRUCTION(pack) {
  const Index count = instruction.inputs.size(), size = IN(0).itemsize();
  OUT(0).allocate(shaped(IN(0).dtype, {count}));
  for (Index i = 0; i < count; ++i) copy_element(OUT(0).data + i * size, IN(i).data, size);
}

INSTRUCTION(concatenate) {
  const int axis = int(instruction.arguments[0]);
  View whole = IN(0).range(axis, {0, 0});
  for (Index place : instruction.inputs) {
    const Array& x = m.registers[place];
    if (!x.range(axis, {0, whole.shape[axis]}).has_shape_of(whole))
      fail(PyExc_ValueError, "arrays of the shapes ", IN(0).describe(), " and ", x.describe(),
           " cannot be joined along axis ", axis);
    whole.shape[axis] += x.shape[axis];
  }
  for (Index place : instruction.inputs)
    if (m.registers[place].shape[axis] == whole.shape[axis])
      return void(OUT(0) = m.registers[place]);
  OUT(0).allocate(whole);
  Index start = 0;
  for (Index place : instruction.inputs) {
    const Array& x = m.registers[place];
    move_elements(m, OUT(0).range(axis, {start, start + x.shape[axis]}), x);
    start += x.shape[axis];
  }
}
