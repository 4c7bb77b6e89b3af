// How failures become the exceptions of shmbroker/errors.py.
#pragma once

#include <string_view>

#include "waits.hpp"

namespace shmbroker::python {

void bind_errors();

/// Something of that module.
nb::object from_errors(const char* name);
/// Bytes that are not UTF-8 become U+FFFD.
nb::str to_str(std::string_view text);
void set_python_error(const Error& error);

/// Throws unless it is ok. `awaited` completes "timed out waiting for".
void require(Status status, std::string_view awaited);

/// For a slot of a type, which gives -1 in place of throwing.
template <class Call>
int in_slot(Call call) noexcept {
  try {
    return call();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const Error& error) {
    set_python_error(error);
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_BufferError, error.what());
  }
  return -1;
}

}  // namespace shmbroker::python
