#include "client/api/delays.hpp"

#include "client/links/stopwatch.hpp"
#include "proto/latency.hpp"

namespace shmbroker::detail {
namespace {

constexpr std::chrono::seconds stall_time{2};

}  // namespace

std::chrono::duration<double> age_in_queue(proto::Control control, proto::LinkId link,
                                           const proto::Ticket& ticket) {
  const auto journal = proto::Journal::find(control, link);
  const std::uint64_t timing = journal && journal->is_published(ticket)
                                   ? journal->entry(proto::journal_place(ticket)).address.load(proto::relaxed)
                                   : 0;
  if (proto::Timing::is_in(timing)) {
    const auto age = static_cast<std::int64_t>(nanoseconds_now() - proto::Timing::unpack(timing).nanoseconds);
    return std::chrono::nanoseconds(std::max<std::int64_t>(age, 0));
  }
  const auto ticks = static_cast<std::int32_t>(control.header().clock.load(proto::relaxed) -
                                               ticket.since.load(proto::relaxed));
  return std::chrono::seconds(std::max(ticks, 1) - 1);
}

void add_delays(ChannelInfo& channel, const proto::ChannelFacts& facts, proto::Control control) {
  channel.is_stalled =
      channel.oldest_queued >= stall_time && std::chrono::milliseconds(facts.standstill_ms) >= stall_time;
  if (facts.gauge == 0) return;
  const auto p50 = proto::quantile_of(control.gauge(facts.gauge - 1), 0.5);
  const auto p99 = proto::quantile_of(control.gauge(facts.gauge - 1), 0.99);
  using Nanoseconds = std::chrono::duration<double, std::nano>;
  if (p50 && p99) channel.latency = Latency{Nanoseconds(*p50), Nanoseconds(std::max(*p50, *p99))};
}

}  // namespace shmbroker::detail
