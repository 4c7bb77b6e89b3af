// What all the tortured processes have in common. A worker uses the public API alone, and records what it
// does in the ledger. It checks every byte that it sees, and again after holding it.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <random>
#include <vector>

#include "ledger.hpp"
#include "support/daemon.hpp"

namespace torture {

using namespace testing;

struct Assignment {
  Ledger& ledger;
  Link link;
  WorkerId id;
  Role role;
  bool is_first;      // of the two workers that have this role
  bool is_unplanted;  // only then does it leave now and then, or balance
  std::uint32_t seed;
};

class Worker {
 public:
  explicit Worker(const Assignment& assignment);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  virtual ~Worker() = default;

  /// Returns when the worker has chosen to leave.
  void work();

 protected:
  /// Handles one batch. False if there is no more to do.
  virtual bool step() = 0;

  std::size_t below(std::size_t limit) { return random_() % limit; }
  bool chance(std::size_t one_in) { return below(one_in) == 0; }
  void note(Event event, Channel channel = {}, Name name = 0, std::size_t value = 0);

  ChannelOptions options_for(Channel channel);
  void open_receiver(Channel channel, const std::string& name, const ChannelOptions& options);

  /// Fills a buffer of the segment with that name's pattern.
  Message named(Message message, Name name);
  /// Tells the ledger whose buffer this is.
  void register_buffer(const Message& message, Name name);
  /// Checks every byte of every part.
  [[nodiscard]] Name checked_name(const Message& message) const;

  /// Receives up to `most` messages into `batch_`, with their names in `names_`. Both are empty unless it
  /// returns Status::ok.
  Status receive(std::size_t most, Timeout timeout = Timeout::never());
  std::size_t some_batch_size() { return chance(4) ? 1 + below(6) : 1; }

  /// Releases a message that was received from that channel.
  void release(Message& message, Channel channel, Name name);
  /// Leaves a message in `batch_`, for the next receive to release.
  void release_later(Name name);
  /// Keeps a message for a while. `source` is its channel, if the debt for a received message ends with it.
  void hold(Message message, std::optional<Channel> source = {});
  /// Releases the oldest of the held messages, until `kept` are left.
  void let_go(std::size_t kept);
  /// Broadcasts a share of the message.
  void broadcast(Sender& out, Channel channel, const Message& message, Name name);

  /// True once in the whole run, for the one worker that is to commit that fault now.
  bool plants(Plant plant);
  /// Gives a plant back that has had no effect, for another try.
  void rearm(Plant plant);
  /// Asks the torturer to kill this worker where it stands.
  [[noreturn]] void await_death();

  const Assignment assignment_;
  Ledger& ledger_;

  Session session_;
  Receiver in_;
  std::vector<Message> batch_;
  std::vector<Name> names_;

 private:
  struct Held {
    Message message;
    Name name = 0;
    std::optional<Channel> source;
  };

  Status take(std::size_t most, Timeout timeout);
  void note_late_releases();

  std::mt19937 random_;
  Channel source_{};  // of `in_`
  std::vector<Name> released_later_;
  std::deque<Held> held_;
  bool has_planted_ = false;
};

std::unique_ptr<Worker> make_producer(const Assignment& assignment);
/// For any role.
std::unique_ptr<Worker> make_worker(const Assignment& assignment);

}  // namespace torture
