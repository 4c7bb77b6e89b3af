#include "core/liveness.hpp"

namespace shmbroker::core {

using namespace std::chrono_literals;

Liveness::Liveness(Context& context) : context_(context) {
  for (const auto& [id, client] : context.store.clients) unconnected_.insert(id);
}

void Liveness::note_hang_up(ClientId client) {
  unconnected_.insert(client);
  suspects_[client] = {context_.node.now(), 50us};
}

void Liveness::forget(ClientId client) {
  unconnected_.erase(client);
  suspects_.erase(client);
  context_.dead.erase(client);
}

void Liveness::find_dead(std::size_t others) {
  for (const ClientId client : unconnected_) ask_about(client);
  const Table<ClientRecord>& clients = context_.store.clients;
  for (std::size_t left = std::min(others, clients.size()); left > 0; --left) {
    const ClientId client =
        (clients.from(next_) == clients.end() ? clients.begin() : clients.from(next_))->first;
    if (!unconnected_.contains(client)) ask_about(client);
    next_ = client + 1;
  }
}

void Liveness::check_suspects(TimePoint now) {
  for (auto next = suspects_.begin(); next != suspects_.end();) {
    auto& [client, suspicion] = *next;
    if (suspicion.due <= now) {
      ask_about(client);
      suspicion = {now + suspicion.interval, suspicion.interval * 3 / 2};
    }
    // From there on the periodic check is as quick.
    next =
        context_.dead.contains(client) || suspicion.interval > 1s ? suspects_.erase(next) : std::next(next);
  }
}

std::optional<TimePoint> Liveness::due() const {
  std::optional<TimePoint> due;
  for (const auto& [client, suspicion] : suspects_) due = sooner(due, suspicion.due);
  return due;
}

void Liveness::ask_about(ClientId client) {
  if (!context_.dead.contains(client) && !context_.host.is_alive(client)) context_.dead.insert(client);
}

}  // namespace shmbroker::core
