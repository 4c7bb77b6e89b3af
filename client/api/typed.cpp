#include <cxxabi.h>

#include <cstdlib>
#include <memory>

#include <shmbroker/typed.hpp>

#include "client/base/errors.hpp"

namespace shmbroker::detail {

std::string describe_type(const std::optional<std::string>& name, const char* mangled, std::size_t size,
                          std::size_t alignment) {
  const std::unique_ptr<char, decltype(&std::free)> spelled(
      abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), &std::free);
  return proto::text(name.value_or(spelled ? spelled.get() : mangled), ", size ", size, ", alignment ",
                     alignment);
}

void throw_misfit(const Message& message, std::size_t size, std::size_t alignment) {
  fail(Errc::invalid_argument, "a message of ", message.size(), " bytes cannot hold a type of size ", size,
       " and alignment ", alignment, "; send with a Producer of that type");
}

}  // namespace shmbroker::detail
