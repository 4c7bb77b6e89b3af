#include "client/channel/link_sender.hpp"

namespace shmbroker::detail {

[[gnu::flatten]] Status LinkSender::allocate(std::size_t size, std::size_t alignment, Timeout timeout,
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
    std::span<Message> run = messages;
    if (!are_own) [[unlikely]] {
      // What lies outside this session is copied in. One by one, since a whole batch of copies may not fit.
      run = messages.first(1);
      if (const Status status = pool_.adopt(run.front(), deadline); status != Status::ok) return status;
    }
    if (endpoint_.client().is_interrupted()) [[unlikely]]
      return Status::interrupted;
    if (const Status status = make_room(run, deadline); status != Status::ok) return status;
    pass_on(run);
    messages = messages.subspan(run.size());
  }
  return Status::ok;
}

/// The same for the usual case, a queue with one receiver and room, with the rest left out.
[[gnu::flatten]] Status LinkSender::send_one(Message& message, Timeout timeout) {
  const Client& client = endpoint_.client();
  OutLink* const link = links_.sole();
  if (link == nullptr || link->writer.known_room() == 0 || MessageAccess::fields(message).client != &client ||
      client.is_interrupted()) [[unlikely]]
    return send({&message, 1}, timeout);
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

}  // namespace shmbroker::detail
