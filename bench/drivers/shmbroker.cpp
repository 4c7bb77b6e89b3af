// Messages on a queue: plain ones, batches, frames of many parts, and through a stage that forwards.
#include "drivers/port.hpp"

namespace bench {
namespace {

using namespace shmbroker;

constexpr std::size_t batch_size = 64;

class QueuePort {
 public:
  QueuePort(const Setup& setup, const ChannelOptions& options, std::size_t idle_senders = 0)
      : size_(setup.size), needs_frames_(options.framing == Framing::every_handle && setup.receives()) {
    if (setup.receives())
      in_ = session_.receiver(setup.first() ? "back" : "forth", with_depth(options, setup));
    if (!setup.sends()) return;
    while (idle_.size() < idle_senders) idle_.push_back(session_.sender("forth", with_depth(options, setup)));
    out_ = session_.sender(setup.first() ? "forth" : "back", with_depth(options, setup));
    warm_up(out_, size_, setup.measure == Measure::rate ? setup.depth + 2 : 2);
    out_.wait_for_receivers(1);
  }

  void send(std::uint64_t number) { send_number(out_, size_, number); }
  std::uint64_t receive() { return number_in(in_.receive().value()); }

  /// A link that cannot connect falls back on its journal, which is not what this is to measure.
  Figures report() {
    const std::uint64_t framed = session_.counter(Counter::zeromq_handles);
    if (needs_frames_ && ++slices_ > 1 && framed == framed_)
      throw std::runtime_error("no handle came by ZeroMQ");
    framed_ = framed;
    return {};
  }

 protected:
  std::size_t size_;
  Session session_ = open_session();
  Sender out_;
  Receiver in_;

 private:
  std::vector<Sender> idle_;
  bool needs_frames_;
  int slices_ = 0;
  std::uint64_t framed_ = 0;
};

class TappedPort : public QueuePort {
 public:
  TappedPort(const Setup& setup, const ChannelOptions& options, std::optional<std::size_t> every)
      : QueuePort(setup, options), every_(every.value_or(SIZE_MAX)), left_(every_) {
    if (setup.receives()) tap_ = session_.receiver("forth", {.tap = true, .every = every});
  }

  std::uint64_t receive() {
    if (--left_ == 0) {
      left_ = every_;
      static_cast<void>(tap_.try_receive(Seconds(0)));
    }
    return QueuePort::receive();
  }

 private:
  Receiver tap_;
  std::size_t every_;
  std::size_t left_;
};

class BatchPort : public QueuePort {
 public:
  using QueuePort::QueuePort;

  void send(std::uint64_t number) {
    if (next_ == 0) out_.allocate_batch(size_, batch_);
    put_number(batch_[next_++].writable().data(), number);
    if (next_ == batch_.size() || number == last_number)
      out_.send_batch(std::span(batch_).first(std::exchange(next_, 0)));
  }

  std::uint64_t receive() {
    if (next_ == count_) {
      count_ = in_.receive_batch(batch_).value();  // which releases the batch before
      next_ = 0;
    }
    return number_in(batch_[next_++]);
  }

 private:
  std::array<Message, batch_size> batch_;
  std::size_t next_ = 0;
  std::size_t count_ = 0;
};

/// Each number is one part. Headers and payloads come in turn, and every part is written and read.
class FramePort : public QueuePort {
 public:
  FramePort(const Setup& setup, const ChannelOptions& options, bool splits)
      : QueuePort(setup, options), splits_(splits) {}

  void send(std::uint64_t number) {
    Message& part = parts_[next_] = out_.allocate(next_ % 2 == 0 ? header_size : size_);
    put_number(part.writable().data(), number);
    if (++next_ == parts_.size() || number == last_number)
      out_.send(Message::join(std::span(parts_).first(std::exchange(next_, 0))));
  }

  std::uint64_t receive() {
    if (next_ == count_) read_frame();
    return numbers_[next_++];
  }

 private:
  static constexpr std::size_t header_size = 128;

  void read_frame() {
    Message frame = in_.receive().value();
    next_ = count_ = 0;
    if (!splits_) {
      for (const std::span<const std::byte> part : frame.parts()) numbers_[count_++] = number_at(part.data());
      return;
    }
    const std::span<Message> parts = std::span(parts_).first(frame.part_count());
    frame.split(parts);
    for (Message& part : parts) {
      numbers_[count_++] = number_in(part);
      part.reset();
    }
  }

  bool splits_;
  std::array<Message, batch_size> parts_;
  std::array<std::uint64_t, batch_size> numbers_{};
  std::size_t next_ = 0;
  std::size_t count_ = 0;
};

/// Reads each number, as the other sides do, and sends the message on.
void forward(const Setup& setup, const ChannelOptions& options) {
  Session session = open_session();
  Receiver in = session.receiver("forth", with_depth(options, setup));
  Sender out = session.sender("on", with_depth(options, setup));
  serve([&] {
    for (std::uint64_t number = 0; number != last_number;) {
      Message message = in.receive().value();
      number = number_in(message);
      out.send(std::move(message));
    }
    return Figures{};
  });
}

class LastStagePort {
 public:
  LastStagePort(const Setup& setup, const ChannelOptions& options)
      : in_(session_.receiver("on", with_depth(options, setup))) {}

  static void send(std::uint64_t /*number*/) {}
  std::uint64_t receive() { return number_in(in_.receive().value()); }

 private:
  Session session_ = open_session();
  Receiver in_;
};

}  // namespace

Driver in_frames(const ChannelOptions& options, bool splits) { return drive<FramePort>(options, splits); }

Driver forwarded(const ChannelOptions& options) {
  return [=](const Setup& setup) {
    if (setup.side == 2) return forward(setup, options);
    (setup.first() ? one_by_one(options) : drive<LastStagePort>(options))(setup);
  };
}

Driver one_by_one(const ChannelOptions& options, std::size_t idle_senders) {
  return drive<QueuePort>(options, idle_senders);
}

Driver tapped(const ChannelOptions& options, std::optional<std::size_t> every) {
  return drive<TappedPort>(options, every);
}

Driver in_batches(const ChannelOptions& options) { return drive<BatchPort>(options); }

}  // namespace bench
