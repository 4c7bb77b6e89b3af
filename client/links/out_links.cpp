#include "client/links/out_links.hpp"

#include "proto/retention.hpp"

namespace shmbroker::detail {
namespace {

bool is_open(const OutLink& link) { return link.writer.journal().slot().open.load(proto::relaxed) != 0; }

}  // namespace

/// The writer stays in registers, and the counts are made once.
void OutLinks::publish(OutLink& link, std::span<Message> messages) {
  const Client* client = &endpoint_.client();
  const proto::Moment moment =
      link.stopwatch.moment_of(static_cast<std::uint32_t>(messages.size()), client->clock());
  if (moment.timing != 0) {
    publish(link, messages.front(), moment);
    messages = messages.subspan(1);
  }
  proto::JournalWriter writer = link.writer;
  std::uint64_t order = order_;
  std::uint64_t bytes = 0;
  std::uint32_t count = 0;
  for (; count < messages.size() && MessageAccess::fields(messages[count]).client == client; ++count) {
    Message& message = messages[count];
    const proto::Extras extras = MessageAccess::extras(message);
    writer.publish(MessageAccess::handle(message), extras, order++, {moment.clock});
    MessageAccess::empty(message);
    bytes += extras.size;
    prefetch_entry(writer);
  }
  link.writer = writer;
  order_ = order;
  published_ += count;
  endpoint_.count_messages(count, bytes);
  endpoint_.keep_references(count);
  // Those of another Session object of this process.
  for (Message& message : messages.subspan(count)) publish(link, message);
}

[[gnu::noinline]] void OutLinks::call_receiver(OutLink& link, std::size_t count) {
  Client& client = endpoint_.client();
  const proto::Journal& journal = link.writer.journal();
  const proto::Wiring wiring = link.outlet.follow(client, journal);
  const bool frames_all = wiring == proto::Wiring::accepted;
  if (frames_all) endpoint_.yield_to_zeromq();
  const bool sleeps = !frames_all && link.end.notice_sleep(client.control());
  // A frame waits for libzmq's thread, which may get no core until a real-time sender sleeps.
  if (frames_all || (sleeps && wiring == proto::Wiring::on_demand && !os::is_real_time())) {
    link.outlet.send(journal, {link.end.link(), link.end.serial(), link.writer.head() - count}, count);
  } else if (sleeps) {
    link.end.ring_bell(client);
  }
  has_woken_ = has_woken_ || sleeps;
  if (has_rivals_ && is_open(link))
    wake_rivals(count - (sleeps && link.end.reserve_sleeper(client.control()) ? 1 : 0));
}

/// Wakes a receiver that sleeps for each of `count` messages that may wait behind a busy one.
void OutLinks::wake_rivals(std::size_t count) {
  Client& client = endpoint_.client();
  for (OutLink& link : links_) {
    if (count == 0) break;
    if (!link.end.may_other_sleep() || !is_open(link) || !link.end.notice_sleep(client.control())) continue;
    link.end.ring_bell(client);
    if (link.end.reserve_sleeper(client.control())) --count;
  }
}

void OutLinks::await_waking(Deadline& deadline) {
  const auto is_any_waking = [&] {
    return std::ranges::any_of(links_, [](const OutLink& link) { return link.end.is_waking(); });
  };
  if (!std::exchange(has_woken_, false) || deadline.is_immediate() || !is_any_waking() ||
      !endpoint_.expect_work() || os::is_real_time())
    return;
  // It yields, since the receiver or libzmq's thread may need this very core. A real-time thread cannot.
  const Clock::time_point end = std::min(deadline.time(), Clock::now() + Endpoint::longest_waking);
  while (is_any_waking() && Clock::now() < end) std::this_thread::yield();
}

/// One message keeps an idle receiver working while the heir of the retired links is slow.
std::uint64_t OutLinks::narrowed_window() {
  if (links_.empty() || awaits_era_) return 0;
  std::uint64_t queued = returned_;
  for (OutLink& link : retired_) queued += link.writer.queued();
  const std::uint64_t capacity = links_.front().writer.journal().capacity();
  if (queued <= capacity) return UINT64_MAX;
  return queued < 3 * capacity ? 1 : 0;
}

std::uint64_t OutLinks::count_ahead_of(const OutLink& link) {
  std::uint64_t queued = 0;
  for (OutLink& old : retired_) queued += old.end.other() == link.end.other() ? old.writer.queued() : 0;
  return queued;
}

void OutLinks::ask_for_mark(std::uint64_t number) {
  sole_ = tapped_ = nullptr;
  awaits_era_ = true;
  endpoint_.slot().asked_mark.store(number, proto::relaxed);
  endpoint_.slot().marks_asked.store(++marks_asked_, proto::release);  // after all that was published
  endpoint_.client().report(proto::Flagged::endpoints, endpoint_.opened().endpoint);
}

std::uint64_t OutLinks::count_queued() {
  if (endpoint_.has_changed() || !retired_.empty()) refresh();
  return count_known_queued();
}

std::uint64_t OutLinks::count_known_queued() {
  std::uint64_t queued = 0;
  for (auto* links : {&links_, &retired_}) {
    for (OutLink& link : *links) queued += link.lossy ? 0 : link.writer.queued();
  }
  return queued;
}

/// Takes up the links that the daemon has offered, retires those that it has closed, and lets go of the
/// retired ones that are drained.
void OutLinks::refresh() {
  sole_ = tapped_ = nullptr;
  if (endpoint_.has_changed()) {
    endpoint_.note_change();
    if (endpoint_.client().daemon_can(proto::Capability::misses))
      returned_ = endpoint_.slot().returned.load(proto::relaxed);
    awaits_era_ = awaits_era_ && endpoint_.slot().marks_taken.load(proto::acquire) != marks_asked_;
    adopt_offered();
    const auto closing = std::stable_partition(links_.begin(), links_.end(),
                                               [](const OutLink& link) { return !link.end.is_closing(); });
    for (OutLink& link : std::span(closing, links_.end()))
      retired_.push_back({std::move(link.end), link.writer, link.lossy});
    links_.erase(closing, links_.end());
  }
  const Pattern pattern = endpoint_.opened().pattern;
  std::size_t released = taps_.let_go_of_closed(endpoint_.client().control());
  released += std::erase_if(retired_, [&](OutLink& link) {
    const bool will_be_read =
        !link.lossy && (pattern != Pattern::broadcast || link.end.other() != proto::nobody);
    if (will_be_read && link.writer.queued() != 0) return false;
    link.end.let_go(endpoint_.client().control());
    return true;
  });
  if (released != 0) endpoint_.client().ring_doorbell();
  has_rivals_ = links_.size() > 1 && pattern == Pattern::queue;
  if (links_.size() == 1 && are_unhindered() && !keeper_ && pattern != Pattern::request &&
      !links_.front().lossy)
    (taps_.empty() ? sole_ : tapped_) = links_.data();
}

void OutLinks::adopt_offered() {
  const std::uint64_t retained = keeper_ ? keeper_->head() : 0;
  attach_offered(
      endpoint_, &proto::LinkEnds::sender, any_era, [&](HeldEnd end, const proto::Journal& journal) {
        proto::LinkSlot& slot = journal.slot();
        if (slot.keeps.load(proto::relaxed) != 0) return void(keeper_.emplace(journal));
        const bool is_behind =
            proto::agree_on_start(slot, end.serial(), retained).value_or(retained) < retained;
        if (slot.every.load(proto::relaxed) == 0) {
          links_.push_back(
              {std::move(end), proto::JournalWriter(journal), slot.lossy.load(proto::relaxed) != 0});
          links_.back().is_behind = is_behind;
          if (endpoint_.is_in_order()) links_.back().stopwatch.time_all();
        } else {
          taps_.add({std::move(end), journal, endpoint_.slot().messages.load(proto::relaxed)})
              .count_missed(is_behind ? 1 : 0);
        }
      });
}

}  // namespace shmbroker::detail
