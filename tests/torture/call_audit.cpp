#include "call_audit.hpp"

#include <shmbroker/result.hpp>

namespace torture {

void CallAudit::apply(const Record& record) {
  if (record.channel != Channel::calls) return;
  switch (record.event) {
    case Event::asking:
      calls_[record.name].requester = record.worker;
      calls_[record.name].began = replay_.now();
      break;
    case Event::received:
      if (record.value != 0) replay_.fault("the request or reply ", record.name, " has redeliveries");
      arrive(record.worker, record.name);
      break;
    case Event::replying:
      calls_[record.name].is_replying = true;
      break;
    case Event::replied:
      calls_[record.name].is_delivered = record.value == 1;
      compare_ends(record.name, calls_[record.name]);
      break;
    case Event::asked:
      end(record.name, calls_[record.name], record.value);
      break;
    default:
      break;
  }
}

void CallAudit::arrive(WorkerId worker, Name name) {
  Call& call = calls_[name];
  if (replay_.life(worker).role == Role::server) {
    if (call.requester == 0) replay_.fault(replay_.who(worker), " got request ", name, ", which nobody made");
    if (call.server != 0) {
      replay_.fault("request ", name, " came twice: to ", replay_.who(call.server), " and to ",
                    replay_.who(worker));
    }
    call.server = worker;
  } else if (call.requester != worker || !call.is_replying) {
    replay_.fault(replay_.who(worker), " got reply ", name, ", which nobody gave to it");
  }
}

void CallAudit::end(Name name, Call& call, std::uint32_t status) {
  using shmbroker::Status;
  const auto outcome = static_cast<Status>(status);
  call.is_answered = outcome == Status::ok;
  compare_ends(name, call);
  if (outcome == Status::ok) ++replay_.totals.replies;
  const bool may_have_lost_server =
      replay_.had_handover(Channel::calls, call.began) || replay_.was_deserted(Channel::calls, call.began);
  const bool has_reason = outcome == Status::ok || outcome == Status::timeout ||
                          (outcome == Status::peer_lost && may_have_lost_server);
  if (!has_reason) {
    replay_.fault("request ", name, " of ", replay_.who(call.requester), " failed with status ", status,
                  " for no reason");
  }
}

void CallAudit::compare_ends(Name name, const Call& call) {
  if (!call.is_delivered || !call.is_answered || *call.is_delivered == *call.is_answered) return;
  replay_.fault(replay_.who(call.server), " and ", replay_.who(call.requester), " disagree on whether reply ",
                name, " was delivered");
}

}  // namespace torture
