#include "client/links/visitor.hpp"

namespace shmbroker::detail {

bool Visitor::has_entry() {
  if (is_stale_) find_hosts();
  if (std::ranges::any_of(hosts_, &Host::has_entry)) return true;
  leave();
  return false;
}

InLink* Visitor::visit_next() {
  if (is_stale_) find_hosts();
  for (std::size_t left = hosts_.size(); left > 0; --left) {
    if (++turn_ >= hosts_.size()) turn_ = 0;
    if (InLink* link = hosts_[turn_].has_entry() ? move_to(hosts_[turn_]) : nullptr) return link;
  }
  leave();
  return nullptr;
}

void Visitor::consider_fronts(std::optional<Front>& eldest) {
  if (is_stale_) find_hosts();
  for (const Host& host : hosts_) {
    if (host.is_open()) consider_front(host.journal, eldest);
  }
}

InLink* Visitor::visit(proto::LinkId link) {
  return move_to(*std::ranges::find(hosts_, link, [](const Host& host) { return host.journal.link(); }));
}

void Visitor::find_hosts() {
  is_stale_ = false;
  hosts_.clear();
  if (!endpoint_.opened().balances || endpoint_.slot().rivals.load(proto::relaxed) == 0) return;
  const proto::Control control = endpoint_.client().control();
  const std::uint32_t limit = std::min(control.header().link_limit.load(), proto::max_links);
  for (proto::LinkId id = 0; id < limit; ++id) {
    const auto open = proto::OpenLink::unpack(control.link(id).open.load());
    if (open.channel != endpoint_.opened().channel || control.link(id).era.load() > era_ ||
        proto::LinkEnd::unpack(control.link_ends(id).receiver.load()).endpoint == endpoint_.opened().endpoint)
      continue;
    // If the id has gone to another link since, that has another serial, and this journal is never used.
    if (const auto journal = proto::Journal::find(control, id)) hosts_.push_back({*journal, open});
  }
}

InLink* Visitor::move_to(const Host& host) {
  const proto::LinkId link = host.journal.link();
  if (visited_ && visited_->end.serial() == host.open.link_serial) {
    visited_->reader = proto::JournalReader(host.journal, true);
    return &*visited_;
  }
  leave();
  endpoint_.slot().visiting.store(link + 1, proto::relaxed);
  proto::fence();  // pairs with the daemon's after it closes the link: it sees the visit, or we see that
  proto::crash_point("visit.begun");
  visited_.emplace(InLink{HeldEnd(endpoint_.client().control().link_ends(link), &proto::LinkEnds::receiver,
                                  link, host.open.link_serial),
                          proto::JournalReader(host.journal, true), 0});
  if (!host.is_open()) leave();
  return visited();
}

void Visitor::leave() noexcept {
  if (!visited_) return;
  const Host host{visited_->reader.journal(), {endpoint_.opened().channel, visited_->end.serial()}};
  visited_.reset();
  endpoint_.slot().visiting.store(0);
  if (!host.is_open()) endpoint_.client().report(proto::Flagged::links, host.journal.link());
}

}  // namespace shmbroker::detail
