#include "session.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "options.hpp"

namespace shmbroker::python {

HeldSession::HeldSession(nb::handle name, const nb::dict& options) {
  const std::string text = to_text(name);
  const auto given = to_options<SessionOptions>(options);
  session_.reset(new Session(without_gil([&] { return Session::open(text, given); })), [](Session* last) {
    without_gil([&] { delete last; });
  });  // its log's thread may want the GIL
}

std::shared_ptr<Session> HeldSession::open() const {
  if (!session_) throw Error(Errc::closed, "the session was closed; open another");
  return session_;
}

namespace {

auto waiting_for(Patience& patience) {
  return [&](auto call) { return without_gil([&] { return call(patience.rest()); }); };
}

}  // namespace

Message allocate_in(Session& session, std::size_t size, std::size_t alignment, Seconds timeout) {
  Patience patience(timeout);
  return allocate_from(session, size, alignment, waiting_for(patience));
}

std::vector<Message> allocate_parts_in(Session& session, std::span<const std::size_t> sizes,
                                       Seconds timeout) {
  Patience patience(timeout);
  return allocate_parts_from(session, sizes, waiting_for(patience));
}

void bind_session(nb::module_& module) {
  using namespace nb::literals;  // NOLINT(google-build-using-namespace)
  nb::class_<HeldSession>(module, "Session")
      .def(nb::init<nb::handle, nb::dict>(), "name"_a, "options"_a)
      .def("close", &HeldSession::close)
      .def(
          "allocate",
          [](const HeldSession& self, std::size_t size, Seconds timeout, std::size_t alignment) {
            return wrap(allocate_in(*self.open(), size, alignment, timeout));
          },
          "size"_a, "timeout"_a = nb::none(), "alignment"_a = 64, "As Sender.allocate, which is faster.")
      .def(
          "_allocate_parts",
          [](const HeldSession& self, const std::vector<std::size_t>& sizes, Seconds timeout) {
            return wrap_all(allocate_parts_in(*self.open(), sizes, timeout));
          },
          "sizes"_a, "timeout"_a.none())
      .def(
          "anchor",
          [](const HeldSession& self) {
            const auto session = self.open();
            return without_gil([&] { return session->anchor(); });
          },
          "A new descriptor that keeps the session alive while any process has it. Close it with os.close.")
      .def(
          "interrupt", [](const HeldSession& self) { self.open()->interrupt(); },
          "Fails every wait, allocation, send and receive of this session with Interrupted, until resume().")
      .def(
          "resume", [](const HeldSession& self) { self.open()->resume(); }, "Undoes interrupt().")
      .def_prop_ro("name", [](const HeldSession& self) { return to_str(self.open()->name()); })
      .def_prop_ro(
          "size",
          [](const HeldSession& self) {
            const auto session = self.open();
            return without_gil([&] { return session->size(); });
          },
          "The ceiling, in bytes.")
      .def(
          "sub_channels",
          [](const HeldSession& self, nb::handle channel) {
            return self.open()->sub_channels(to_text(channel));
          },
          "channel"_a, "How many sockets the configuration gives that channel.")
      .def_prop_ro(
          "counters",
          [](const HeldSession& self) {
            const auto session = self.open();
            nb::dict counters;
            int which = 0;
            for (const char* name : {"daemon_requests", "leases", "zeromq_handles", "copies", "copied_bytes"})
              counters[name] = briefly([&] { return session->counter(static_cast<Counter>(which++)); });
            return counters;
          },
          "The SDK's counts for this client, by name.");
}

}  // namespace shmbroker::python
