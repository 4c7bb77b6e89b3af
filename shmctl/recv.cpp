#include "output_file.hpp"
#include "progress.hpp"
#include "transfer.hpp"

namespace shmctl {

int recv(const TransferArguments& arguments) {
  using namespace shmbroker;
  OutputFile output(arguments.file);
  TransferSession session(arguments, "recv");
  session.require_configured(arguments, arguments.channel);
  const bool configured = session->sub_channels(arguments.channel) != 0;
  Receiver in = session->receiver(arguments.channel, arguments.channel_options);
  Progress progress("received", std::nullopt);
  if (output.is_terminal()) progress.hide();  // it would overwrite the data
  progress.announce(configured && !arguments.count
                        ? "waiting for a sender (zeromq and nanomsg need endMarker=true or --count to end)"
                        : "waiting for a sender");
  progress.start();
  for (std::uint64_t messages = 0; messages != arguments.count; ++messages) {
    const Result<Message> message = in.receive();
    if (configured && message.status() == Status::interrupted) {
      throw std::runtime_error(subject_of(arguments) +
                               "stopped by a signal before the end of the stream; on zeromq and nanomsg that "
                               "needs endMarker=true at both ends, or --count");
    }
    check_signals();
    if (message.status() == Status::timeout) {
      throw std::runtime_error(subject_of(arguments) + "nothing came within rcvTimeoutMs, after " +
                               format_size(progress.bytes()) + "; see to the sender, or raise that");
    }
    if (in.missed() != 0) {
      throw std::runtime_error(
          subject_of(arguments) + "it is lossy and missed " + std::to_string(in.missed()) +
          " messages, so the transfer is incomplete; use a channel that holds its sender back");
    }
    if (message.status() == Status::end_of_stream && in.lost_receivers() == 0) break;
    if (!message) {
      const char* cause = message.status() == Status::peer_lost
                              ? "the sender died or failed (peer_lost)"
                              : "another receiver died or failed with a part of the stream";
      throw std::runtime_error(subject_of(arguments) + cause + ", so the transfer is incomplete after " +
                               format_size(progress.bytes()) + "; start both sides again" +
                               (configured ? ", with chunks within maxMessageSize" : ""));
    }
    if (progress.bytes() == 0) progress.start();
    for (const std::span<const std::byte> part : message->parts()) {
      output.write(part);
      progress.add(part.size());
    }
  }
  output.finish();
  progress.finish();
  return 0;
}

}  // namespace shmctl
