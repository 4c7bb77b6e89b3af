#include "core/channel_options.hpp"

#include "core/access.hpp"
#include "proto/layout.hpp"
#include "proto/text.hpp"

namespace shmbroker::core {
namespace {
constexpr std::uint32_t default_backlog = 16;
constexpr std::uint32_t max_senders = 1U << 30U;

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
std::string spell(const T& value) {
  if constexpr (std::is_enum_v<T>) {
    return std::string(proto::name_of(value));
  } else {
    return std::to_string(value);
  }
}

template <class T>
T agree(std::string_view option, const std::optional<T>& wanted, const T& current, bool is_set) {
  if (is_set && wanted && *wanted != current)
    refuse_conflict("channel", option, spell(*wanted), spell(current));
  return wanted.value_or(current);
}

/// For an option that stays open until some endpoint gives it.
template <class T>
void agree_once_set(std::string_view option, const std::optional<T>& wanted, std::optional<T>& current) {
  if (wanted) current = agree(option, wanted, current.value_or(T{}), current.has_value());
}

}  // namespace

ChannelRecord apply_options(const ChannelRecord* existing, const proto::Open& request) {
  const bool exists = existing != nullptr;
  ChannelRecord channel = exists ? *existing : ChannelRecord{.name = request.channel};
  if (request.tap && exists && channel.pattern != Pattern::broadcast)
    proto::refuse(Errc::conflict, "it is a ", proto::name_of(channel.pattern),
                  ", whose messages a tap would take away; tap a broadcast");
  if (!exists) {
    channel.link = request.default_link.value_or(channel.link);
    channel.capacity =
        in_range("capacity", request.default_capacity, 1, proto::max_capacity).value_or(channel.capacity);
  }
  channel.pattern = agree("pattern", request.pattern, channel.pattern, exists);
  channel.link = agree("link", request.link, channel.link, exists);
  channel.capacity = agree("capacity", in_range("capacity", request.capacity, 1, proto::max_capacity),
                           channel.capacity, exists);
  agree_once_set("senders", in_range("senders", request.senders, 1, max_senders), channel.senders);
  agree_once_set("redeliver", in_range("redeliver", request.redeliver, 0, proto::max_redeliver),
                 channel.redeliver);
  if (!channel.senders) channel.senders = in_range("senders", request.default_senders, 1, max_senders);
  if (!channel.redeliver)
    channel.redeliver = in_range("redeliver", request.default_redeliver, 0, proto::max_redeliver);
  proto::check_type(request.type);
  if (request.type && channel.type && request.type != channel.type) {
    proto::refuse(Errc::conflict, "type ", proto::quote(*request.type), " conflicts with the channel's type ",
                  proto::quote(*channel.type),
                  "; build both programs with one definition, or give both one name by the option `type`");
  }
  if (request.type) channel.type = request.type;

  if (channel.pattern != Pattern::queue && channel.redeliver.value_or(0) != 0) {
    proto::refuse(Errc::invalid_argument, "the pattern ", proto::name_of(channel.pattern),
                  " redelivers nothing; leave `redeliver` out, or use a queue");
  }
  if (request.tap && !exists)
    proto::refuse(Errc::not_found, "there is no such channel to tap; `shmctl show` lists those there are");
  return channel;
}

std::uint32_t backlog_of(const ChannelRecord& channel, const proto::Open& request) {
  const auto backlog = in_range("backlog", request.backlog, 1, proto::max_backlog);
  if (!request.lossy.value_or(request.tap)) {
    if (backlog || request.tap)
      proto::refuse(Errc::invalid_argument, backlog ? "`backlog`" : "`tap`",
                    " is for a lossy receiver; set `lossy`, or leave it out");
    return 0;
  }
  if (request.role != proto::Role::receiver)
    proto::refuse(Errc::invalid_argument, "a sender cannot be lossy; each receiver chooses that for itself");
  if (channel.pattern != Pattern::broadcast) {
    proto::refuse(Errc::invalid_argument, "only a broadcast has lossy receivers, and its pattern is ",
                  proto::name_of(channel.pattern), "; open it with Pattern::broadcast");
  }
  return backlog.value_or(std::min(default_backlog, channel.capacity));
}

}  // namespace shmbroker::core
