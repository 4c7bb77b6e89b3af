#include "output_file.hpp"
#include "progress.hpp"
#include "transfer.hpp"

namespace shmctl {

int recv(const TransferArguments& arguments) {
  using namespace shmbroker;
  OutputFile output(arguments.file);
  TransferSession session(arguments, "recv");
  Receiver in = session->receiver(arguments.channel, arguments.channel_options);
  Progress progress("received", std::nullopt);
  progress.announce("waiting for a sender");
  progress.start();
  for (;;) {
    const Result<Message> message = in.receive();
    check_signals();
    if (message.status() == Status::end_of_stream) break;
    if (!message) {
      throw std::runtime_error("session " + quote(arguments.session) + ": channel " +
                               quote(arguments.channel) + ": the sender died or failed (peer_lost) after " +
                               format_size(progress.bytes()) +
                               ", so the transfer is incomplete; start both sides again");
    }
    if (progress.bytes() == 0) progress.start();
    output.write(message->bytes());
    progress.add(message->size());
  }
  output.finish();
  progress.finish();
  return 0;
}

}  // namespace shmctl
