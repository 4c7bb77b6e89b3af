#include "errors.hpp"

namespace shmbroker::python {
namespace {

nb::handle errors_module;  // never released, since errors may be raised until the very end

}  // namespace

void bind_errors() {
  errors_module = nb::module_::import_("shmbroker.errors").release();
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      set_python_error(error);
    }
  });
}

nb::object from_errors(const char* name) { return errors_module.attr(name); }

nb::str to_str(std::string_view text) {
  PyObject* const decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

void set_python_error(const Error& error) {
  try {
    const nb::object type = from_errors("BY_ERRC")[error.code().message().c_str()];
    PyErr_SetObject(type.ptr(), to_str(error.what()).ptr());
  } catch (nb::python_error& other) {
    other.restore();
  }
}

void require(Status status, std::string_view awaited) {
  if (status == Status::ok) [[likely]]
    return;
  if (status == Status::timeout) throw Error(Errc::timeout, "timed out waiting for " + std::string(awaited));
  if (status == Status::end_of_stream) throw Error(Errc::end_of_stream, "every sender has closed");
  detail::throw_status(status);
}

}  // namespace shmbroker::python
