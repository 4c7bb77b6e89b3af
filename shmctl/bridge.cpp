#include <array>
#include <iostream>

#include "progress.hpp"
#include "transfer.hpp"

namespace shmctl {
namespace {

using namespace shmbroker;
using namespace std::chrono_literals;

/// How often a wait looks for a lost receiver.
constexpr auto patience = 100ms;

class Bridge {
 public:
  Bridge(const BridgeArguments& arguments, TransferSession& session)
      : arguments_(arguments),
        session_(session),
        out_(session->sender(arguments.target)),
        serves_requests_(out_.pattern() == Pattern::request),
        in_(session->receiver(
            arguments.source.channel,
            {.pattern = serves_requests_ ? std::optional(Pattern::request) : std::nullopt})) {
    progress_.announce("passing " + describe(arguments.source.channel) + " on to " +
                       describe(arguments.target));
    progress_.start();
  }

  /// Returns what cut the stream off, or nothing.
  std::string pass_stream() {
    Result<std::size_t> count = receive();
    // Any sooner, and it would hide the end of the last stream.
    if (!std::exchange(is_open_, false)) out_ = session_->sender(arguments_.target);
    const bool awaits_receiver = out_.pattern() != Pattern::broadcast;
    bool intact = !awaits_receiver || until([&] { return out_.try_wait_for_receivers(1, patience); });
    for (; count && (intact || arguments_.keep_going); count = receive()) {
      intact = intact && pass(std::span(batch_).first(*count));
      if (!intact) out_.abort();  // the rest of this stream is dropped
      if (!intact && !arguments_.keep_going) break;
    }
    intact = intact && until([&] { return out_.try_drain(0, patience); });
    const std::uint64_t missed_before = std::exchange(missed_, in_.missed());
    const bool whole = intact && count.status() == Status::end_of_stream && missed_ == missed_before;
    whole ? out_.close() : out_.abort();
    if (whole) return out_.explain_loss();
    return intact ? "channel " + quote(arguments_.source.channel) +
                        ": a sender died or failed, or messages were missed"
                  : "channel " + quote(arguments_.target) + ": a receiver died or failed";
  }

  void finish() { progress_.finish(); }

 private:
  std::string describe(const std::string& channel) {
    return quote(channel) + (session_->sub_channels(channel) == 0 ? " (not configured, so on shmem)" : "");
  }

  Result<std::size_t> receive() {
    const Result<std::size_t> count = in_.try_receive_batch(batch_, Timeout::never());
    check_signals();
    return count;
  }

  /// False if a receiver is lost, which takes a part of the stream with it. A request fails alone.
  template <class Attempt>
  bool until(Attempt attempt) {
    for (Status status = Status::timeout;; status = attempt()) {
      check_signals();
      if (out_.pattern() == Pattern::queue && out_.lost_receivers() != 0) return false;
      if (status == Status::ok) return true;
    }
  }

  bool pass(std::span<Message> messages) {
    for (const Message& message : messages) progress_.add(message.total_size());
    if (serves_requests_) {
      if (Result<Message> reply = out_.request(std::move(messages.front()))) in_.reply(std::move(*reply));
      return true;
    }
    return until([&] {
      while (!messages.front()) messages = messages.subspan(1);
      return out_.try_send_batch(messages, patience);
    });
  }

  const BridgeArguments& arguments_;
  TransferSession& session_;
  Sender out_;
  bool is_open_ = true;
  bool serves_requests_;
  Receiver in_;
  std::uint64_t missed_ = 0;
  std::array<Message, 64> batch_;
  Progress progress_{"passed", std::nullopt};
};

}  // namespace

int bridge(const BridgeArguments& arguments) {
  if (arguments.source.channel == arguments.target)
    throw std::runtime_error("it would bridge a channel to itself; name two");
  TransferSession session(arguments.source, "bridge");
  if (session->sub_channels(arguments.source.channel) + session->sub_channels(arguments.target) == 0)
    throw std::runtime_error(
        "the configuration names neither channel; give one with --mq-config or --channel-config");
  Bridge bridge(arguments, session);
  for (;;) {
    const std::string fault = bridge.pass_stream();
    if (!fault.empty() && !arguments.keep_going)
      throw std::runtime_error(fault + ", so the stream was cut off; send it again");
    if (!fault.empty()) std::cerr << "shmctl: warning: " << fault << ", so that stream was cut off\n";
    if (!arguments.keep_going) break;
  }
  bridge.finish();
  return 0;
}

}  // namespace shmctl
