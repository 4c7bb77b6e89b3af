// An endpoint's memory: a Round for each group of sizes, and the Wants by which they grow. When a round has
// nothing free, the pool posts a Want and takes whichever comes first: the daemon's grant, or a slot of its
// own. A stream therefore goes on while the daemon is stopped or restarting.
#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "client/memory/message_access.hpp"
#include "client/memory/round.hpp"
#include "client/memory/shortage.hpp"

namespace shmbroker::detail {

class Pool {
 public:
  explicit Pool(Endpoint& endpoint);

  [[nodiscard]] Endpoint& endpoint() const { return endpoint_; }

  /// `message` is empty.
  Status allocate(std::size_t size, Deadline& deadline, Message& message) {
    if (endpoint_.client().is_interrupted()) [[unlikely]]
      return Status::interrupted;
    if (!allocate_quickly(size, message)) [[unlikely]]
      return allocate_slowly(size, deadline, message);
    return Status::ok;
  }
  /// The same if the next slot is free, and else false.
  bool allocate_next(std::size_t size, Message& message) {
    return !endpoint_.client().is_interrupted() && allocate_quickly(size, message);
  }
  Status allocate_aligned(std::size_t size, std::size_t alignment, Deadline& deadline, Message& message);

  /// Fills every element, or leaves every one empty.
  Status allocate_batch(std::size_t size, Deadline& deadline, std::span<Message> messages);

  /// Throws Errc::too_large if `count` messages of that size can never be held at once.
  void check_fits(std::size_t size, std::size_t count) const;

  /// Whether that many messages of that size can ever be held at once.
  [[nodiscard]] bool could_hold(std::uint64_t size, std::size_t count) const;

  /// Takes a bare ticket, which is pending and of no kind.
  Status take_blank(Deadline& deadline, proto::Handle& blank) {
    if (bare_.take_slot(endpoint_.client(), proto::Want::bare,
                        [&](proto::Handle handle, std::byte* /*data*/) { blank = handle; }))
      return Status::ok;
    Taken taken;
    const Status status = take_slowly_from(bare_, proto::Want::bare, deadline, taken);
    blank = taken.handle;
    return status;
  }
  /// Takes that many more or none, for next_blank(). The caller uses every one, or gives it back.
  Status take_blanks(std::size_t count, Deadline& deadline);
  void give_back_blanks(std::size_t kept = 0) noexcept {
    while (blanks_.size() > kept) endpoint_.client().release(next_blank());
  }
  /// next_blank() gives the last of them.
  [[nodiscard]] std::span<const proto::Handle> blanks() const { return blanks_; }
  proto::Handle next_blank() {
    const proto::Handle blank = blanks_.back();
    blanks_.pop_back();
    return blank;
  }

  /// While it lives, the pool takes only memory that nobody else needs, and times out rather than wait for
  /// that.
  class Modesty {
   public:
    Modesty(Pool& pool, bool is_modest) : pool_(pool) { pool.is_modest_ = is_modest; }
    Modesty(const Modesty&) = delete;
    Modesty& operator=(const Modesty&) = delete;
    ~Modesty() { pool_.is_modest_ = false; }

   private:
    Pool& pool_;
  };

  /// From now on, a Want stands after its time-out.
  void keep_asking() { keeps_asking_ = true; }
  /// Whether an allocation that has timed out should be tried again.
  bool may_allocate(std::size_t size);

  /// For memory that this endpoint can free by itself. `shed` frees a little, or returns false.
  void on_shortage(std::function<bool()> shed) { shed_ = std::move(shed); }
  [[nodiscard]] std::string explain_shortage() const { return describe_shortage(endpoint_, shortage_want_); }

  [[nodiscard]] const std::vector<Lease>& bare_leases() const { return bare_.leases(); }

 private:
  void fill(Message& message, const Taken& taken, std::size_t size) const {
    MessageAccess::fill(message, endpoint_, taken.handle, taken.data, {size, 0, taken.traits}, true);
  }

  bool allocate_quickly(std::size_t size, Message& message) {
    Client& client = endpoint_.client();
    if (size > largest_ || client.control().header().fate.load(proto::relaxed) != 0) [[unlikely]]
      return false;
    Round& round = rounds_[proto::group_of(size)];
    if (!round.is_even(size)) [[unlikely]]
      return allocate_block(round, size, message);
    return round.take_slot(client, size, [&](proto::Handle handle, std::byte* data) {
      fill(message, {handle, data}, size);
    });
  }

  [[gnu::noinline]] bool allocate_block(Round& round, std::size_t size, Message& message);
  Status allocate_all(std::size_t size, Deadline& deadline, std::span<Message> messages);
  [[gnu::noinline]] Status allocate_slowly(std::size_t size, Deadline& deadline, Message& message);
  Status take_slowly_from(Round& round, std::size_t size, Deadline& deadline, Taken& taken);
  bool take_if_spare(Round& round, std::size_t size, Taken& taken);
  void grow(Round& round, std::size_t size, Clock::duration patience);
  Status ask(Round& round, std::size_t size, Deadline& deadline, Taken& taken);
  bool search(Round& round, std::size_t size, Taken& taken) const {
    return round.search(endpoint_.client(), size, true, taken) == Round::Search::found;
  }
  void post(std::uint64_t size, proto::Urgency urgency);
  void stop_waiting(bool still_useful) noexcept;
  /// Adopts a grant. Returns whether the daemon refused the Want that stands now.
  bool read_answer();
  [[nodiscard]] bool is_answered() const { return !want_.is_for(answers_); }
  [[nodiscard]] bool is_explained() const;

  Endpoint& endpoint_;
  std::uint64_t largest_;
  std::array<Round, proto::group_count> rounds_{};
  Round bare_;
  std::vector<proto::Handle> blanks_;
  std::function<bool()> shed_;
  proto::Want want_;
  std::uint32_t answers_ = 0;
  std::uint64_t shortage_want_ = 0;  // the Want of the last allocation that had to ask
  Clock::time_point next_modest_want_{};
  bool is_modest_ = false;
  bool keeps_asking_ = false;
};

}  // namespace shmbroker::detail
