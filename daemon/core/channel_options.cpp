#include "core/channel_options.hpp"

#include "proto/layout.hpp"
#include "proto/text.hpp"

namespace shmbroker::core {
namespace {

std::optional<std::uint32_t> in_range(std::string_view option, std::optional<std::uint64_t> value,
                                      std::uint32_t least, std::uint32_t most) {
  if (!value) return std::nullopt;
  if (*value < least || *value > most) {
    proto::refuse(Errc::invalid_argument, option, " is ", *value, "; give it a value from ", least, " to ",
                  most);
  }
  return static_cast<std::uint32_t>(*value);
}

template <class T>
std::string spell(T value) {
  if constexpr (std::is_enum_v<T>) {
    return std::string(proto::name_of(value));
  } else {
    return std::to_string(value);
  }
}

template <class T>
T agree(std::string_view option, std::optional<T> wanted, T current, bool is_set) {
  if (is_set && wanted && *wanted != current) {
    proto::refuse(Errc::conflict, option, " ", spell(*wanted), " conflicts with the channel's ", option, " ",
                  spell(current), "; give every endpoint the same value, or leave the option out");
  }
  return wanted.value_or(current);
}

/// For an option that stays open until some endpoint gives it.
void agree_once_set(std::string_view option, std::optional<std::uint32_t> wanted,
                    std::optional<std::uint32_t>& current) {
  if (wanted) current = agree(option, wanted, current.value_or(0), current.has_value());
}

}  // namespace

ChannelRecord apply_options(const ChannelRecord* existing, const proto::Open& request) {
  const bool exists = existing != nullptr;
  ChannelRecord channel = exists ? *existing : ChannelRecord{.name = request.channel};
  channel.pattern = agree("pattern", request.pattern, channel.pattern, exists);
  channel.link = agree("link", request.link, channel.link, exists);
  channel.capacity = agree("capacity", in_range("capacity", request.capacity, 1, proto::max_capacity),
                           channel.capacity, exists);
  agree_once_set("senders", in_range("senders", request.senders, 1, 1U << 30U), channel.senders);
  agree_once_set("redeliver", in_range("redeliver", request.redeliver, 0, proto::max_redeliver),
                 channel.redeliver);
  return channel;
}

}  // namespace shmbroker::core
