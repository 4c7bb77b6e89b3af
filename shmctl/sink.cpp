#include <cstring>

#include "rate_meter.hpp"
#include "transfer.hpp"

namespace shmctl {

int sink(const RateArguments& arguments) {
  using namespace shmbroker;
  const TransferArguments& transfer = arguments.transfer;
  TransferSession session(transfer, "sink");
  session.require_configured(transfer, transfer.channel);
  Receiver in = session->receiver(transfer.channel, transfer.channel_options);
  announce("waiting for a sender");
  Result<Message> message = in.receive();
  check_signals();

  RateMeter meter(arguments);
  std::uint64_t last = 0;
  std::uint64_t out_of_sequence = 0;
  for (; message || message.status() == Status::timeout; message = in.try_receive(RateMeter::patience)) {
    if (message) {
      std::uint64_t number = 0;
      if (message->size() >= sizeof number) std::memcpy(&number, message->bytes().data(), sizeof number);
      out_of_sequence += number != 0 && number != std::exchange(last, number) + 1 ? 1 : 0;
      std::uint64_t size = 0;
      for (const std::span<const std::byte> part : message->parts()) size += part.size();
      meter.add(size);
      message->reset();
    }
    if (!meter.goes_on()) break;
  }
  meter.finish(out_of_sequence);
  if (message.status() == Status::peer_lost)
    throw std::runtime_error(subject_of(transfer) +
                             "the sender died or failed (peer_lost); start both sides again");
  return 0;
}

}  // namespace shmctl
