#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "options.hpp"
#include "outgoing.hpp"
#include "session.hpp"

namespace shmbroker::python {
namespace {

class HeldSender final : public HeldEnd<Sender> {
 public:
  HeldSender(const HeldSession& session, nb::handle channel, const nb::dict& options) {
    const std::string name = to_text(channel);
    const auto given = to_options<ChannelOptions>(options);
    const auto open = session.open();
    inside = without_gil([&] { return open->sender(name, given); });
  }

  Message allocate(Use& use, std::size_t size, std::size_t alignment = 64) {
    return allocate_from(inside, size, alignment,
                         [&](auto call) { return use.wait(call, size >= large_size); });
  }

  std::vector<Message> allocate_parts(Use& use, std::span<const std::size_t> sizes) {
    const bool is_large = std::reduce(sizes.begin(), sizes.end()) >= large_size;
    return allocate_parts_from(inside, sizes, [&](auto call) { return use.wait(call, is_large); });
  }

  void fill(Outgoing& outgoing, nb::handle data, Use& use) {
    const Outgoing::Allocator allocator{[&](std::size_t size) { return allocate(use, size); },
                                        [&](auto sizes) { return allocate_parts(use, sizes); }};
    outgoing.add(data, &allocator);
  }

  nb::list allocate_batch(std::size_t size, std::size_t count, Seconds timeout) {
    Use use(*this, timeout);
    std::vector<Message> messages(count);
    const Status status = use.wait(
        [&](std::optional<Timeout> rest) {
          return inside.try_allocate_batch(size, messages, rest.value_or(Timeout::never()));
        },
        true);
    if (status == Status::timeout) throw Error(Errc::timeout, inside.explain_shortage());
    require(status, "memory");
    return wrap_all(std::move(messages));
  }

  void send(nb::handle data, Seconds timeout) {
    Use use(*this, timeout);
    Outgoing outgoing;
    fill(outgoing, data, use);
    Message& message = outgoing.message();
    const auto send = [&](std::optional<Timeout> rest) {
      if (rest) return inside.try_send(message, *rest);
      inside.send(std::move(message));
      return Status::ok;
    };
    require(use.wait(send, message.size() >= large_size || message.part_count() > 1), "room in the channel");
    outgoing.commit();
  }

  nb::object request(nb::handle data, Seconds timeout) {
    Use use(*this, timeout);
    Outgoing outgoing;
    fill(outgoing, data, use);
    Result<Message> reply(Status::ok);
    const Status status = use.wait_once([&](std::optional<Timeout> rest) {
      reply = rest ? inside.try_request(outgoing.message(), *rest)
                   : inside.request(std::move(outgoing.message()));
      return reply.status();
    });
    if (!outgoing.message()) outgoing.commit();
    if (status == Status::peer_lost)
      throw Error(Errc::peer_lost, "the receiver died, closed or went on without a reply; ask again");
    require(status, "a reply");
    return wrap(std::move(*reply));
  }

  void finish(Seconds timeout) {
    Use use(*this, timeout);
    const Status status =
        use.wait_once([&](auto rest) { return inside.finish(rest.value_or(Timeout::never())); });
    is_closed_ = true;
    note_loss();
    if (status == Status::timeout) throw Error(Errc::timeout, loss_);
    if (status == Status::peer_lost) throw Error(Errc::peer_lost, loss_);
    require(status, "its peers");
  }

  void abort() {
    is_aborting_ = true;
    close();
  }

  /// So far, or in all once it is closed.
  std::pair<std::uint64_t, std::string> loss() {
    if (!is_closed()) {
      const Use use(*this);
      note_loss();
    }
    return {undelivered_, loss_};
  }

 private:
  void note_loss() {
    std::tie(undelivered_, loss_) =
        without_gil([&] { return std::pair(inside.undelivered(), inside.explain_loss()); });
  }
  void end() noexcept override {
    const bool aborts = is_aborting_;
    without_gil([&] { aborts ? inside.abort() : (inside.resume(), inside.close()); });
    try {
      note_loss();
    } catch (const std::exception&) {  // there was no memory to say what it lost
    }
  }

  bool is_aborting_ = false;
  std::uint64_t undelivered_ = 0;
  std::string loss_;
};

template <class Number>
auto waiting(Status (Sender::*call)(Number, Timeout), const char* awaited, bool can_repeat = true) {
  return [=](HeldSender& self, Number number, Seconds timeout) {
    Use use(self, timeout);
    const auto attempt = [&](auto rest) {
      return (self.inside.*call)(number, std::optional<Timeout>(rest).value_or(Timeout::never()));
    };
    require(can_repeat ? use.wait(attempt) : use.wait_once(attempt), awaited);
  };
}

template <class Get>
auto of_sender(Get get) {
  return HeldSender::getter<HeldSender>(get);
}

}  // namespace

void bind_sender(nb::module_& module) {
  using namespace nb::literals;  // NOLINT(google-build-using-namespace)
  nb::class_<HeldSender> type(module, "Sender");
  HeldSender::bind(type);
  type.def(nb::init<const HeldSession&, nb::handle, nb::dict>(), "session"_a, "channel"_a, "options"_a)
      .def(
          "allocate",
          [](HeldSender& self, std::size_t size, Seconds timeout, std::size_t alignment) {
            Use use(self, timeout);
            return wrap(self.allocate(use, size, alignment));
          },
          "size"_a, "timeout"_a = nb::none(), "alignment"_a = 64,
          "A message of `size` bytes with undefined content. It waits while the memory is in use.")
      .def(
          "_allocate_parts",
          [](HeldSender& self, const std::vector<std::size_t>& sizes, Seconds timeout) {
            Use use(self, timeout);
            return wrap_all(self.allocate_parts(use, sizes));
          },
          "sizes"_a, "timeout"_a.none())
      .def("allocate_batch", &HeldSender::allocate_batch, "size"_a, "count"_a, "timeout"_a = nb::none(),
           "A list of `count` messages, or none of them. Two batches cannot block each other.")
      .def("send", &HeldSender::send, "data"_a.none(), "timeout"_a = nb::none(),
           "Sends a Message, a bytes-like object, or a list of those as the parts of one message.\n\n"
           "It waits while the channel is full. Bytes are copied once. A Message is used up with no copy, "
           "unless a writable view of it lives. On failure it stays the caller's.")
      .def("request", &HeldSender::request, "data"_a.none(), "timeout"_a = nb::none(),
           "With the pattern request, in place of send: waits for the reply.")
      .def("mark", waiting(&Sender::try_mark, "receivers to reach an earlier mark", false), "number"_a,
           "timeout"_a = nb::none(), "Ends a run, behind all that this sender has sent.")
      .def("wait_for_receivers", waiting(&Sender::try_wait_for_receivers, "receivers"), "count"_a = 1,
           "timeout"_a = nb::none(), "Waits until the channel has `count` receivers.")
      .def("drain", waiting(&Sender::try_drain, "receivers to take the messages"), "at_most"_a = 0,
           "timeout"_a = nb::none(), "Waits until receivers have taken all but `at_most` of its messages.")
      .def("finish", &HeldSender::finish, "timeout"_a = nb::none(),
           "Closes it, and raises Timeout or PeerLost unless every message was handed over.")
      .def("abort", &HeldSender::abort, "Closes it so that receivers get PeerLost.")
      .def_prop_ro(
          "undelivered", [](HeldSender& self) { return self.loss().first; },
          "How many messages were not handed over although send returned.")
      .def(
          "explain_loss", [](HeldSender& self) { return to_str(self.loss().second); },
          "Why they were not, with the remedy.")
      .def_prop_ro("pattern",
                   [](HeldSender& self) { return to_str(proto::name_of(of_sender(&Sender::pattern)(self))); })
      .def_prop_ro(
          "transport",
          [](HeldSender& self) { return to_str(proto::name_of(of_sender(&Sender::transport)(self))); })
      .def_prop_ro("receivers", of_sender(&Sender::receivers), "How many the channel has now.")
      .def_prop_ro("queued", of_sender(&Sender::queued), "How many messages of all senders wait.")
      .def_prop_ro("lost_receivers", of_sender(&Sender::lost_receivers),
                   "How many have died since it opened.")
      .def_prop_ro("last_mark", of_sender(&Sender::last_mark))
      .def_prop_ro("joined_cut_off_stream", of_sender(&Sender::joined_cut_off_stream),
                   "Whether the stream had already lost a sender when this one opened.");
}

}  // namespace shmbroker::python
