#include <nanobind/stl/optional.h>

#include "options.hpp"
#include "outgoing.hpp"
#include "session.hpp"

namespace shmbroker::python {
namespace {

class HeldReceiver final : public HeldEnd<Receiver> {
 public:
  HeldReceiver(const HeldSession& session, nb::handle channel, const nb::dict& options)
      : session_(session.open()) {
    const std::string name = to_text(channel);
    const auto given = to_options<ChannelOptions>(options);
    inside = without_gil([&] { return session_->receiver(name, given); });
  }

  nb::object receive(Seconds timeout, bool is_iterating) {
    Use use(*this, timeout);
    Result<Message> result(Status::ok);
    const Status status = use.wait([&](std::optional<Timeout> rest) {
      result = rest ? inside.try_receive(*rest) : inside.receive();
      return result.status();
    });
    if (status == Status::end_of_stream && is_iterating) throw nb::stop_iteration();
    require_message(status);
    return wrap(std::move(*result));
  }

  nb::list receive_batch(std::size_t most, Seconds timeout) {
    Use use(*this, timeout);
    std::vector<Message> messages(std::min<std::size_t>(most, 4096));
    Result<std::size_t> count(Status::ok);
    require_message(use.wait([&](std::optional<Timeout> rest) {
      count = rest ? inside.try_receive_batch(messages, *rest) : inside.receive_batch(messages);
      return count.status();
    }));
    nb::list list;
    for (Message& message : std::span(messages).first(*count)) list.append(wrap(std::move(message)));
    return list;
  }

  bool reply(nb::handle data) {
    const Use use(*this);
    Outgoing outgoing;
    const Outgoing::Allocator allocator{
        [&](std::size_t size) { return allocate_in(*session_, size, 64, std::nullopt); },
        [&](auto sizes) { return allocate_parts_in(*session_, sizes, std::nullopt); }};
    outgoing.add(data, &allocator);
    const bool has_arrived = without_gil([&] { return inside.reply(std::move(outgoing.message())); });
    outgoing.commit();
    return has_arrived;
  }

  void abort() {
    is_aborting_ = true;
    close();
  }

 private:
  void require_message(Status status) const {
    if (status != Status::mark) return require(status, "a message");
    PyErr_SetObject(from_errors("Mark").ptr(), nb::int_(inside.last_mark()).ptr());
    throw nb::python_error();
  }
  void end() noexcept override {
    const bool aborts = is_aborting_;
    without_gil([&] { aborts ? inside.abort() : inside.close(); });
    session_.reset();
  }

  std::shared_ptr<Session> session_;  // for replies
  bool is_aborting_ = false;
};

template <class Get>
auto of_receiver(Get get) {
  return HeldReceiver::getter<HeldReceiver>(get);
}

Seconds last_sent(HeldReceiver& self) {
  const auto time = of_receiver(&Receiver::last_sent)(self);
  return time ? Seconds(std::chrono::duration<double>(time->time_since_epoch()).count()) : std::nullopt;
}

}  // namespace

void bind_receiver(nb::module_& module) {
  using namespace nb::literals;  // NOLINT(google-build-using-namespace)
  nb::class_<HeldReceiver> type(module, "Receiver");
  HeldReceiver::bind(type);
  type.def(nb::init<const HeldSession&, nb::handle, nb::dict>(), "session"_a, "channel"_a, "options"_a)
      .def(
          "receive", [](HeldReceiver& self, Seconds timeout) { return self.receive(timeout, false); },
          "timeout"_a = nb::none(), "Waits for a message. Raises Timeout, EndOfStream, PeerLost or Mark.")
      .def("__iter__", [](nb::pointer_and_handle<HeldReceiver> self) { return nb::borrow(self.h); })
      .def("__next__", [](HeldReceiver& self) { return self.receive(std::nullopt, true); })
      .def("receive_batch", &HeldReceiver::receive_batch, "most"_a, "timeout"_a = nb::none(),
           "Waits for one message, and gives a list of up to `most` that are there.")
      .def("reply", &HeldReceiver::reply, "data"_a.none(),
           "Answers the last request with what send would take. False if the requester has gone.")
      .def("abort", &HeldReceiver::abort, "Closes it so that senders count it as lost.")
      .def_prop_ro("missed", of_receiver(&Receiver::missed), "How many a lossy receiver or a tap has missed.")
      .def_prop_ro("last_mark", of_receiver(&Receiver::last_mark))
      .def_prop_ro("last_sent", last_sent, "For a tap: when its last message was sent, by time.monotonic().")
      .def_prop_ro("senders", of_receiver(&Receiver::senders), "How many the channel has now.")
      .def_prop_ro("queued", of_receiver(&Receiver::queued), "How many messages wait in the whole channel.")
      .def_prop_ro("lost_receivers", of_receiver(&Receiver::lost_receivers),
                   "How many receivers have died during the latest stream.");
}

}  // namespace shmbroker::python
