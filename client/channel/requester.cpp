#include "client/channel/requester.hpp"

#include "client/memory/import.hpp"
#include "proto/calls.hpp"

namespace shmbroker::detail {

using proto::Stage;

Requester::Requester(Client& client, const Opening& opening, Wait wait)
    : QueueSender(client, opening, wait), losses_seen_(opening.opened.lost_receivers) {}

Status Requester::send(std::span<Message> /*messages*/, Timeout /*timeout*/) {
  throw_needs_request(subject());
}

Result<Message> Requester::request(Message& message, Timeout timeout) {
  MessageAccess::check_usable(message, subject(), "send");
  hang_up();  // the last call may have ended by an exception
  Deadline deadline(timeout);
  Status status = ask(message, deadline);
  if (status == Status::ok) status = await_reply(deadline);
  if (Message reply = hang_up()) return reply;
  return status == Status::ok ? Status::peer_lost : status;
}

Status Requester::ask(Message& message, Deadline& deadline) {
  const proto::Control control = endpoint_.client().control();
  const proto::EndpointId self = endpoint_.opened().endpoint;
  // It is queued only for a receiver, so that requests which time out do not pile up for nobody.
  const auto can_go = [&](Look look) {
    return is_deserted() || (endpoint_.slot().receivers.load(proto::acquire) != 0 && is_ready(look));
  };
  if (!can_go(Look::quick)) {
    if (const Status status = wait_for_room(deadline, can_go); status != Status::ok) return status;
  }
  if (is_deserted()) return Status::peer_lost;
  Import import(pool_, message);
  if (const Status status = import.make(deadline); status != Status::ok) return status;
  const std::uint32_t number = proto::call_of(control, self).number + 1;
  links_.set_order(number);
  endpoint_.slot().call.store(proto::Call{number, Stage::asked}.pack());
  proto::crash_point("call.asked");
  prefer_idle_receiver();
  std::span<Message> run(&import.message(), 1);
  return send_run(run, deadline);
}

/// Status::ok once the call is over, with a reply or without.
Status Requester::await_reply(Deadline& deadline) {
  const proto::Control control = endpoint_.client().control();
  const proto::EndpointId self = endpoint_.opened().endpoint;
  return endpoint_.wait(proto::Activity::reply, deadline, 1, [&](Look) {
    if (endpoint_.has_changed()) links_.refresh_if_due();
    return proto::call_of(control, self).stage >= Stage::answered || is_deserted();
  });
}

void Requester::prefer_idle_receiver() {
  links_.refresh_if_due();
  const std::span<OutLink> links = links_.open();
  for (std::size_t step = 0; links.size() > 1 && step < links.size(); ++step) {
    OutLink& link = links[(chosen_ + step + 1) % links.size()];
    const proto::EndpointSlot& receiver = endpoint_.client().control().endpoint(link.end.other());
    if (receiver.serving.load(proto::relaxed) == 0 && link.writer.queued() == 0) {
      chosen_ = (chosen_ + step) % links.size();
      return;
    }
  }
}

bool Requester::is_deserted() {
  const std::uint32_t losses = endpoint_.slot().lost_receivers.load(proto::acquire);
  if (endpoint_.slot().receivers.load(proto::relaxed) != 0) losses_seen_ = losses;
  return losses != losses_seen_;
}

Message Requester::hang_up() {
  Client& client = endpoint_.client();
  const proto::EndpointId self = endpoint_.opened().endpoint;
  proto::Call call = proto::call_of(client.control(), self);
  while (call.stage != Stage::answered) {
    if (call.stage == Stage::idle || proto::change_call(client.control(), self, call, {call.number}))
      return {};
    call = proto::call_of(client.control(), self);
  }
  proto::Ticket& ticket = client.control().ticket(call.subject);
  const proto::Extras extras = proto::extras_of(ticket);
  if ((extras.traits & proto::regional) != 0) map_regions_of(client, call.subject, extras);
  const proto::Handle handle{call.subject, proto::state_of(ticket).generation};
  ticket.origin.store(endpoint_.opened().channel, proto::relaxed);
  ticket.since.store(client.clock(), proto::relaxed);
  proto::Transition::take_reply(ticket, handle.generation, client.id());
  proto::crash_point("reply.taken");
  endpoint_.slot().call.store(proto::Call{call.number}.pack());
  Message reply;
  MessageAccess::fill_from_ticket(reply, endpoint_, handle, extras, !client.is_read_only());
  return reply;
}

}  // namespace shmbroker::detail
