// Options as "name=value". An option that is a list gets one more element each time that it is given.
#pragma once

#include "client/c/option_names.hpp"

namespace shmbroker::c {

[[noreturn]] inline void refuse_value(std::string_view text, std::string_view wanted) {
  throw Error(Errc::invalid_argument, "it cannot be " + quote(text) + "; give " + std::string(wanted));
}

Timeout parse_timeout(std::string_view text);

template <class T>
void parse_into(std::optional<T>& field, std::string_view text) {
  if constexpr (std::is_same_v<T, bool>) {
    if (text != "true" && text != "false" && text != "1" && text != "0") refuse_value(text, "true or false");
    field = text == "true" || text == "1";
  } else if constexpr (std::is_integral_v<T>) {
    const std::uint64_t number = parse_size(text);
    if (!std::in_range<T>(number)) refuse_value(text, "a smaller number");
    field = static_cast<T>(number);
  } else if constexpr (std::is_enum_v<T>) {
    field = named::to_enum<T>(text);
  } else if constexpr (std::is_same_v<T, Timeout>) {
    field = parse_timeout(text);
  } else if constexpr (std::is_same_v<T, std::string>) {
    field = text;
  } else if constexpr (std::ranges::range<T>) {
    std::optional<typename T::value_type> element;
    parse_into(element, text);
    if (element) (field ? *field : field.emplace()).push_back(*element);
  } else {
    throw Error(Errc::invalid_argument, "it is a function, which only C++ and Python can give; leave it out");
  }
}

template <class Options>
Options parse_options(const char* const* list) {
  Options options;
  for (; list != nullptr && *list != nullptr; ++list) {
    const std::string_view text = *list;
    const std::size_t sign = text.find('=');
    if (sign == std::string_view::npos)
      throw Error(Errc::invalid_argument, "the option " + quote(text) + " has no value; write name=value");
    named::set_option(options, text.substr(0, sign),
                      [&](auto& field) { parse_into(field, text.substr(sign + 1)); });
  }
  return options;
}

}  // namespace shmbroker::c
