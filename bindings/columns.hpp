#pragma once

// Columns cross to NumPy and back without a copy. The core owns them, so no thread of its needs the GIL.

#include "bindings.hpp"
#include "raddle/base/column.hpp"

namespace raddle::bindings {

inline constexpr const char* kColumnCapsule = "raddle.Column";

/// An array that cannot be written to.
template <typename T>
Array<T> view_of(const Column<T>& column) {
  const py::capsule owner(new Column<T>(column), kColumnCapsule,
                          [](void* held) { delete static_cast<Column<T>*>(held); });
  Array<T> view(std::ssize(column), column.data(), owner);
  view.attr("flags").attr("writeable") = false;
  return view;
}

/// The column that the array is `view_of`, or else a copy of it.
template <typename T>
Column<T> to_column(const Array<T>& array) {
  if (const py::object base = array.base(); PyCapsule_IsValid(base.ptr(), kColumnCapsule) != 0)
    return *py::reinterpret_borrow<py::capsule>(base).get_pointer<Column<T>>();
  return to_vector(array);
}

}  // namespace raddle::bindings
