// A receiver's place among the marks of its channel. daemon/core/marks.cpp decides when one is due.
//
// The receiver is done with a mark only when it comes back for more, or closes. If it dies before that, its
// replacement gets the mark again.
#pragma once

#include "client/links/link_end.hpp"

namespace shmbroker::detail {

class MarkWatch {
 public:
  explicit MarkWatch(Endpoint& endpoint)
      : endpoint_(endpoint),
        era_(endpoint.opened().era.value_or(any_era)),
        reported_era_(era_),
        last_mark_(endpoint.opened().last_mark) {}
  MarkWatch(const MarkWatch&) = delete;
  MarkWatch& operator=(const MarkWatch&) = delete;
  ~MarkWatch() {
    if (endpoint_.parting() == proto::Parting::closed) move_on();
  }

  /// The latest whose links the receiver may read.
  [[nodiscard]] std::uint64_t era() const { return era_; }
  [[nodiscard]] std::uint64_t last_mark() const { return last_mark_; }
  [[nodiscard]] bool is_due() const { return endpoint_.slot().due_era.load(proto::acquire) > reported_era_; }
  /// After a look at the stream: whether no mark lies before its end.
  [[nodiscard]] bool is_past_all() const {
    return era_ >= endpoint_.slot().complete_era.load(proto::relaxed);
  }

  bool report() {
    if (!is_due()) return false;
    reported_era_ = endpoint_.slot().due_era.load(proto::relaxed);
    last_mark_ = endpoint_.slot().due_mark.load(proto::relaxed);
    return true;
  }
  /// False unless a mark was reported, and the era has changed now.
  bool move_on() noexcept {
    if (era_ == reported_era_) [[likely]]
      return false;
    endpoint_.slot().era.store(era_ = reported_era_);
    endpoint_.client().report(proto::Flagged::endpoints, endpoint_.opened().endpoint);
    return true;
  }

 private:
  Endpoint& endpoint_;
  std::uint64_t era_;
  std::uint64_t reported_era_;
  std::uint64_t last_mark_;
};

}  // namespace shmbroker::detail
