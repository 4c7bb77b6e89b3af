// shmbroker._native: the part of the Python package that calls the SDK.
#include "forks.hpp"
#include "options.hpp"
#include "session.hpp"

NB_MODULE(_native, module) {          // NOLINT: the macro's own code
  using namespace shmbroker::python;  // NOLINT(google-build-using-namespace)
  nb::set_leak_warnings(false);       // daemon threads keep their objects past the interpreter's end
  module.attr("version") = to_str(shmbroker::version());
  bind_errors();
  bind_views(module);
  bind_message(module);
  bind_session(module);
  bind_sender(module);
  bind_receiver(module);
  bind_region(module);
  bind_node(module);
  bind_recording(module);
  watch_forks(module);
  module.def("end_callbacks", Callback::end_all);
  module.def("parse_size", to_size, nb::arg("text"),
             "Reads \"4096\", \"4M\" or \"1.5GiB\". Units are powers of 1024.");
  module.def(
      "format_size", [](std::uint64_t size) { return to_str(shmbroker::format_size(size)); }, nb::arg("size"),
      "Writes \"512 B\" or \"10.24 GiB\".");
}
