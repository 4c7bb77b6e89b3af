// Keywords as the SDK's option structs.
#pragma once

#include <memory>

#include "client/c/option_names.hpp"
#include "errors.hpp"

namespace shmbroker::python {

/// A Python function that the SDK may call, copy and destroy on any thread.
class Callback {
 public:
  explicit Callback(nb::handle function);

  void operator()(std::string_view line) const;
  void operator()(const MemoryRange& range) const;
  void operator()(std::uint64_t done, std::uint64_t total) const;

  /// From now on, none is called or released.
  static void end_all();

 private:
  std::shared_ptr<PyObject> function_;
};

[[noreturn]] void refuse_type(nb::handle value, std::string_view wanted);
/// A str or a path.
std::string to_text(nb::handle value);
/// A number, or text such as "8GiB".
std::uint64_t to_size(nb::handle value);

template <class T>
T convert(nb::handle value) {
  if constexpr (std::is_same_v<T, bool>) {
    if (PyIndex_Check(value.ptr()) == 0 && PyNumber_Check(value.ptr()) == 0)
      refuse_type(value, "True or False");
    return PyObject_IsTrue(value.ptr()) == 1;
  } else if constexpr (std::is_integral_v<T>) {
    const std::uint64_t number = to_size(value);
    if (!std::in_range<T>(number)) refuse_type(value, "a smaller number");
    return static_cast<T>(number);
  } else if constexpr (std::is_enum_v<T>) {
    return named::to_enum<T>(to_text(value));
  } else if constexpr (std::is_same_v<T, Timeout>) {
    double seconds = 0;
    if (!nb::try_cast(value, seconds)) refuse_type(value, "seconds");
    return std::chrono::duration<double>(seconds);
  } else if constexpr (std::is_same_v<T, std::string>) {
    return nb::isinstance<nb::int_>(value) ? to_text(nb::str(value)) : to_text(value);  // a user's number
  } else if constexpr (std::ranges::range<T>) {
    if (nb::isinstance<nb::str>(value) || !nb::isinstance<nb::iterable>(value))
      return {convert<typename T::value_type>(value)};
    T all;
    for (const nb::handle element : value) all.push_back(convert<typename T::value_type>(element));
    return all;
  } else {
    if (PyCallable_Check(value.ptr()) == 0) refuse_type(value, "a function");
    return Callback(value);
  }
}

/// None counts as left out.
template <class Options>
Options to_options(const nb::dict& keywords) {
  Options options;
  for (const auto& [name, keyword] : keywords) {
    const nb::handle value = keyword;
    named::set_option(options, to_text(name), [&]<class T>(std::optional<T>& field) {
      if (!value.is_none()) field = convert<T>(value);
    });
  }
  return options;
}

}  // namespace shmbroker::python
