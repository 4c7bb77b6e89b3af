// The roles that receive. cast.hpp has a picture of how they are connected.
#include <thread>

#include "worker.hpp"

namespace torture {
namespace {

/// Sends on what it receives, at times as a part of a new message, and broadcasts shares of some.
class Relay final : public Worker {
 public:
  explicit Relay(const Assignment& assignment) : Worker(assignment) {
    open_receiver(Channel::raw, "raw", options_for(Channel::raw));
    out_ = session_.sender("relayed", options_for(Channel::relayed));
    watched_ = session_.sender("watched", options_for(Channel::watched));
  }

 private:
  bool step() override {
    if (receive(some_batch_size()) != Status::ok) return true;
    if (batch_.front().redeliveries() != 0 && chance(4)) court_death();
    for (std::size_t i = 0; i < batch_.size(); ++i) {
      // A redelivered message may have been broadcast already, and a name must have one sender there.
      if (batch_[i].redeliveries() == 0 && chance(3))
        broadcast(watched_, Channel::watched, batch_[i], names_[i]);
      reshape(batch_[i], names_[i]);
    }
    for (const Name name : names_) {
      note(Event::parting, Channel::raw, name);
      note(Event::sending, Channel::relayed, name);
    }
    if (plants(Plant::duplicate)) batch_.push_back(batch_.back().share());
    if (plants(Plant::drop)) batch_.pop_back();
    if (batch_.size() == 1 && chance(2)) {
      out_.send(std::move(batch_.front()));
    } else {
      out_.send_batch(batch_);
    }
    note(Event::sent, Channel::relayed);
    for (const Name name : names_) note(Event::parted, Channel::raw, name);
    return true;
  }

  /// By chance alone, hardly any message would see its second receiver die too, and so be lost.
  void court_death() {
    ledger_.doomed = assignment_.id;
    std::this_thread::sleep_for(std::chrono::microseconds(below(20000)));  // the kill may land in this
  }

  /// In every shape the message is owed to its channel until the send, so the ledger hears nothing of this.
  void reshape(Message& message, Name name) {
    const bool keeps_share = chance(32);
    if (keeps_share) hold(message.share());  // which owes nothing once the message itself is sent on
    if (message.part_count() == 1 && chance(8)) add_part(message, name);
    if (keeps_share) return;
    if (chance(8)) message = message.share();
    if (chance(8)) {
      std::vector<Message> parts = message.split();
      message = Message::join(parts);
    }
  }

  void add_part(Message& message, Name name) {
    Result<Message> buffer = chance(2) ? out_.try_allocate(64, 1ms) : Status::timeout;
    Message trailer = buffer ? named(std::move(*buffer), name) : message.share();
    std::array parts{std::move(message), std::move(trailer)};
    message = Message::join(parts);
  }

  Sender out_;
  Sender watched_;
};

/// Ends the way of each message: it releases it at once, later or in parts, acknowledges it, or spills it to
/// the monitors.
class FrameConsumer final : public Worker {
 public:
  explicit FrameConsumer(const Assignment& assignment) : Worker(assignment) {
    open_receiver(Channel::relayed, "relayed", options_for(Channel::relayed));
    spilled_ = session_.sender("spilled", options_for(Channel::sampled));
  }

 private:
  bool step() override {
    if (receive(some_batch_size()) != Status::ok) return true;
    for (std::size_t i = 0; i < batch_.size(); ++i) {
      die_if_planted(batch_[i], names_[i]);
      consume(batch_[i], names_[i]);
      ++ledger_.receipts;
    }
    return true;
  }

  void consume(Message& message, Name name) {
    if (chance(32)) return hold(std::move(message), Channel::relayed);
    if (chance(16)) return hold(std::move(message.split().back()), Channel::relayed);
    if (chance(32)) return hold(std::exchange(message, {}).share(), Channel::relayed);
    if (const bool spills = chance(4); spills || chance(16)) {
      Message share = !spills && chance(2) ? message.share() : Message();
      note(Event::parting, Channel::relayed, name);
      spills ? spilled_.send(std::move(message)) : (share ? share : message).acknowledge();
      note(Event::parted, Channel::relayed, name);
      if (!spills) hold(std::move(message));
      return;
    }
    chance(2) ? release(message, Channel::relayed, name) : release_later(name);
  }

  void die_if_planted(Message& message, Name name) {
    if (plants(Plant::uncounted_loss)) {
      message.reset();
      await_death();
    }
    if (plants(Plant::count_too_high)) {
      note(Event::parting, Channel::relayed, name);
      note(Event::parted, Channel::relayed, name);
      await_death();
    }
    if (plants(Plant::death_with_share)) {
      message = message.share();
      await_death();
    }
    if (message.part_count() > 1 && plants(Plant::death_with_parts)) {
      for (Message& part : message.split()) hold(std::move(part));
      await_death();
    }
  }

  Sender spilled_;
};

/// Receives the relays' broadcast, and sends some of it as requests. The first watcher is always lossless.
class Watcher final : public Worker {
 public:
  explicit Watcher(const Assignment& assignment)
      : Worker(assignment), is_lossy_(!assignment.is_first && !chance(3)) {
    ChannelOptions options = options_for(Channel::watched);
    options.lossy = is_lossy_;
    open_receiver(Channel::watched, "watched", options);
    calls_ = session_.sender("calls", options_for(Channel::calls));
  }

 private:
  bool step() override {
    if (receive(some_batch_size()) != Status::ok) return true;
    if (is_lossy_) note(Event::missed, Channel::watched, 0, in_.missed());
    for (std::size_t i = 0; i < batch_.size(); ++i) {
      if (chance(32)) {
        hold(std::move(std::exchange(batch_[i], {}).share().split().back()), Channel::watched);
        continue;
      }
      // Both watchers see each name, and only one of them may ask with it.
      const bool may_ask = (names_[i] % 2 == 0) == assignment_.is_first;
      may_ask&& chance(2) ? ask(batch_[i], names_[i]) : release(batch_[i], Channel::watched, names_[i]);
    }
    return true;
  }

  void ask(Message& request, Name name) {
    // A request that vanished would look like a time-out, so some wait for as long as it takes.
    const std::array<Timeout, 3> timeouts{50us, 2ms, Timeout::never()};
    note(Event::parting, Channel::watched, name);
    note(Event::receiving, Channel::calls, 0, 1);
    note(Event::asking, Channel::calls, name);
    Result<Message> reply = calls_.try_request(request, timeouts.at(below(timeouts.size())));
    request.reset();  // it is still here if it was never queued
    note(Event::parted, Channel::watched, name);
    if (reply && checked_name(*reply) != name) throw std::runtime_error("a reply went to the wrong request");
    if (reply) note(Event::received, Channel::calls, name, reply->redeliveries());
    note(Event::returned, Channel::calls);
    note(Event::asked, Channel::calls, name, static_cast<std::size_t>(reply.status()));
    if (reply) chance(8) ? hold(std::move(*reply), Channel::calls) : release(*reply, Channel::calls, name);
  }

  bool is_lossy_;
  Sender calls_;
};

/// Answers each request with the request itself, or with a new message of the same name.
class Server final : public Worker {
 public:
  explicit Server(const Assignment& assignment) : Worker(assignment) {
    open_receiver(Channel::calls, "calls", options_for(Channel::calls));
  }

 private:
  bool step() override {
    if (receive(1) != Status::ok) return true;
    const Name name = names_.front();
    Message& request = batch_.front();
    if (Result<Message> buffer = chance(4) ? session_.try_allocate(64, 1ms) : Status::timeout) {
      // A requester that has timed out would not see a wrong reply, so that plant is armed again.
      const bool is_wrong = name != 0 && plants(Plant::wrong_reply);
      if (!reply(named(std::move(*buffer), is_wrong ? name - 1 : name), name) && is_wrong)
        rearm(Plant::wrong_reply);
      release(request, Channel::calls, name);
    } else {
      note(Event::parting, Channel::calls, name);
      reply(std::move(request), name);
      note(Event::parted, Channel::calls, name);
    }
    return true;
  }

  bool reply(Message message, Name name) {
    note(Event::replying, Channel::calls, name);
    const bool is_delivered = in_.reply(std::move(message));
    note(Event::replied, Channel::calls, name, is_delivered ? 1 : 0);
    return is_delivered;
  }
};

/// A slow and lossy receiver of one producer's broadcast. It leaves when that producer has ended.
class Monitor final : public Worker {
 public:
  explicit Monitor(const Assignment& assignment) : Worker(assignment) {
    if (!eventually([&] { return (producer_ = ledger_.last_producer) != 0; }))
      throw std::runtime_error("no producer has come");
    ChannelOptions options = options_for(Channel::sampled);
    options.lossy = true;
    options.backlog = 1 + below(4);
    open_receiver(Channel::sampled, "sampled " + std::to_string(producer_), options);
  }

 private:
  bool step() override {
    look_at_spilled();
    const Status status = receive(1, 20ms);
    // If the producer had ended before this subscribed, no end of the stream comes.
    if (status != Status::ok) return status == Status::timeout && ledger_.last_producer == producer_;
    const bool exaggerates = std::exchange(has_received_, true) && plants(Plant::missed);
    note(Event::missed, Channel::sampled, 0, in_.missed() + (exaggerates ? 1 : 0));
    if (chance(8)) std::this_thread::sleep_for(std::chrono::microseconds(below(2000)));  // to fall behind
    if (chance(32)) hold(std::move(batch_.front().split().back()));
    return true;
  }

  /// It comes and goes, so that it sometimes leaves while a consumer that was sending to it is cleaned up.
  void look_at_spilled() {
    if (!spilled_ || chance(64)) {
      ChannelOptions options = options_for(Channel::sampled);
      options.lossy = true;
      options.backlog = 2;
      spilled_ = session_.receiver("spilled", options);
    }
    for (Result<Message> message = Status::timeout; (message = spilled_->try_receive(0s));)
      static_cast<void>(checked_name(*message));
  }

  std::optional<Receiver> spilled_;
  WorkerId producer_ = 0;
  bool has_received_ = false;
};

}  // namespace

std::unique_ptr<Worker> make_worker(const Assignment& assignment) {
  switch (assignment.role) {
    case Role::producer:
      break;
    case Role::relay:
      return std::make_unique<Relay>(assignment);
    case Role::consumer:
      return std::make_unique<FrameConsumer>(assignment);
    case Role::watcher:
      return std::make_unique<Watcher>(assignment);
    case Role::server:
      return std::make_unique<Server>(assignment);
    case Role::monitor:
      return std::make_unique<Monitor>(assignment);
  }
  return make_producer(assignment);
}

}  // namespace torture
