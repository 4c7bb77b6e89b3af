#include "replay.hpp"

namespace torture {

void Replay::advance(Moment moment, const Record& record) {
  now_ = moment;
  if (record.event == Event::born) {
    lives_.push_back({.role = static_cast<Role>(record.value), .is_first = record.name == 1});
    return;
  }
  Life& worker = lives_.at(record.worker);
  Receivers& peers = receivers_.at(index_of(worker.source));
  switch (record.event) {
    case Event::opening:
      worker.source = record.channel;
      worker.is_lossy = record.value == 1;
      worker.opening = moment;
      break;
    case Event::opened:
      worker.opened = moment;
      worker.balances = record.value == 1;
      if (peers.open++ == 0) peers.deserted_until = moment;
      break;
    case Event::receiving:
      worker.call_began = moment;
      break;
    case Event::leaving:
    case Event::killed:
      if (worker.departed != not_yet) break;  // it was killed while it left
      worker.departed = moment;
      if (worker.opened != not_yet) --peers.open;
      if (worker.opening != not_yet) ++peers.departing;
      break;
    case Event::gone:
      if (worker.opening == not_yet) break;
      --peers.departing;
      peers.last_gone = moment;
      break;
    default:
      break;
  }
}

bool Replay::had_handover(Channel channel, Moment moment) const {
  const Receivers& peers = receivers_.at(index_of(channel));
  return peers.departing != 0 || peers.last_gone > moment;
}

bool Replay::was_deserted(Channel channel, Moment moment) const {
  const Receivers& peers = receivers_.at(index_of(channel));
  return peers.open == 0 || peers.deserted_until > moment;
}

}  // namespace torture
