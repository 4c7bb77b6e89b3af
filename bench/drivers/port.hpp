// What the Ports on shmbroker have in common.
#pragma once

#include <shmbroker/shmbroker.hpp>

#include "drivers/drivers.hpp"
#include "harness/loops.hpp"

namespace bench {

inline shmbroker::Session open_session(const shmbroker::SessionOptions& options = {}) {
  return shmbroker::Session::open("shmbench", options);
}

inline shmbroker::ChannelOptions with_depth(shmbroker::ChannelOptions options, const Setup& setup) {
  options.capacity = setup.depth;
  return options;
}

/// Gets the memory of a full queue up front, as the peers have their pools.
inline void warm_up(shmbroker::Sender& out, std::size_t size, std::size_t count) {
  std::vector<shmbroker::Message> queue(count);
  out.allocate_batch(size, queue);
}

inline std::uint64_t number_in(const shmbroker::Message& message) {
  return number_at(message.bytes().data());
}

inline void send_number(shmbroker::Sender& out, std::size_t size, std::uint64_t number) {
  shmbroker::Message message = out.allocate(size);
  put_number(message.writable().data(), number);
  out.send(std::move(message));
}

}  // namespace bench
