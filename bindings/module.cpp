#include "bindings.hpp"
#include "raddle/base/error.hpp"

PYBIND11_MODULE(_core, module) {
  using namespace raddle::bindings;

  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const raddle::InputError& error) {
      py::set_error(py::module_::import("raddle.base.errors").attr("InputError"), error.what());
    }
  });
  module.attr("MAX_NODES") = raddle::kMaxNodes;
  module.attr("MAX_WORKERS") = raddle::kMaxWorkers;
  module.attr("MAX_BLOCKS") = raddle::kMaxBlocks;

  bind_cluster(module.def_submodule("cluster"));
  bind_inputs(module.def_submodule("inputs"));
  bind_constraint(module.def_submodule("constraint"));
  bind_placement(module.def_submodule("placement"));
  bind_health(module.def_submodule("health"));
  bind_protocol(module.def_submodule("protocol"));
  bind_sim(module.def_submodule("sim"));
  bind_allocator(module.def_submodule("allocator"));
}
