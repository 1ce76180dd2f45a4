#include "python/bindings/errors.hpp"
#include "python/bindings/parts.hpp"

NB_MODULE(_core, module) {
  using namespace lazuli::python;
  nb::set_leak_warnings(false);  // The package and this module refer to each other.
  nb::register_exception_translator(translate_error);
  module.attr("version") = LAZULI_VERSION;
  module.def("set_package_folder", set_package_folder);
  module.def("set_main_thread", set_main_thread);
  bind_array(module);
  bind_ufuncs(module);
  bind_functions(module);
  bind_transforms(module);
  bind_runtime(module);
}
