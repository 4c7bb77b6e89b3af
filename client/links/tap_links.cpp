#include "client/links/tap_links.hpp"

#include "client/links/stopwatch.hpp"

namespace shmbroker::detail {
namespace {

/// A link to a tap is full once it holds this much.
constexpr std::uint64_t most_tapped_bytes = std::uint64_t{256} << 20U;

}  // namespace

TapLink::TapLink(HeldEnd end, const proto::Journal& journal, std::uint64_t sent)
    : end_(std::move(end)),
      writer_(journal),
      is_lossy_(journal.slot().lossy.load(proto::relaxed) != 0),
      every_(std::max(journal.slot().every.load(proto::relaxed), 1U)),
      until_next_((every_ - sent % every_) % every_),
      bytes_before_(std::bit_ceil(journal.capacity())) {}

bool TapLink::has_room() {
  const std::uint64_t queued = writer_.queued();
  if (queued == writer_.journal().capacity()) return false;
  return queued == 0 ||
         bytes_ - bytes_before_[(writer_.head() - queued) & (bytes_before_.size() - 1)] < most_tapped_bytes;
}

std::size_t TapLink::count_unwanted(std::size_t most) {
  return until_next_ >= most || (is_lossy_ ? !has_room() : end_.is_closing()) ? most : until_next_;
}

void TapLink::pass(std::uint64_t count) {
  if (count <= until_next_) {
    until_next_ -= count;
    return;
  }
  const std::uint64_t after_turn = count - until_next_ - 1;
  const std::uint64_t more_turns = after_turn < every_ ? 0 : after_turn / std::max<std::uint64_t>(every_, 1);
  until_next_ = every_ - 1 - (after_turn - more_turns * every_);
  count_missed(1 + more_turns);
}

void TapLink::count_missed(std::uint64_t count) const {
  proto::Word64& skipped = writer_.journal().slot().skipped;
  skipped.store(skipped.load(proto::relaxed) + count, proto::relaxed);
}

void TapLink::publish(Client& client, proto::Handle reference, proto::Extras extras, std::uint64_t order) {
  bytes_before_[writer_.head() & (bytes_before_.size() - 1)] = std::exchange(bytes_, bytes_ + extras.size);
  until_next_ = every_ - 1;
  writer_.publish(reference, extras, order, {client.clock(), proto::Timing{nanoseconds_now()}.pack()});
  proto::fence();  // pairs with the tap's after it posts a notice
  end_.wake_other(client);
}

std::size_t TapLinks::let_go_of_closed(proto::Control control) {
  return std::erase_if(links_, [&](TapLink& link) {
    if (!link.end().is_closing()) return false;
    link.end().let_go(control);
    return true;
  });
}

bool TapLinks::have_room() {
  return std::ranges::none_of(
      links_, [](TapLink& link) { return !link.is_lossy() && link.wants_next() && !link.has_room(); });
}

std::size_t TapLinks::count_unwanted(std::size_t most) {
  for (TapLink& link : links_) most = link.count_unwanted(most);
  return most;
}

void TapLinks::pass(std::uint64_t count) {
  for (TapLink& link : links_) link.pass(count);
}

bool TapLinks::pass_if_unwanted() {
  if (count_unwanted(1) == 0) return false;
  pass(1);
  return true;
}

}  // namespace shmbroker::detail
