#include "client/channel/link_sender.hpp"

#include "client/channel/samples.hpp"
#include "client/memory/import.hpp"
#include "client/memory/sharing.hpp"

namespace shmbroker::detail {
namespace {

/// However short the time-out of a mark is, the daemon gets this long to make the next links.
constexpr std::chrono::milliseconds mark_grace{500};

}  // namespace

[[gnu::flatten]] Status LinkSender::allocate(std::size_t size, std::size_t alignment, Timeout timeout,
                                             Message& message) {
  if (alignment == proto::slot_alignment && pool_.allocate_next(size, message)) [[likely]]
    return Status::ok;
  return allocate_any(size, alignment, timeout, message);
}

[[gnu::noinline]] Status LinkSender::allocate_any(std::size_t size, std::size_t alignment, Timeout timeout,
                                                  Message& message) {
  Deadline deadline(timeout);
  return alignment == proto::slot_alignment ? pool_.allocate(size, deadline, message)
                                            : pool_.allocate_aligned(size, alignment, deadline, message);
}

Status LinkSender::allocate_batch(std::size_t size, Timeout timeout, std::span<Message> messages) {
  Deadline deadline(timeout);
  return pool_.allocate_batch(size, deadline, messages);
}

[[gnu::noinline]] Status LinkSender::send(std::span<Message> messages, Timeout timeout) {
  Deadline deadline(timeout);
  const bool are_own = std::ranges::all_of(messages, [&](const Message& message) {
    return MessageAccess::fields(message).client == &endpoint_.client();
  });
  if (!are_own) [[unlikely]] {
    for (const Message& message : messages) MessageAccess::check_usable(message, subject(), "send");
  }
  while (!messages.empty()) {
    // What lies outside this session is copied in. One by one, since a whole batch of copies may not fit.
    std::span<Message> run = are_own ? messages : messages.first(1);
    const Status status = are_own || MessageAccess::is_in(run.front(), endpoint_.client())
                              ? send_run(run, deadline)
                              : send_copy(run.front(), deadline);
    if (status != Status::ok) return status;
    messages = messages.subspan(run.size());
  }
  return Status::ok;
}

Status LinkSender::send_run(std::span<Message>& run, Deadline& deadline) {
  if (endpoint_.client().is_interrupted()) [[unlikely]]
    return Status::interrupted;
  TapLinks& taps = links_.taps();
  if (!taps.empty()) run = run.first(std::max<std::size_t>(taps.count_unwanted(run.size()), 1));
  Status status = make_room(run, deadline);
  if (status == Status::ok && !taps.empty()) status = serve_taps(run, deadline);
  if (status != Status::ok) return status;
  pieces_.note(run);
  pass_on(run);
  pieces_.end();
  return Status::ok;
}

[[gnu::noinline]] Status LinkSender::serve_taps(std::span<Message>& run, Deadline& deadline) try {
  const Status status = show_to_taps(links_.taps(), pool_, run, deadline);
  if (status != Status::ok) pool_.give_back_blanks();
  return status;
} catch (...) {
  pool_.give_back_blanks();
  throw;
}

Status LinkSender::send_copy(Message& message, Deadline& deadline) {
  // Room first, so that a call which times out on a full channel has copied nothing.
  if (!is_ready(Look::quick)) {
    const Status status = wait_for_room(deadline, [&](Look look) { return is_ready(look); });
    if (status != Status::ok) return status;
  }
  Import import(pool_, message);
  if (const Status status = import.make(deadline); status != Status::ok) return status;
  std::span<Message> run(&import.message(), 1);
  return send_run(run, deadline);
}

/// The same for the usual case, one receiver that has room, with the rest left out.
[[gnu::flatten]] Status LinkSender::send_one(Message& message, Timeout timeout) {
  return send_by_shortcut(message, [] {}) ? Status::ok : send_other(message, timeout);
}

[[gnu::flatten, gnu::noinline]] Status LinkSender::send_other(Message& message, Timeout timeout) {
  OutLink* const link = links_.taps().empty() ? links_.sole() : links_.sole_beside_taps();
  if (link == nullptr || !can_take_shortcut(*link, message) || !links_.taps().pass_if_unwanted())
    return send({&message, 1}, timeout);
  if (pattern() == Pattern::broadcast) freeze(message);
  links_.publish(*link, message);
  links_.announce(*link);
  return Status::ok;
}

Result<Message> LinkSender::request(Message& /*message*/, Timeout /*timeout*/) {
  throw_no_replies(subject(), pattern());
}

Status LinkSender::wait_for_receivers(std::size_t count, Timeout timeout) {
  if (endpoint_.client().is_interrupted()) return Status::interrupted;
  Deadline deadline(timeout);
  return endpoint_.wait(proto::Activity::receivers, deadline, 8,
                        [&](Look) { return endpoint_.slot().receivers.load(proto::acquire) >= count; });
}

Status LinkSender::drain(std::size_t at_most, Timeout timeout) {
  if (endpoint_.client().is_interrupted()) return Status::interrupted;
  const auto is_drained = [&](Look) { return links_.count_queued() <= at_most; };
  if (is_drained(Look::quick)) return Status::ok;
  Deadline deadline(timeout);
  return endpoint_.wait(proto::Activity::drain, deadline, 16, is_drained);
}

Status LinkSender::mark(std::uint64_t number, Timeout timeout) {
  if (pattern() == Pattern::request)
    fail(Errc::invalid_argument, subject(), "requests have no marks; use a queue");
  endpoint_.client().require_runs(subject(), "marks");
  if (endpoint_.client().is_interrupted()) return Status::interrupted;
  const auto is_answered = [&](Look) {
    links_.refresh_if_due();
    return !links_.awaits_era();
  };
  const auto may_mark = [&](Look look) { return is_answered(look) && endpoint_.slot().may_mark.load() != 0; };
  Deadline deadline(timeout);
  if (!may_mark(Look::quick)) {
    if (const Status status = endpoint_.wait(proto::Activity::room, deadline, 16, may_mark);
        status != Status::ok)
      return status;
  }
  if (endpoint_.slot().old_senders.load() != 0) {
    fail(Errc::version_mismatch, subject(),
         "another sender has the library of 1.0.0, which cannot set marks; upgrade that sender's library");
  }
  links_.ask_for_mark(last_mark_ = number);
  Deadline grace(std::max(deadline.time(), Clock::now() + mark_grace));
  static_cast<void>(endpoint_.wait(proto::Activity::room, grace, 16, is_answered));
  return Status::ok;
}

bool LinkSender::watch_memory(std::size_t size) {
  endpoint_.post_notice(endpoint_.slot().memory_sleeper, proto::Bell::fifo);
  return pool_.may_allocate(size);
}

/// What is queued will be delivered for as long as the session lasts, so there is nothing to wait for.
Shortfall LinkSender::finish(std::optional<Timeout> /*timeout*/) {
  try {
    endpoint_.client().check_daemon();
    return {};
  } catch (const Error& error) {
    const std::uint64_t queued = links_.count_known_queued();
    return queued == 0 ? Shortfall{} : Shortfall{Status::peer_lost, queued, error.what()};
  }
}

}  // namespace shmbroker::detail
