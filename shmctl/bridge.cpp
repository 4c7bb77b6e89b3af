#include <array>

#include "progress.hpp"
#include "transfer.hpp"

namespace shmctl {
namespace {

using namespace shmbroker;

/// From the first of its batches. Returns how the stream ended.
Status pass_stream(Receiver& in, Sender& out, std::span<Message> batch, Result<std::size_t> count,
                   Progress& progress) {
  for (; count; count = in.receive_batch(batch)) {
    for (const Message& message : batch.first(*count)) {
      for (const auto part : message.parts()) progress.add(part.size());
    }
    if (out.pattern() != Pattern::request) {
      out.send_batch(batch.first(*count));
    } else if (Result<Message> reply = out.request(std::move(batch.front()))) {
      in.reply(std::move(*reply));
    }
  }
  return count.status();
}

}  // namespace

int bridge(const BridgeArguments& arguments) {
  if (arguments.source.channel == arguments.target)
    throw std::runtime_error("it would bridge a channel to itself; name two");
  TransferSession session(arguments.source, "bridge");
  if (session->sub_channels(arguments.source.channel) + session->sub_channels(arguments.target) == 0)
    throw std::runtime_error(
        "the configuration names neither channel; give one with --mq-config or --channel-config");
  Progress progress("passed", std::nullopt);
  progress.start();
  Sender out = session->sender(arguments.target);
  // Both ways are open first, since the far end may connect in either order.
  Receiver in = session->receiver(
      arguments.source.channel,
      {.pattern = out.pattern() == Pattern::request ? std::optional(Pattern::request) : std::nullopt});
  std::array<Message, 64> batch;
  for (bool first = true;; first = false) {
    const Result<std::size_t> count = in.receive_batch(batch);
    check_signals();
    if (!first)
      out = session->sender(arguments.target);  // any sooner, and it would hide the last stream's end
    if (out.pattern() != Pattern::broadcast) out.wait_for_receivers(1);
    const Status end = pass_stream(in, out, batch, count, progress);
    check_signals();
    out.drain();
    end == Status::end_of_stream ? out.close() : out.abort();
    if (arguments.keep_going) continue;
    if (end != Status::end_of_stream)
      throw std::runtime_error(subject_of(arguments.source) +
                               "a sender died or failed (peer_lost), which was passed on");
    progress.finish();
    return 0;
  }
}

}  // namespace shmctl
