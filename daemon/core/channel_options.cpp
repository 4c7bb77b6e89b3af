#include "core/channel_options.hpp"

#include "core/access.hpp"
#include "proto/layout.hpp"
#include "proto/text.hpp"

namespace shmbroker::core {
namespace {
constexpr std::uint32_t default_backlog = 16;
constexpr std::uint32_t max_senders = 1U << 30U;
constexpr std::uint32_t max_every = 1U << 30U;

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
  const bool exists = existing != nullptr && !existing->is_vacant;
  ChannelRecord channel = existing != nullptr ? *existing : ChannelRecord{.name = request.channel};
  channel.is_vacant = request.tap && !exists;
  if (channel.is_vacant) {
    if (request.await_channel.value_or(false)) return channel;
    proto::refuse(Errc::not_found,
                  "there is no such channel to tap; `shmctl show` lists those there are, and with the option "
                  "`await_channel` a tap waits for it");
  }
  if (!exists) {
    const ChannelRecord defaults;
    channel.pattern = defaults.pattern;
    channel.link = request.default_link.value_or(defaults.link);
    channel.capacity =
        in_range("capacity", request.default_capacity, 1, proto::max_capacity).value_or(defaults.capacity);
    channel.senders = channel.redeliver = channel.retain = std::nullopt;
    channel.type = channel.label = std::nullopt;
    channel.is_transient = false;
  }
  channel.pattern = agree("pattern", request.pattern, channel.pattern, exists);
  channel.link = agree("link", request.link, channel.link, exists);
  channel.capacity = agree("capacity", in_range("capacity", request.capacity, 1, proto::max_capacity),
                           channel.capacity, exists);
  agree_once_set("senders", in_range("senders", request.senders, 1, max_senders), channel.senders);
  agree_once_set("redeliver", in_range("redeliver", request.redeliver, 0, proto::max_redeliver),
                 channel.redeliver);
  agree_once_set("retain", in_range("retain", request.retain, 0, proto::max_retain), channel.retain);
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
  if (request.label) proto::check_name(proto::NameOf::channel, *request.label);
  if (!channel.label) channel.label = request.label;
  channel.is_transient = channel.is_transient || request.transient.value_or(false);

  if (channel.pattern != Pattern::queue && channel.redeliver.value_or(0) != 0) {
    proto::refuse(Errc::invalid_argument, "the pattern ", proto::name_of(channel.pattern),
                  " redelivers nothing; leave `redeliver` out, or use a queue");
  }
  if (channel.pattern != Pattern::broadcast && channel.retain.value_or(0) != 0) {
    proto::refuse(Errc::invalid_argument, "only a broadcast retains messages, and its pattern is ",
                  proto::name_of(channel.pattern),
                  "; leave `retain` out, or open it with Pattern::broadcast");
  }
  return channel;
}

void apply_options(EndpointRecord& endpoint, const ChannelRecord& channel, const proto::Open& request,
                   bool has_old_sender) {
  const bool receives = request.role == proto::Role::receiver;
  const bool is_lossy = request.lossy.value_or(request.tap);
  const auto backlog = in_range("backlog", request.backlog, 1, proto::max_backlog);
  const auto every = in_range("every", request.every, 1, max_every);
  const bool awaits = request.await_channel.value_or(false);
  endpoint.wants_marks = receives && request.marks.value_or(false);
  if (!receives && (is_lossy || request.tap))
    proto::refuse(Errc::invalid_argument, "a sender cannot be lossy; each receiver chooses that for itself");
  if (!request.tap) {
    if (every || awaits)
      proto::refuse(Errc::invalid_argument, every ? "`every`" : "`await_channel`",
                    " is for a tap; set `tap`, or leave it out");
    if (backlog && !is_lossy)
      proto::refuse(Errc::invalid_argument,
                    "`backlog` is for a lossy receiver; set `lossy`, or leave it out");
    if (is_lossy && channel.pattern != Pattern::broadcast) {
      proto::refuse(Errc::invalid_argument, "only a broadcast has lossy receivers, and its pattern is ",
                    proto::name_of(channel.pattern), "; open it with Pattern::broadcast, or set `tap`");
    }
    if (endpoint.wants_marks && channel.pattern == Pattern::request)
      proto::refuse(Errc::invalid_argument, "requests have no marks; leave `marks` out, or use a queue");
  }

  const bool needs_side =
      request.tap && (channel.is_vacant || channel.pattern != Pattern::broadcast || !is_lossy || every > 1U);
  if (has_old_sender && (needs_side || channel.retain.value_or(0) != 0)) {
    proto::refuse(
        Errc::version_mismatch, "a sender has the library of 1.0.0, which cannot ",
        needs_side ? "serve a tap that samples, is lossless or is not on a broadcast" : "retain messages",
        "; upgrade that sender's library");
  }
  endpoint.tap = request.tap;
  endpoint.buffer = in_range("buffer", request.buffer, 1, proto::max_capacity / 2).value_or(0);
  endpoint.every = needs_side || (awaits && !has_old_sender) ? every.value_or(1) : 0;
  endpoint.is_lossless_tap = request.tap && !is_lossy;
  if (is_lossy || request.tap)
    endpoint.backlog =
        backlog.value_or(needs_side ? default_backlog : std::min(default_backlog, channel.capacity));
  endpoint.balances =
      request.balance.value_or(false) && receives && !request.tap && channel.pattern == Pattern::queue;
}

}  // namespace shmbroker::core
