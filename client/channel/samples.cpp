#include "client/channel/samples.hpp"

#include "client/memory/parts.hpp"
#include "client/memory/sharing.hpp"

namespace shmbroker::detail {
namespace {

Status copy_bytes(Pool& pool, std::span<const std::byte> bytes, Deadline& deadline, Message& copy) {
  const Status status = pool.allocate(bytes.size(), deadline, copy);
  if (status != Status::ok) return status;
  std::ranges::copy(bytes, copy.writable().begin());
  pool.endpoint().client().count_copy(bytes.size());
  return status;
}

Status copy_message(Pool& pool, const Message& message, Deadline& deadline, Message& copy) {
  if (message.part_count() == 1) return copy_bytes(pool, message.bytes(), deadline, copy);
  std::vector<Message> parts;
  for (const std::span<const std::byte> bytes : message.parts()) {
    if (const Status status = copy_bytes(pool, bytes, deadline, parts.emplace_back()); status != Status::ok)
      return status;
  }
  return join(pool, parts, deadline, copy);
}

/// Makes `sample` the message or a copy, ready for one reference for each tap. It stays null, with
/// Status::ok, if there can be no copy however long this waits.
Status prepare_sample(Pool& pool, const Message& message, std::size_t taps, Deadline& deadline, Message& copy,
                      const Message*& sample) try {
  const Client& client = pool.endpoint().client();
  if (pool.endpoint().opened().pattern != Pattern::broadcast && !MessageAccess::has(message, proto::frozen)) {
    const bool is_in_segment = !MessageAccess::has(message, proto::regional);
    if (client.is_read_only() || !pool.could_hold(message.total_size(), is_in_segment ? 2 : 1))
      return Status::ok;
    if (const Status status = copy_message(pool, message, deadline, copy); status != Status::ok)
      return status;
  }
  const Message& shared = copy ? copy : message;
  const Owing owing = if_daemon_can(client, Owing::bundles);
  const Status status = pool.take_blanks(taps + blanks_to_prepare(shared, owing), deadline);
  if (status != Status::ok) return status;
  prepare_to_share(pool, shared, owing);
  sample = &shared;
  return status;
} catch (const Error& error) {
  if (error.errc() != Errc::too_large && error.errc() != Errc::limit_exceeded) throw;
  return Status::ok;
}

}  // namespace

Status show_to_taps(TapLinks& taps, Pool& pool, std::span<Message>& run, Deadline& deadline) {
  const std::size_t unwanted = taps.count_unwanted(run.size());
  run = run.first(std::max<std::size_t>(unwanted, 1));
  if (unwanted != 0) {
    taps.pass(unwanted);
    return Status::ok;
  }
  Endpoint& endpoint = pool.endpoint();
  if (!taps.have_room()) {
    const Status status =
        endpoint.wait(proto::Activity::room, deadline, 16, [&](Look) { return taps.have_room(); });
    if (status != Status::ok) return status;
  }

  const bool is_owed =
      std::ranges::any_of(taps.all(), [](TapLink& tap) { return !tap.is_lossy() && tap.wants_next(); });
  const std::size_t blanks = pool.blanks().size();
  const Pool::Modesty modesty(pool, !is_owed);
  Message copy;
  const Message* sample = nullptr;
  const Status status = prepare_sample(pool, run.front(), taps.all().size(), deadline, copy, sample);
  if (status != Status::ok && is_owed) return status;
  for (TapLink& tap : taps.all()) {
    if (sample == nullptr || !tap.wants_next()) {
      tap.pass(1);
      continue;
    }
    const proto::Extras extras = MessageAccess::extras(*sample);
    tap.publish(endpoint.client(), add_reference(pool, *sample, extras), extras,
                endpoint.slot().messages.load(proto::relaxed));
  }
  pool.give_back_blanks(blanks);
  return Status::ok;
}

}  // namespace shmbroker::detail
