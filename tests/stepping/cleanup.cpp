#include "cleanup.hpp"

#include <iostream>
#include <set>

#include "audit.hpp"
#include "held_daemon.hpp"
#include "tracing.hpp"

namespace stepping {
namespace {

using namespace testing;

constexpr std::size_t slots_per_turn = 16384;  // that the daemon examines
constexpr std::size_t scanning_turns = 4;

void keep_next(Hands& hands) { hands.kept.push_back(hands.in->receive().value()); }

/// Whether some link has a handle in an entry that was never stamped.
bool has_unstamped_handle(proto::Control control) {
  constexpr std::size_t entries_in_use = 4;
  for (proto::LinkId id = 0; id < control.header().link_limit; ++id) {
    if (control.link_ends(id).receiver == 0) continue;
    for (const proto::Entry& entry : std::span(control.entries(control.link(id).journal), entries_in_use)) {
      if (entry.handle != 0 && entry.stamp == 0) return true;
    }
  }
  return false;
}

class Cleanup {
 public:
  Cleanup(pid_t daemon, Way results) : daemon_(daemon), results_(results) {
    for (Puppet* puppet : living()) puppet->run([](Hands& hands) { hands.session = Session::open("s"); });
    stage_.run([](Hands& hands) { hands.session = Session::open("s"); });
    // The daemon examines slots in the order in which they were leased. So it finds the events in its first
    // turn, and the rest in its last.
    send_events();
    send_jobs();
    send_news();
    send_results();
  }

  /// False if the stage was gone by that gap, which is then the last.
  bool kill_stage_and_interfere(unsigned gap, Event event) {
    const ControlWatch watch(daemon_);
    stage_.begin(acts::send);
    while (!has_unstamped_handle(watch.control())) {
      if (stage_.step() == Step::finished)
        throw std::runtime_error("the stage never left a handle unstamped");
    }
    wait_until_quiet({daemon_});
    const HeldDaemon held(daemon_);
    stage_.kill();
    for (unsigned passed = 0; passed < gap && !is_stage_gone(); ++passed) held.advance();
    const bool was_in_time = !is_stage_gone();

    event(peers_);
    wait_until_quiet({peers_.newcomer.pid()});  // so that its request, if it makes one, is there
    for (reuse_freed_events(); !is_stage_gone(); reuse_freed_events()) held.advance();
    return was_in_time;
  }

  std::string audit() {
    if (peers_.newcomer.is_running()) peers_.newcomer.finish();
    const SessionInfo info = inspect();  // the daemon answers when it has cleaned up
    if (info.client_count != living().size() + 1)
      throw std::runtime_error("a dead process is still a client");
    reuse_freed_events();
    if (has_two_owners_) return "two owners";

    std::string outcome;
    std::string delivered;
    for (const std::uint64_t number : receive_the_rest())
      delivered += (delivered.empty() ? "" : " ") + std::to_string(number);
    note(outcome, "delivered", delivered);
    note(outcome, "lost", info.lost_messages);
    std::uint64_t redelivered = 0;
    for (const ChannelInfo& channel : info.channels) redelivered += channel.redelivered_messages;
    note(outcome, "redelivered", redelivered);
    check_and_release_all();
    return outcome;
  }

 private:
  void send_events() {
    events_ = session_.sender("events", {.link = Link::ring});
    std::vector<Message> spare(16);  // so that it can allocate while the daemon is held
    events_.allocate_batch(message_size, spare);
    spare.clear();
    for (const std::uint64_t number : {11U, 12U, 13U}) {
      Message event = numbered(events_.allocate(message_size), number);
      event_buffers_.insert(event.bytes().data());
      events_.send(std::move(event));
    }
  }

  void send_jobs() {
    peers_.producer.run([](Hands& hands) {
      hands.out = hands.session.sender("jobs", {.link = Link::ring, .redeliver = 1});
      std::vector<Message> crowd((scanning_turns - 1) * slots_per_turn);
      hands.out.allocate_batch(1, crowd);
      send_numbers(hands.out, 1, 4, message_size);
    });
    // All four are on one link, which passes from the worker to the stage.
    peers_.worker.run([](Hands& hands) {
      hands.in = hands.session.receiver("jobs");
      keep_next(hands);
      hands.in.reset();
    });
    stage_.run([](Hands& hands) {
      hands.in = hands.session.receiver("jobs");
      keep_next(hands);
      keep_next(hands);
      hands.others.push_back(std::move(*hands.in));
    });
    peers_.worker.run([](Hands& hands) { hands.in = hands.session.receiver("jobs"); });
  }

  void send_news() {
    news_ = session_.sender("news", {.pattern = Pattern::broadcast, .link = Link::ring});
    for (Puppet* puppet : {&stage_, &peers_.subscriber})
      puppet->run([](Hands& hands) { hands.in = hands.session.receiver("news"); });
    send_numbers(news_, 21, 2, message_size);
    for (Puppet* puppet : {&stage_, &peers_.subscriber}) puppet->run(keep_next);
    stage_.run([](Hands& hands) { hands.others.push_back(std::move(*hands.in)); });
  }

  void send_results() {
    peers_.consumer.run([way = results_](Hands& hands) {
      const Pattern pattern = way == Way::queue ? Pattern::queue : Pattern::broadcast;
      ChannelOptions options{.pattern = pattern, .link = Link::ring};
      if (way == Way::lossy) options.lossy = true;
      hands.in = hands.session.receiver("results", options);
    });
    stage_.run([](Hands& hands) {
      hands.out = hands.session.sender("results");
      send_numbers(hands.out, 31, 2, message_size);
      hands.in = hands.session.receiver("events");
      keep_next(hands);
      acts::receive(hands);
    });
    peers_.consumer.run(keep_next);
  }

  std::vector<Puppet*> living() {
    std::vector all{&peers_.producer, &peers_.worker, &peers_.subscriber, &peers_.consumer, &peers_.newcomer};
    std::erase_if(all, [](const Puppet* puppet) { return !puppet->is_alive(); });
    return all;
  }

  /// The daemon closes a dead client's endpoints in the last turn of its cleanup.
  [[nodiscard]] bool is_stage_gone() const { return events_.lost_receivers() != 0; }

  /// Goes round the slots of the events' source, and keeps each event's buffer as soon as it is free. If the
  /// daemon frees one a second time, a later round is given it again.
  void reuse_freed_events() {
    for (int round = 0; round < 128; ++round) {
      Message message = events_.allocate(message_size);
      const std::byte* buffer = message.bytes().data();
      if (!event_buffers_.contains(buffer)) continue;
      has_two_owners_ = has_two_owners_ || !reused_buffers_.insert(buffer).second;
      kept_.push_back(numbered(std::move(message), 0));
    }
  }

  /// The peers take what is queued for them, and then the test takes what waits on a queue for a successor.
  Numbers receive_the_rest() {
    Numbers all;
    for (Puppet* puppet : living()) {
      while (const std::uint64_t number = puppet->run(keep_next_if_any)) all.push_back(number);
    }
    for (const std::string channel : {"jobs", "events", "results"}) {
      Receiver successor = session_.receiver(channel);
      for (Message& message : take_all(successor)) {
        all.push_back(number_of(message));
        kept_.push_back(std::move(message));
      }
    }
    std::ranges::sort(all);
    return all;
  }

  static void keep_next_if_any(Hands& hands) {
    hands.answer = 0;
    if (!hands.in) return;
    for (Status status = Status::ok; status != Status::timeout && hands.answer == 0;) {
      Result<Message> message = hands.in->try_receive(0s);
      status = message.status();
      if (!message) continue;
      hands.answer = number_of(*message);
      hands.kept.push_back(std::move(*message));
    }
  }

  void check_and_release_all() {
    std::uint64_t held = kept_.size();
    for (Puppet* puppet : living())
      held += puppet->run([](Hands& hands) { hands.answer = hands.kept.size(); });
    require_in_use(held, held);
    for (Sender* sender : {&events_, &news_}) overwrite_free_buffers(*sender);
    overwrite_free_buffers(session_);
    for (const Message& message : std::exchange(kept_, {})) number_of(message);
    for (Puppet* puppet : living()) {
      puppet->run([](Hands& hands) {
        for (const Message& message : std::exchange(hands.kept, {})) number_of(message);
      });
    }
    require_accounts_at_zero();
  }

  pid_t daemon_;
  Way results_;
  Puppet stage_;
  Peers peers_;
  Session session_ = Session::open("s", {.size = 16 * mib});
  Sender events_;
  Sender news_;
  std::set<const std::byte*> event_buffers_;
  std::set<const std::byte*> reused_buffers_;
  std::vector<Message> kept_;
  bool has_two_owners_ = false;
};

}  // namespace

Outcomes sweep_cleanup(Way results, Event event) {
  const Daemon daemon;
  Outcomes outcomes;
  unsigned gap = 0;
  for (bool has_more = true; has_more; ++gap) {
    try {
      Cleanup cleanup(daemon.pid(), results);
      has_more = cleanup.kill_stage_and_interfere(gap, event);
      const std::string outcome = cleanup.audit();
      if (outcomes.empty() || outcomes.back() != outcome) outcomes.push_back(outcome);
    } catch (const std::exception& error) {
      throw std::runtime_error("with the event at gap " + std::to_string(gap) + ": " + error.what());
    }
  }
  if (gap <= scanning_turns) throw std::runtime_error("the cleanup took too few turns to test anything");
  std::cout << gap << " gaps\n";
  return outcomes;
}

}  // namespace stepping
