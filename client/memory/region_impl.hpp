// A region's creator. A released block stays `returned`, with its bit set in control memory, until poll()
// frees its ticket. So the tickets alone say which blocks are out, also to a later creator.
#pragma once

#include <shmbroker/region.hpp>

#include "client/member/on_endpoint.hpp"
#include "client/memory/pool.hpp"

namespace shmbroker::detail {

class RegionImpl final : public OnEndpoint<Pollable> {
 public:
  RegionImpl(Client& client, const Opening& opening, ReleaseNotice callback,
             const ProgressNotice& on_progress);

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }
  Message message(std::size_t offset, std::size_t size, std::uint64_t hint);
  std::size_t poll(Timeout timeout);
  [[nodiscard]] std::vector<ReleasedBlock> outstanding() const;

  bool is_ready(Look look) override;

 private:
  /// Calls `visit(first ticket of the word, word, its bits that are ours and set)`.
  template <class Visit>
  void each_flagged(Visit visit) const;
  [[nodiscard]] ReleasedBlock block_at(proto::TicketId id) const;
  bool gather();
  void wait(Deadline& deadline);
  /// When nothing has come back: asks the daemon for blocks that lossy receivers keep, if it may be for want
  /// of them.
  void note_vain_look(bool sleeps);

  Pool pool_;
  ReleaseNotice callback_;
  std::span<std::byte> bytes_;
  std::vector<ReleasedBlock> gathered_;
  bool in_callback_ = false;
  std::uint64_t bytes_out_ = 0;
  std::optional<Clock::time_point> next_plea_;  // since the last block went out or came back
};

}  // namespace shmbroker::detail
