// A receiver of any pattern. It stays with one link for a short run of messages, then moves to the next.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "client/channel/on_endpoint.hpp"
#include "client/channel/responder.hpp"
#include "client/links/inlet.hpp"
#include "client/links/link_end.hpp"
#include "client/links/lookahead.hpp"

namespace shmbroker::detail {

class LinkReceiver final : public OnEndpoint<ReceiverImpl> {
 public:
  LinkReceiver(Client& client, const Opening& opening, Wait wait);

  Status receive(std::span<Message> messages, Timeout timeout, std::size_t& count) override;
  Status receive_one(Message& message, Timeout timeout) override;
  int fd() override;
  bool reply(Message& message) override { return responder_->reply(message); }
  [[nodiscard]] Pattern pattern() const override { return endpoint_.opened().pattern; }
  [[nodiscard]] std::uint64_t missed() const override { return missed_; }
  [[nodiscard]] std::size_t lost_receivers() const override { return endpoint_.slot().lost_in_stream.load(); }
  bool is_ready(Look look) override;

 private:
  struct InLink {
    HeldEnd end;
    proto::JournalReader reader;
    std::uint32_t sender;       // its serial
    bool announced = false;     // frames tell of its entries, so its journal need not be polled
    bool closing = false;       // nothing more will be written
    bool has_siblings = false;  // another link here has the same sender
    Lookahead lookahead{};
  };

  Status wait(std::span<Message> messages, Timeout timeout, std::size_t& count);
  std::size_t collect(std::span<Message> messages, Look look);
  std::size_t collect_from_journals(std::span<Message> messages, bool all);
  std::size_t collect_from_frames(Inlet& inlet, std::span<Message> messages);
  std::size_t read_journal(InLink& link, std::span<Message> messages);
  bool prolong_run();
  InLink& eldest_sibling(InLink& link);
  bool claim(InLink& link, proto::Parcel parcel, Message& message);
  bool claim_any(InLink& link, proto::Parcel parcel, Message& message);
  void acknowledge(InLink& link);
  bool claim_specially(InLink& link, proto::Parcel parcel);
  Status salvage(std::span<Message> messages, std::size_t& count);
  [[nodiscard]] std::optional<proto::Stream> unreported_end() const;
  std::optional<Status> report_end();
  void refresh();

  std::optional<Inlet> inlet_;
  std::optional<Responder> responder_;
  bool is_special_;  // lossy, or a responder
  bool lingers_;
  Linger linger_;
  std::uint64_t missed_ = 0;
  std::vector<InLink> links_;  // in order of id
  std::size_t current_ = 0;
  std::size_t run_ = 0;
  std::size_t unannounced_ = 0;
  Clock::time_point run_limit_{};
  std::uint32_t empty_looks_ = 0;
  std::size_t frames_first_ = 0;  // for so many more looks
  bool in_stream_ = false;        // the last message was there without a wait
  bool is_direct_ = false;        // the current link's journal is all that a receive needs
  bool link_finished_ = false;
  bool writable_ = true;
  bool watched_ = false;      // the user has the descriptor
  bool fd_readable_ = false;  // and we have made it so
};

}  // namespace shmbroker::detail
