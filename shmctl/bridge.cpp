#include <array>

#include "progress.hpp"
#include "transfer.hpp"

namespace shmctl {
namespace {

using namespace shmbroker;

/// Returns how the stream ended.
Status pass_stream(Receiver& in, Sender& out, Progress& progress) {
  std::array<Message, 64> batch;
  for (;;) {
    const Result<std::size_t> count = in.receive_batch(batch);
    if (!count) return count.status();
    for (const Message& message : std::span(batch).first(*count)) {
      for (const auto part : message.parts()) progress.add(part.size());
    }
    if (out.pattern() != Pattern::request) {
      out.send_batch(std::span(batch).first(*count));
    } else if (Result<Message> reply = out.request(std::move(batch.front()))) {
      in.reply(std::move(*reply));
    }
  }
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
  for (;; out = session->sender(arguments.target)) {
    if (out.pattern() != Pattern::broadcast) out.wait_for_receivers(1);
    const Status end = pass_stream(in, out, progress);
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
