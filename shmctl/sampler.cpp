#include <cstring>
#include <thread>

#include "rate_meter.hpp"
#include "transfer.hpp"

namespace shmctl {
namespace {

using namespace shmbroker;
using Clock = std::chrono::steady_clock;

/// Numbers start at 1. The sink takes 0 for none.
void write_payload(Message& message, std::uint64_t number, bool fill) {
  const std::span<std::byte> bytes = message.writable();
  if (fill) std::memset(bytes.data(), static_cast<int>(number), bytes.size());
  if (bytes.size() >= sizeof number) std::memcpy(bytes.data(), &number, sizeof number);
}

/// Sleeps towards the time of that message, and says whether it has come.
bool is_due(Clock::time_point start, std::uint64_t index, double rate) {
  const std::chrono::duration<double> left =
      std::chrono::duration<double>(static_cast<double>(index) / rate) - (Clock::now() - start);
  if (left.count() > 0)
    std::this_thread::sleep_for(std::min<std::chrono::duration<double>>(left, RateMeter::patience));
  return left <= RateMeter::patience;
}

}  // namespace

int sampler(const RateArguments& arguments) {
  const TransferArguments& transfer = arguments.transfer;
  TransferSession session(transfer, "sampler");
  session.require_configured(transfer, transfer.channel);
  Sender out = session->sender(transfer.channel, transfer.channel_options);
  Message same = out.allocate(arguments.size);  // a size that can never fit is refused before the wait
  arguments.same ? write_payload(same, 0, true) : same.reset();
  announce("waiting for a receiver");
  if (out.try_wait_for_receivers(transfer.receivers, Timeout::never()) != Status::ok) check_signals();

  RateMeter meter(arguments);
  const Clock::time_point start = Clock::now();
  Message next;
  while (meter.goes_on() && !is_signalled()) {
    if (arguments.rate > 0 && !is_due(start, meter.messages(), arguments.rate)) continue;
    if (!next && same) next = same.share();
    if (!next) {
      next = *out.try_allocate(arguments.size, RateMeter::patience);
      if (!next) continue;
      write_payload(next, meter.messages() + 1, arguments.fill);
    }
    if (out.try_send(next, RateMeter::patience) == Status::ok) meter.add(arguments.size);
  }
  meter.finish();
  session->resume();  // on a network, closing has to wait for what is under way
  close_whole(out);
  return 0;
}

}  // namespace shmctl
