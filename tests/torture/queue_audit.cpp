#include "queue_audit.hpp"

#include <algorithm>
#include <utility>

namespace torture {

void QueueAudit::apply(const Record& record) {
  if (record.channel != channel_) return;
  if (record.event == Event::sending) announce(record.worker, record.name);
  if (record.event == Event::sent) {
    std::vector<Name>& names = open_sends_[record.worker];
    for (const Name name : names) passages_.at(name).is_due = true;
    names.clear();
  }
  if (record.event == Event::received) {
    arrive(record.worker, record.name);
    check_receipt(record);
    if (channel_ == Channel::relayed) ++replay_.totals.consumed;
  }
}

void QueueAudit::announce(WorkerId sender, Name name) {
  Passage& passage = passages_.at(name);
  if (passage.sender != 0) {
    replay_.fault("message ", name, " was sent twice on ", title(channel_), ": by ",
                  replay_.who(passage.sender), " and by ", replay_.who(sender));
  }
  passage.sender = sender;
  passage.announced = replay_.now();
  open_sends_[sender].push_back(name);
}

void QueueAudit::arrive(WorkerId receiver, Name name) {
  Passage& passage = passages_.at(name);
  if (passage.sender == 0) {
    replay_.fault("message ", name, " came to ", replay_.who(receiver), ", and nobody had sent it on ",
                  title(channel_));
  }
  if (passage.receiver != 0) {
    replay_.fault("message ", name, " came twice on ", title(channel_), ": to ",
                  replay_.who(passage.receiver), " and to ", replay_.who(receiver));
  }
  passage.receiver = receiver;
}

void QueueAudit::check_receipt(const Record& record) {
  const Passage& passage = passages_.at(record.name);
  if (record.value != passage.redeliveries) {
    replay_.fault("message ", record.name, " came to ", replay_.who(record.worker),
                  " with the wrong number of redeliveries: ", record.value, " for ", passage.redeliveries);
  }
  if (passage.redeliveries != 0 || passage.sender == 0) return;  // a redelivery may come out of order
  Latest& latest = latest_[{record.worker, passage.sender}];
  if (passage.announced < latest.announced) {
    ++replay_.totals.overtaken;
    if (!replay_.life(record.worker).balances && !replay_.had_handover(channel_, latest.call_began)) {
      replay_.fault("message ", record.name, " came out of order on ", title(channel_), ": ",
                    replay_.who(passage.sender), " sent it before ", latest.name, ", and ",
                    replay_.who(record.worker), " got it after");
    }
  }
  latest = {record.name, passage.announced, replay_.life(record.worker).call_began};
}

bool QueueAudit::orphan(Name name) {
  Passage& passage = passages_.at(name);
  if (passage.redeliveries == redeliveries_allowed(channel_)) return false;
  ++passage.redeliveries;
  passage.dead_receiver = std::exchange(passage.receiver, 0);
  passage.is_due = true;
  return true;
}

void QueueAudit::kill_forwarder(WorkerId sender, const std::vector<Name>& still_owed) {
  // What it no longer owes, it has sent.
  for (const Name name : std::exchange(open_sends_[sender], {})) {
    Passage& passage = passages_.at(name);
    passage.is_due = true;
    if (std::ranges::count(still_owed, name) == 0) continue;
    if (passage.receiver != 0) {
      replay_.fault("message ", name, " came to ", replay_.who(passage.receiver), ", and yet ",
                    replay_.who(sender), " died owing it");
    }
    passage = {};
  }
}

void QueueAudit::finish() {
  // A send that its producer was killed in may be delivered or freed. But a batch goes in order, so what came
  // before a message that arrived was sent too.
  for (auto& [sender, names] : open_sends_) {
    std::ranges::reverse(names);
    bool was_sent = false;
    for (const Name name : names) {
      Passage& passage = passages_.at(name);
      was_sent = was_sent || passage.is_due || passage.receiver != 0;
      passage.is_due = was_sent;
    }
  }
  for (Name name = 0; name < passages_.size(); ++name) {
    const Passage& passage = passages_[name];
    if (!passage.is_due || passage.receiver != 0) continue;
    if (passage.dead_receiver != 0) {
      replay_.fault("message ", name, " was not redelivered after the death of ",
                    replay_.who(passage.dead_receiver));
    } else {
      replay_.fault("message ", name, " never arrived on ", title(channel_), ": ",
                    replay_.who(passage.sender), " sent it, and no killed worker held it");
    }
  }
}

}  // namespace torture
