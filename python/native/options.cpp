#include "options.hpp"

#include <atomic>
#include <bit>

namespace shmbroker::python {
namespace {

std::atomic<bool> have_callbacks_ended{false};

template <class Call>
void with_gil(Call call) {
  if (have_callbacks_ended) return;
  or_park([&] {
    const PyGILState_STATE state = PyGILState_Ensure();
    const WaitCheck check = exchange_wait_check(nullptr);
    {
      const nb::error_scope pending;
      try {
        or_park(call);
      } catch (nb::python_error& error) {
        error.discard_as_unraisable("a callback of shmbroker");
      }
    }
    exchange_wait_check(check);
    PyGILState_Release(state);
  });
}

}  // namespace

Callback::Callback(nb::handle function)
    : function_(function.inc_ref().ptr(), [](PyObject* last) { with_gil([&] { Py_DECREF(last); }); }) {}

void Callback::operator()(std::string_view line) const {
  with_gil([&] { nb::handle(function_.get())(to_str(line)); });
}

void Callback::operator()(const MemoryRange& range) const {
  with_gil([&] {
    nb::handle(function_.get())(nb::module_::import_("shmbroker.options")
                                    .attr("MemoryRange")(std::bit_cast<std::uintptr_t>(range.bytes.data()),
                                                         range.bytes.size(), range.is_writable,
                                                         range.is_region, to_str(range.name)));
  });
}

void Callback::operator()(std::uint64_t done, std::uint64_t total) const {
  with_gil([&] { nb::handle(function_.get())(done, total); });
}

void Callback::end_all() { have_callbacks_ended = true; }

void refuse_type(nb::handle value, std::string_view wanted) {
  throw Error(Errc::invalid_argument,
              std::string("it cannot be ") + nb::repr(value).c_str() + "; give " + std::string(wanted));
}

std::string to_text(nb::handle value) {
  const nb::object path = nb::steal(PyOS_FSPath(value.ptr()));
  if (!path || !nb::isinstance<nb::str>(path)) {
    PyErr_Clear();
    refuse_type(value, "a str");
  }
  // A path may have any bytes. The SDK checks what has to be UTF-8.
  PyObject* const encoded = PyUnicode_AsEncodedString(path.ptr(), "utf-8", "surrogateescape");
  if (encoded == nullptr) throw nb::python_error();
  const auto bytes = nb::steal<nb::bytes>(encoded);
  return {bytes.c_str(), bytes.size()};
}

std::uint64_t to_size(nb::handle value) {
  if (nb::isinstance<nb::str>(value)) return parse_size(to_text(value));
  std::uint64_t size = 0;
  if (!nb::try_cast(value, size)) refuse_type(value, "a whole number from 0, or text such as \"8GiB\"");
  return size;
}

}  // namespace shmbroker::python
