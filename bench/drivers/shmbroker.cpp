// Plain messages on a queue.
#include "drivers/port.hpp"

namespace bench {
namespace {

using namespace shmbroker;

constexpr std::size_t batch_size = 64;

class QueuePort {
 public:
  QueuePort(const Setup& setup, const ChannelOptions& options, std::size_t idle_senders = 0)
      : size_(setup.size), needs_frames_(options.link == Link::zeromq && setup.receives()) {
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

}  // namespace

Driver one_by_one(const ChannelOptions& options, std::size_t idle_senders) {
  return drive<QueuePort>(options, idle_senders);
}

Driver in_batches(const ChannelOptions& options) { return drive<BatchPort>(options); }

}  // namespace bench
