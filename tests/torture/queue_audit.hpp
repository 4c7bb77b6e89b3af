// The audit of one queue. Each message whose send returned arrives once, and once more for each redelivery.
//
// A receiver cannot see which link a message came by, so order is checked on all that it gets from one
// sender. That must be in the order of sending, over its own link and inherited ones alike. The one exception
// is a step back at the time when it may have inherited a link, which can have older messages. A receiver
// that balances may step back at any time, so a third of them do not balance.
#pragma once

#include <map>
#include <vector>

#include "replay.hpp"

namespace torture {

class QueueAudit {
 public:
  QueueAudit(Replay& replay, Channel channel, Name names)
      : replay_(replay), channel_(channel), passages_(names) {}

  void apply(const Record& record);
  /// For a message that a receiver had taken, and not yet recorded, when it was killed.
  void arrive(WorkerId receiver, Name name);
  /// For a message whose receiver was killed owing it. True if it is to be delivered again.
  bool orphan(Name name);
  /// For a killed worker that sends on what it receives. `still_owed` has the names that had not gone.
  void kill_forwarder(WorkerId sender, const std::vector<Name>& still_owed);
  void finish();

 private:
  struct Passage {
    WorkerId sender = 0;
    Moment announced = 0;  // it grows in the order of sending
    bool is_due = false;   // it must arrive
    WorkerId receiver = 0;
    WorkerId dead_receiver = 0;  // the last, if it is to be delivered again
    std::uint32_t redeliveries = 0;
  };
  /// The latest message that a receiver has from a sender.
  struct Latest {
    Name name = 0;
    Moment announced = 0;
    Moment call_began = 0;
  };

  void announce(WorkerId sender, Name name);
  void check_receipt(const Record& record);

  Replay& replay_;
  Channel channel_;
  std::vector<Passage> passages_;                     // by name
  std::map<WorkerId, std::vector<Name>> open_sends_;  // of calls that have not returned
  std::map<std::pair<WorkerId, WorkerId>, Latest> latest_;
};

}  // namespace torture
