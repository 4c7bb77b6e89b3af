// A receiver in shared memory, of any pattern. It waits, reports marks and the end of a stream, and leaves
// the rest to three parts: InLinks knows where handles come from, Delivery what is delivered, and Pacer when
// to look.
#pragma once

#include <optional>
#include <span>

#include "client/base/impls.hpp"
#include "client/channel/in_links.hpp"
#include "client/channel/mark_watch.hpp"
#include "client/member/on_endpoint.hpp"

namespace shmbroker::detail {

class LinkReceiver final : public OnEndpoint<ReceiverImpl> {
 public:
  LinkReceiver(Client& client, const Opening& opening, Wait wait, Framing framing);

  Status receive(std::span<Message> messages, Timeout timeout, std::size_t& count) override;
  Status receive_one(Message& message, Timeout timeout) override;
  int fd() override;
  bool reply(Message& message) override;
  [[nodiscard]] Pattern pattern() const override { return endpoint_.opened().pattern; }
  [[nodiscard]] std::uint64_t missed() override {
    if (endpoint_.opened().is_side_tap) links_.note_skipped();
    return delivery_.missed();
  }
  std::size_t senders() override;
  [[nodiscard]] std::uint64_t last_mark() const override { return marks_.last_mark(); }
  [[nodiscard]] std::optional<Clock::time_point> last_sent() const override { return delivery_.last_sent(); }
  [[nodiscard]] std::size_t lost_receivers() const override { return endpoint_.slot().lost_in_stream.load(); }
  bool is_ready(Look look) override;

 private:
  /// The descriptor that fd() gives.
  enum class Descriptor : std::uint8_t {
    unused,    // the user has not asked for it
    unknown,   // a wait may have made it quiet
    readable,  // we have made it so
  };

  Status receive_plain(Message& message, Timeout timeout);
  Status wait(std::span<Message> messages, Timeout timeout, std::size_t& count);
  Status salvage(std::span<Message> messages, std::size_t& count);
  [[nodiscard]] std::optional<proto::Stream> unreported_end() const;
  std::optional<Status> report_end();
  /// A mark, or else the end.
  std::optional<Status> report_boundary();
  [[nodiscard]] bool is_blind() const;
  void begin_call();
  std::size_t take_retained(std::span<Message> messages);
  void make_readable();
  void note_possible_sleep();

  // The entries of that link before `run_end_` are published. Any other call sets it to 0.
  InLink* run_link_ = nullptr;
  std::uint64_t run_end_ = 0;
  Pacer pacer_;
  Descriptor descriptor_ = Descriptor::unused;
  Delivery delivery_;
  MarkWatch marks_;
  InLinks links_;
  std::vector<Message> retained_;  // they come first, from the back
};

}  // namespace shmbroker::detail
