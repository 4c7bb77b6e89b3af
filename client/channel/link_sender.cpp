#include "client/channel/link_sender.hpp"

#include "client/memory/import.hpp"

namespace shmbroker::detail {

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
  if (const Status status = make_room(run, deadline); status != Status::ok) return status;
  pieces_.note(run);
  pass_on(run);
  pieces_.end();
  return Status::ok;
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
  OutLink* const link = links_.sole();
  if (link == nullptr || !can_take_shortcut(*link, message)) [[unlikely]]
    return send({&message, 1}, timeout);
  return send_by_shortcut(*link, message);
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
