#include <cstring>

#include <shmbroker/shmbroker.hpp>

#include "drivers.hpp"

namespace bench {
namespace {

using namespace shmbroker;

class ShmbrokerPort {
 public:
  ShmbrokerPort(const Setup& setup, const ChannelOptions& options) : size_(setup.size), link_(options.link) {
    if (setup.receives()) in_ = session_.receiver(setup.first ? "back" : "forth", options);
    if (setup.sends()) {
      out_ = session_.sender(setup.first ? "forth" : "back", options);
      // The memory of a full queue, up front, as iceoryx has its pools.
      std::vector<Message> queue(setup.measure == Measure::rate ? options.capacity.value_or(1024) + 2 : 2);
      out_.allocate_batch(size_, queue);
      out_.wait_for_receivers(1);
    }
  }

  void send(std::uint64_t number) {
    Message message = out_.allocate(size_);
    std::memcpy(message.writable().data(), &number, sizeof number);
    out_.send(std::move(message));
  }

  std::uint64_t receive() {
    std::uint64_t number = 0;
    std::memcpy(&number, in_.receive().value().bytes().data(), sizeof number);
    // A link that cannot connect falls back on its journal, which is not what this is to measure.
    if (number == last_number && link_ == Link::zeromq &&
        session_.counter(Counter::zeromq_handles) < received_ / 2) {
      throw std::runtime_error("most handles did not come by ZeroMQ");
    }
    ++received_;
    return number;
  }

 private:
  std::size_t size_;
  std::optional<Link> link_;
  std::uint64_t received_ = 0;
  Session session_ = Session::open("shmbench");
  Sender out_;
  Receiver in_;
};

}  // namespace

double shmbroker_link(Setup setup, const ChannelOptions& options) {
  return drive<ShmbrokerPort>(setup, options);
}

}  // namespace bench
