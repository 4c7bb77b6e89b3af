#include "client/channel/responder.hpp"

#include "client/memory/allocators.hpp"
#include "client/memory/import.hpp"
#include "proto/calls.hpp"

namespace shmbroker::detail {

using proto::Stage;

bool Responder::accept(proto::EndpointId requester, const proto::Ticket& request) {
  const proto::Call served{proto::call_number(request), Stage::served, endpoint_.opened().endpoint};
  if (requester == proto::nobody ||
      !proto::change_call(endpoint_.client().control(), requester, {served.number, Stage::asked}, served))
    return false;
  proto::crash_point("call.served");
  requester_ = requester;
  call_ = served;
  endpoint_.slot().serving.store(1, proto::relaxed);
  return true;
}

bool Responder::reply(Message& message) {
  if (requester_ == proto::nobody) throw_no_request(endpoint_.subject());
  MessageAccess::check_usable(message, endpoint_.subject(), "reply with");
  Client& client = endpoint_.client();
  if (MessageAccess::is_in(message, client)) return mail(message);
  const Allocators::Loan loan(client);
  Import import(loan.pool(), message);
  Deadline deadline(Timeout::never());
  require_ok(import.make(deadline));
  return mail(import.message());
}

bool Responder::mail(Message& message) {
  Client& client = endpoint_.client();
  client.check_fate();
  pieces_.note({&message, 1});
  const proto::Handle held = MessageAccess::handle(message);
  endpoint_.slot().serving.store(0, proto::relaxed);
  const bool delivered = proto::mail_reply(client.control(), requester_, call_, held,
                                           MessageAccess::extras(message), client.id());
  proto::crash_point("reply.committed");
  finish();
  if (!delivered) client.release({held.ticket, held.generation + 1});
  MessageAccess::forget(message, endpoint_);
  pieces_.end();
  return delivered;
}

void Responder::abandon() noexcept {
  if (requester_ == proto::nobody) [[likely]]
    return;
  endpoint_.slot().serving.store(0, proto::relaxed);
  proto::change_call(endpoint_.client().control(), requester_, call_, {call_.number, Stage::abandoned});
  finish();
}

void Responder::finish() noexcept {
  const proto::EndpointId requester = std::exchange(requester_, proto::nobody);
  const proto::Bell bell =
      proto::Sleeper::bell_of(endpoint_.client().control().endpoint(requester).link_sleeper.load());
  os::Fd fifo;
  if (bell != proto::Bell::awake) endpoint_.client().wake(requester, bell, fifo);
}

}  // namespace shmbroker::detail
