#pragma once

#include <pybind11/chrono.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <span>
#include <vector>

#include "members.hpp"
#include "raddle/cluster/resources.hpp"

/// Resources cross as a dict.
template <>
struct pybind11::detail::type_caster<raddle::Resources>
    : map_caster<raddle::Resources, std::string, std::int64_t> {};

namespace raddle::bindings {

namespace py = pybind11;

void bind_allocator(py::module_ module);
void bind_health(py::module_ module);
void bind_cluster(py::module_ module);
void bind_inputs(py::module_ module);
void bind_protocol(py::module_ module);
void bind_constraint(py::module_ module);
void bind_placement(py::module_ module);
void bind_sim(py::module_ module);

template <typename T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

template <typename T>
std::vector<T> to_vector(const Array<T>& array) {
  return {array.data(), array.data() + array.size()};
}

template <typename T>
Array<T> to_array(std::span<const T> values) {
  return Array<T>(std::ssize(values), values.data());
}

}  // namespace raddle::bindings
