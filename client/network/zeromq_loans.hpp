// The messages that libzmq has been lent, and what a connection's end does to them.
//
// libzmq gives a frame back when it has written it and when it throws it away, and does not say which. But it
// throws the queue of a connection away only after it has announced that connection's end, and only once the
// socket has been called again. So whoever looks for such an end before each call knows what was still
// queued.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>

#include <shmbroker/message.hpp>

#include "os/fd.hpp"

namespace shmbroker::detail {

class ZeromqLoans {
 public:
  /// Empties the message, or returns false if libzmq does not take its first frame.
  bool lend(void* socket, Message& message);

  [[nodiscard]] std::size_t lent() const { return out_->load(); }
  /// In libzmq, or else 1 if the kernel has anything.
  [[nodiscard]] std::size_t unsent() const { return std::max<std::size_t>(lent(), in_kernel_ != 0 ? 1 : 0); }
  [[nodiscard]] std::uint64_t lost() const { return lost_; }

  void note_kernel(std::uint64_t bytes);
  /// `keeps_queue`: libzmq sends what it still has to the next peer.
  /// `is_stranded`: the kernel is known to have had bytes for the peer that left.
  void note_departure(bool keeps_queue, bool is_stranded);
  void note_dropped() { ++lost_; }

 private:
  std::shared_ptr<std::atomic<std::size_t>> out_ = std::make_shared<std::atomic<std::size_t>>(0);
  std::uint64_t lost_ = 0;
  std::uint64_t in_kernel_ = 0;  // bytes, at the last look
  os::Clock::time_point last_look_{};
  os::Clock::time_point last_progress_{};
};

}  // namespace shmbroker::detail
