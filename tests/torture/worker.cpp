#include "worker.hpp"

#include <unistd.h>

#include <cstring>

#include "proto/words.hpp"

namespace torture {

Worker::Worker(const Assignment& assignment)
    : assignment_(assignment),
      ledger_(assignment.ledger),
      session_(Session::open(
          "s", {.client_name = title(assignment.role, assignment.id), .connect_timeout = patience})),
      random_(assignment.seed) {}

void Worker::work() {
  ++ledger_.ready;
  while (step() && !(assignment_.is_unplanted && chance(1000))) {
    if (has_planted_) ledger_.is_planted = true;
  }
  batch_.clear();
  note_late_releases();
  let_go(0);
  note(Event::leaving);
}

void Worker::note(Event event, Channel channel, Name name, std::size_t value) {
  ledger_.write({event, channel, assignment_.id, name, static_cast<std::uint32_t>(value)});
}

ChannelOptions Worker::options_for(Channel channel) {
  ChannelOptions options{
      .link = assignment_.link, .capacity = link_capacity, .wait = chance(2) ? Wait::block : Wait::adaptive};
  if (redeliveries_allowed(channel) != 0) options.redeliver = redeliveries_allowed(channel);
  if (channel == Channel::watched || channel == Channel::sampled) options.pattern = Pattern::broadcast;
  if (channel == Channel::calls) options.pattern = Pattern::request;
  options.balance = assignment_.is_unplanted && !chance(3);
  if (!*options.balance && chance(2)) options.framing = Framing::every_handle;
  return options;
}

void Worker::open_receiver(Channel channel, const std::string& name, const ChannelOptions& options) {
  source_ = channel;
  note(Event::opening, channel, 0, options.lossy.value_or(false) ? 1 : 0);
  in_ = session_.receiver(name, options);
  note(Event::opened, channel, 0, options.balance.value_or(true) ? 1 : 0);
}

Message Worker::named(Message message, Name name) {
  register_buffer(message, name);
  return numbered(std::move(message), name);
}

void Worker::register_buffer(const Message& message, Name name) {
  std::uint64_t handle = 0;  // its place in a Message is part of the ABI
  std::memcpy(&handle, reinterpret_cast<const std::byte*>(&message) + 24, sizeof handle);
  ledger_.name_at(proto::Handle::unpack(handle).ticket) = name;
}

Name Worker::checked_name(const Message& message) const {
  const std::uint64_t number = number_in(message.bytes().first(std::min<std::size_t>(message.size(), 8)));
  if (number >= ledger_.next_name) throw std::runtime_error("the payload is damaged: nobody made that name");
  for (const auto part : message.parts()) {
    if (number_in(part) != number) throw std::runtime_error("a message has a part of another");
  }
  return static_cast<Name>(number);
}

Status Worker::receive(std::size_t most, Timeout timeout) {
  note(Event::receiving, source_, 0, most);
  // Held messages must not stay for ever when nothing more comes.
  const Status status = take(most, held_.empty() ? timeout : 1ms);
  note_late_releases();
  names_.clear();
  for (const Message& message : batch_) {
    names_.push_back(checked_name(message));
    const bool exaggerates = source_ == Channel::raw && plants(Plant::redeliveries);
    note(Event::received, source_, names_.back(), message.redeliveries() + (exaggerates ? 1 : 0));
  }
  note(Event::returned, source_);
  if (status != Status::ok) let_go(0);
  return status;
}

/// The SDK has separate paths for one message and for a batch.
Status Worker::take(std::size_t most, Timeout timeout) {
  if (most == 1 && chance(2)) {
    batch_.clear();
    Result<Message> message = in_.try_receive(timeout);
    if (message) batch_.push_back(std::move(*message));
    return message.status();
  }
  batch_.resize(most);
  const Result<std::size_t> count = in_.try_receive_batch(batch_, timeout);
  batch_.resize(count ? *count : 0);
  return count.status();
}

void Worker::release(Message& message, Channel channel, Name name) {
  note(Event::parting, channel, name);
  message.reset();
  note(Event::parted, channel, name);
}

void Worker::release_later(Name name) {
  note(Event::parting, source_, name);
  released_later_.push_back(name);
}

void Worker::note_late_releases() {
  for (const Name name : released_later_) note(Event::parted, source_, name);
  released_later_.clear();
}

void Worker::hold(Message message, std::optional<Channel> source) {
  const Name name = checked_name(message);
  held_.push_back({std::move(message), name, source});
  let_go(2);
}

void Worker::let_go(std::size_t kept) {
  for (; held_.size() > kept; held_.pop_front()) {
    Held& oldest = held_.front();
    if (checked_name(oldest.message) != oldest.name)
      throw std::runtime_error("a held message was overwritten");
    if (oldest.source) release(oldest.message, *oldest.source, oldest.name);
  }
}

void Worker::broadcast(Sender& out, Channel channel, const Message& message, Name name) {
  Message share = message.share();
  const bool skips = channel == Channel::watched && plants(Plant::broadcast_gap);
  note(Event::sending, channel, name);
  if (!skips) out.send(std::move(share));
  note(Event::sent, channel);
}

bool Worker::plants(Plant plant) {
  if (ledger_.plant != plant || !ledger_.plant.compare_exchange_strong(plant, Plant::none)) return false;
  has_planted_ = true;
  return true;
}

void Worker::rearm(Plant plant) {
  has_planted_ = false;
  ledger_.plant = plant;
}

void Worker::await_death() {
  ledger_.doomed = assignment_.id;
  ledger_.is_planted = true;
  for (;;) ::pause();
}

}  // namespace torture
