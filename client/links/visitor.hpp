// How a receiver that balances gets at the links of its rivals: the channel's other receivers that do.
//
// It holds no end of those. While it visits one, it says so in its slot, and the daemon keeps the link. A
// visit lasts until the receiver comes back for more, so it holds the end of a stream back as its own links
// do.
#pragma once

#include <optional>
#include <vector>

#include "client/links/fronts.hpp"
#include "client/links/in_link.hpp"

namespace shmbroker::detail {

class Visitor {
 public:
  explicit Visitor(Endpoint& endpoint) : endpoint_(endpoint) {}
  Visitor(const Visitor&) = delete;
  Visitor& operator=(const Visitor&) = delete;
  ~Visitor() { leave(); }

  /// After the daemon has changed the endpoint's slot, or the receiver its era.
  void note_change(std::uint64_t era) {
    is_stale_ = true;
    era_ = era;
  }

  /// Whether a message waits for a rival. If none does, the visit ends.
  bool has_entry();
  /// Visits the next link in turn that has an entry, or ends the visit and gives null.
  InLink* visit_next();
  /// As consider_front, for each link of its rivals.
  void consider_fronts(std::optional<Front>& eldest);
  /// Visits one of those, or gives null if it has been closed.
  InLink* visit(proto::LinkId link);
  void leave() noexcept;
  /// Null between visits.
  [[nodiscard]] InLink* visited() { return visited_ ? &*visited_ : nullptr; }

 private:
  struct Host {
    proto::Journal journal;
    proto::OpenLink open;

    [[nodiscard]] bool is_open() const { return journal.slot().open.load() == open.pack(); }
    [[nodiscard]] bool has_entry() const { return is_open() && !journal.is_drained(); }
  };

  void find_hosts();
  InLink* move_to(const Host& host);

  Endpoint& endpoint_;
  std::vector<Host> hosts_;
  std::size_t turn_ = 0;
  std::uint64_t era_ = 0;  // it visits no link of a later one
  bool is_stale_ = true;
  std::optional<InLink> visited_;
};

}  // namespace shmbroker::detail
