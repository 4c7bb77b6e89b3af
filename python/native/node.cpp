#include <nanobind/stl/optional.h>

#include "options.hpp"
#include "session.hpp"

namespace shmbroker::python {
namespace {

// Each gives the name of its class in shmbroker/info.py.
// clang-format off
const char* each_field(const ClientInfo& i, auto&& f) {
  f("id", i.id); f("pid", i.pid); f("uid", i.uid); f("name", i.name); f("held_messages", i.held_messages);
  f("held_bytes", i.held_bytes); f("oldest_held", i.oldest_held); f("leased_bytes", i.leased_bytes);
  f("cap_bytes", i.cap_bytes); f("reserve_bytes", i.reserve_bytes); f("kept_bytes", i.kept_bytes);
  f("kept_shared_bytes", i.kept_shared_bytes); f("is_stopped", i.is_stopped);
  return "ClientInfo";
}
const char* each_field(const Latency& i, auto&& f) {
  f("p50", i.p50); f("p99", i.p99);
  return "Latency";
}
const char* each_field(const ChannelInfo& i, auto&& f) {
  f("name", i.name); f("pattern", i.pattern); f("link", i.link); f("capacity", i.capacity);
  f("senders", i.senders); f("receivers", i.receivers); f("queued_messages", i.queued_messages);
  f("queued_bytes", i.queued_bytes); f("lost_messages", i.lost_messages);
  f("redelivered_messages", i.redelivered_messages); f("sent_messages", i.sent_messages);
  f("sent_bytes", i.sent_bytes); f("received_messages", i.received_messages);
  f("received_bytes", i.received_bytes); f("type", i.type); f("discarded_messages", i.discarded_messages);
  f("addressed_messages", i.addressed_messages); f("latency", i.latency);
  f("oldest_queued", i.oldest_queued); f("is_stalled", i.is_stalled); f("taps", i.taps);
  f("retain", i.retain); f("retained_messages", i.retained_messages); f("retained_bytes", i.retained_bytes);
  f("expected_senders", i.expected_senders); f("last_mark", i.last_mark);
  f("label", i.label);
  return "ChannelInfo";
}
const char* each_field(const EndpointInfo& i, auto&& f) {
  f("id", i.id); f("client", i.client); f("channel", i.channel); f("is_sender", i.is_sender);
  f("messages", i.messages); f("bytes", i.bytes); f("queued_messages", i.queued_messages);
  f("is_lossy", i.is_lossy); f("is_tap", i.is_tap); f("owed_mark", i.owed_mark);
  return "EndpointInfo";
}
const char* each_field(const MemoryInfo& i, auto&& f) {
  f("is_region", i.is_region); f("name", i.name); f("size_bytes", i.size_bytes);
  f("used_bytes", i.used_bytes); f("buffers", i.buffers); f("creator", i.creator);
  f("is_prepared", i.is_prepared); f("is_prefaulted", i.is_prefaulted); f("is_locked", i.is_locked);
  f("huge_pages", i.huge_pages); f("numa_node", i.numa_node);
  return "MemoryInfo";
}
const char* each_field(const WaiterInfo& i, auto&& f) {
  f("client", i.client); f("channel", i.channel); f("reason", i.reason); f("bytes", i.bytes);
  f("duration", i.duration);
  return "WaiterInfo";
}
const char* each_field(const QuotaInfo& i, auto&& f) {
  f("uid", i.uid); f("resource", i.resource); f("used", i.used); f("limit", i.limit);
  f("is_individual", i.is_individual);
  return "QuotaInfo";
}
const char* each_field(const SessionInfo& i, auto&& f) {
  f("name", i.name); f("uid", i.uid); f("is_persistent", i.is_persistent); f("size_bytes", i.size_bytes);
  f("used_bytes", i.used_bytes); f("live_messages", i.live_messages);
  f("committed_bytes", i.committed_bytes); f("free_bytes", i.free_bytes);
  f("largest_free_bytes", i.largest_free_bytes); f("lost_messages", i.lost_messages);
  f("client_count", i.client_count); f("discarded_messages", i.discarded_messages); f("clients", i.clients);
  f("channels", i.channels); f("waiters", i.waiters); f("endpoints", i.endpoints);
  f("segments", i.segments); f("regions", i.regions);
  return "SessionInfo";
}
const char* each_field(const NodeInfo& i, auto&& f) {
  f("version", i.version); f("keeps_state", i.keeps_state); f("manager", i.manager);
  f("store_capacity", i.store_capacity); f("config_file", i.config_file); f("config_fault", i.config_fault);
  f("quotas", i.quotas);
  return "NodeInfo";
}
// clang-format on

constexpr auto names_of(WaitReason /*tag*/) {
  return proto::spellings("message", "room", "receivers", "drain", "memory", "cap", "quota", "reply",
                          "blocks");
}

template <class T>
nb::object to_python(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return nb::cast(value);
  } else if constexpr (std::is_same_v<T, WaitReason>) {
    return to_str(python::names_of(value).at(static_cast<std::size_t>(value)));
  } else if constexpr (std::is_enum_v<T>) {
    return to_str(proto::name_of(value));
  } else if constexpr (std::is_same_v<T, std::string>) {
    return to_str(value);
  } else if constexpr (requires { value.count(); }) {
    return nb::cast(std::chrono::duration<double>(value).count());
  } else if constexpr (requires { value.has_value(); }) {
    return value ? to_python(*value) : nb::none();
  } else if constexpr (std::ranges::range<T>) {
    nb::list list;
    for (const auto& element : value) list.append(to_python(element));
    return list;
  } else {
    nb::dict fields;
    const char* type =
        each_field(value, [&](const char* name, const auto& field) { fields[name] = to_python(field); });
    return or_park([&] { return nb::module_::import_("shmbroker.info").attr(type)(**fields); });
  }
}

/// It is thread-safe, so a call takes a reference in place of a turn.
struct HeldNode {
  explicit HeldNode(const nb::dict& options) {
    const auto given = to_options<NodeOptions>(options);
    node = std::make_shared<Node>(without_gil([&] { return Node::connect(given); }));
  }

  template <class Call>
  auto ask(Call call) const {
    if (!node) throw Error(Errc::closed, "this Node was closed; make another");
    return without_gil([&, open = node] { return call(*open); });
  }

  std::shared_ptr<Node> node;
};

}  // namespace

void bind_node(nb::module_& module) {
  using namespace nb::literals;  // NOLINT(google-build-using-namespace)
  nb::class_<HeldNode>(module, "Node")
      .def(nb::init<nb::dict>(), "options"_a)
      .def(
          "close", [](HeldNode& self) { self.node.reset(); }, "Disconnects.")
      .def(
          "info",
          [](const HeldNode& self) { return to_python(self.ask([](Node& node) { return node.info(); })); },
          "The daemon, and the quotas.")
      .def(
          "sessions",
          [](const HeldNode& self) {
            return to_python(self.ask([](Node& node) { return node.sessions(); }));
          },
          "Every session that this user may see.")
      .def(
          "session",
          [](const HeldNode& self, nb::handle name, nb::handle owner) {
            const std::string text = to_text(name);
            const auto user = owner.is_none() ? std::nullopt : std::optional(convert<std::string>(owner));
            return to_python(self.ask([&](Node& node) { return node.session(text, user); }));
          },
          "name"_a, "owner"_a = nb::none(), "One session. Raises NotFound.")
      .def(
          "create",
          [](const HeldNode& self, nb::handle name, const nb::kwargs& options) {
            const std::string text = to_text(name);
            const auto given = to_options<SessionOptions>(options);
            self.ask([&](Node& node) { node.create(text, given); });
          },
          "name"_a, "options"_a, "Makes a session that lasts with no client, until it is purged.")
      .def(
          "purge",
          [](const HeldNode& self, nb::handle name, const nb::kwargs& options) {
            const std::string text = to_text(name);
            const auto given = to_options<PurgeOptions>(options);
            self.ask([&](Node& node) { node.purge(text, given); });
          },
          "name"_a, "options"_a, "Removes a session. The options are force, dry_run, owner and retained.");
}

}  // namespace shmbroker::python
