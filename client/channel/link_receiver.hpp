// A receiver in shared memory, of any pattern. It waits, reports the end of a stream, and leaves the rest to
// three parts: InLinks knows where handles come from, Delivery what is delivered, and Pacer when to look.
#pragma once

#include <optional>
#include <span>

#include "client/base/impls.hpp"
#include "client/channel/in_links.hpp"
#include "client/member/on_endpoint.hpp"

namespace shmbroker::detail {

class LinkReceiver final : public OnEndpoint<ReceiverImpl> {
 public:
  LinkReceiver(Client& client, const Opening& opening, Wait wait, Framing framing);

  Status receive(std::span<Message> messages, Timeout timeout, std::size_t& count) override;
  Status receive_one(Message& message, Timeout timeout) override;
  int fd() override;
  bool reply(Message& message) override { return delivery_.responder()->reply(message); }
  [[nodiscard]] Pattern pattern() const override { return endpoint_.opened().pattern; }
  [[nodiscard]] std::uint64_t missed() const override { return delivery_.missed(); }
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
  void make_readable();
  void note_possible_sleep();

  // The entries of that link before `run_end_` are published. Any other call sets it to 0.
  InLink* run_link_ = nullptr;
  std::uint64_t run_end_ = 0;
  Pacer pacer_;
  Descriptor descriptor_ = Descriptor::unused;
  Delivery delivery_;
  InLinks links_;
};

}  // namespace shmbroker::detail
