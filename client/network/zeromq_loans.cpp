#include "client/network/zeromq_loans.hpp"

#include <zmq.h>

namespace shmbroker::detail {
namespace {

/// Longer than TCP delays an acknowledgement. A peer that has taken nothing for this long was not about to.
constexpr std::chrono::milliseconds kernel_stall{250};

/// A message whose frames libzmq has.
struct Loan {
  Message message;
  std::shared_ptr<std::atomic<std::size_t>> out;
  std::atomic<std::size_t> holders{1};

  static void give_back(void* /*data*/, void* hint) {
    auto* loan = static_cast<Loan*>(hint);
    // It pairs with the increment in send_frames. ThreadSanitizer cannot see the order that libzmq's queue
    // gives.
    static_cast<void>(loan->holders.load(std::memory_order_acquire));
    if (loan->holders.fetch_sub(1) != 1) return;
    --*loan->out;
    delete loan;
  }
};

/// How many of its frames libzmq took.
std::size_t send_frames(void* socket, Loan& loan) {
  const std::size_t count = loan.message.part_count();
  std::size_t taken = 0;
  for (std::size_t index = 0; const std::span<const std::byte> part : loan.message.parts()) {
    zmq_msg_t frame;
    if (zmq_msg_init_data(&frame, const_cast<std::byte*>(part.data()), part.size(), Loan::give_back, &loan) !=
        0)
      throw std::bad_alloc();
    ++loan.holders;
    const int flags = ZMQ_DONTWAIT | (++index < count ? ZMQ_SNDMORE : 0);
    if (os::restarting([&] { return zmq_msg_send(&frame, socket, flags); }) >= 0) {
      ++taken;
      continue;
    }
    zmq_msg_close(&frame);
    if (taken == 0) break;
  }
  return taken;
}

}  // namespace

bool ZeromqLoans::lend(void* socket, Message& message) {
  const std::size_t count = message.part_count();
  auto* loan = new Loan{std::move(message), out_};
  ++*out_;
  const std::size_t taken = send_frames(socket, *loan);
  if (taken == 0) message = std::move(loan->message);
  if (taken != 0 && taken != count) ++lost_;  // its peer left between two frames
  Loan::give_back(nullptr, loan);
  return taken != 0;
}

void ZeromqLoans::note_kernel(std::uint64_t bytes) {
  last_look_ = os::Clock::now();
  if (std::exchange(in_kernel_, bytes) != bytes) last_progress_ = last_look_;
}

void ZeromqLoans::note_departure(bool keeps_queue, bool is_stranded) {
  const std::uint64_t queued = out_->load();
  // An ipc socket forgets its bytes with its peer. They may have been taken since the last look, so they
  // count only if they were stuck until now.
  const bool was_stuck = in_kernel_ != 0 && last_look_ - last_progress_ >= kernel_stall &&
                         os::Clock::now() - last_look_ < kernel_stall;
  lost_ += std::max<std::uint64_t>(keeps_queue ? 0 : queued, queued != 0 || was_stuck || is_stranded ? 1 : 0);
  in_kernel_ = 0;
}

}  // namespace shmbroker::detail
