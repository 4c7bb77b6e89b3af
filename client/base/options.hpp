// From the public option structs to control requests.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include <shmbroker/options.hpp>

#include "proto/messages.hpp"
#include "proto/text.hpp"

namespace shmbroker::detail {

/// Reads an option struct of any release: a field that the caller's header did not have is not given.
template <class Options>
class Given {
 public:
  Given(const Options& options, std::size_t size) : options_(&options), size_(size) {}

  template <class T>
  std::optional<T> operator[](std::optional<T> Options::*field) const {
    const auto* base = reinterpret_cast<const std::byte*>(options_);
    const auto* end = reinterpret_cast<const std::byte*>(&(options_->*field) + 1);
    return end <= base + size_ ? options_->*field : std::nullopt;
  }

 private:
  const Options* options_;
  std::size_t size_;
};

// These throw proto::Refusal.
template <class Enum>
std::optional<Enum> known(std::optional<Enum> value, std::string_view option) {
  if (value && static_cast<std::size_t>(*value) >= proto::names_of(*value).size()) {
    proto::refuse(Errc::invalid_argument, "release ", proto::release_name, " of the library does not have ",
                  option, " ", static_cast<int>(*value), "; upgrade it");
  }
  return value;
}

std::optional<std::uint32_t> to_uid(const std::optional<std::string>& user);
proto::SessionSettings to_settings(const Given<SessionOptions>& given);
proto::Join to_join(std::string_view name, const Given<SessionOptions>& given);
proto::Open to_open(proto::Role role, std::string_view channel, const Given<ChannelOptions>& given);
proto::Open to_open(std::uint64_t size, const Given<RegionOptions>& given);

}  // namespace shmbroker::detail
