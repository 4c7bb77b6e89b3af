#include "scene.hpp"

#include <unistd.h>

#include <set>

#include "audit.hpp"
#include "tracing.hpp"

namespace stepping {
namespace {

using namespace testing;

ChannelOptions sender_options(Way way, Link link) {
  ChannelOptions options{.link = link, .capacity = 16};
  if (way == Way::redeliver) options.redeliver = 1;
  if (way == Way::broadcast || way == Way::lossy) options.pattern = Pattern::broadcast;
  if (way == Way::request) options.pattern = Pattern::request;
  return options;
}

ChannelOptions receiver_options(Way way, Link link, Framing framing) {
  ChannelOptions options = sender_options(way, link);
  options.framing = framing;
  if (way == Way::lossy) {
    options.lossy = true;
    options.backlog = 1;
  }
  return options;
}

void count_framed(Hands& hands) { hands.answer = hands.session.counter(Counter::zeromq_handles); }

}  // namespace

Scene::Scene(const Daemon& daemon, const Scenario& scenario)
    : caller(scenario.in == Way::request ? std::optional<Puppet>(std::in_place) : std::nullopt),
      session(Session::open("s", {.size = mib})),
      watch(daemon.pid()),
      daemon_(daemon),
      scenario_(scenario) {
  open_channels();
  // A ZeroMQ sender connects with its first message after the receiver listens, and uses the socket from its
  // first message after the receiver has accepted. Every kill follows the same number of messages, so that
  // the victim finds the same values in shared memory each time.
  wait_for_wires(proto::Wiring::listening);
  rehearse();
  wait_for_wires(proto::Wiring::accepted);
  rehearse();
  framed_in_rehearsals_ = victim.run(count_framed);
  prepare();
}

void Scene::open_channels() {
  const Link link = scenario_.link;
  const Framing framing = scenario_.framing;
  const Way in = scenario_.in;
  const Way out = scenario_.out;
  victim.run([=](Hands& hands) {
    hands.session = Session::open("s");
    if (in != Way::none) hands.in = hands.session.receiver("in", receiver_options(in, link, framing));
    if (out != Way::none) hands.out = hands.session.sender("out", sender_options(out, link));
  });
  if (caller) {
    caller->run([](Hands& hands) {
      hands.session = Session::open("s");
      hands.out = hands.session.sender("in", {.wait = Wait::block});
    });
  } else if (in != Way::none) {
    source = session.sender("in");
  }
  if (in == Way::broadcast || scenario_.has_rival) subscriber = session.receiver("in");
  while (out != Way::none && sinks.size() < scenario_.sinks)
    sinks.push_back(session.receiver("out", receiver_options(out, link, framing)));
}

void Scene::wait_for_wires(proto::Wiring wiring) {
  if (scenario_.link != Link::zeromq) return;
  const proto::Control control = watch.control();
  const bool reached = eventually([&] {
    poll_receivers();
    for (proto::LinkId id = 0; id < control.header().link_limit; ++id) {
      const bool is_in_use = control.link_ends(id).receiver != 0;
      if (is_in_use && proto::Wire::unpack(control.link(id).wire).wiring < wiring) return false;
    }
    return true;
  });
  if (!reached) throw std::runtime_error("a ZeroMQ link does not connect");
}

void Scene::prepare() {
  served_ = 0;
  scenario_.prepare(*this);
  std::vector<pid_t> processes{daemon_.pid()};
  if (scenario_.link == Link::zeromq) processes.insert(processes.end(), {::getpid(), victim.pid()});
  if (scenario_.link == Link::zeromq && caller) processes.push_back(caller->pid());
  wait_until_quiet(processes);
}

void Scene::rehearse() {
  prepare();
  victim.start(scenario_.act);
  if (scenario_.sink_replies && !eventually([&] { return serve(); }))
    throw std::runtime_error("no request comes");
  victim.finish();
  victim.run([](Hands& hands) {
    hands.held = {};
    hands.kept.clear();
  });
  kept.clear();
  poll_receivers();
  if (caller) {
    caller->resume();
    caller->finish();
  }
}

/// Each receiver releases what is queued for it, and attends to its sockets.
void Scene::poll_receivers() {
  if (scenario_.in != Way::none) victim.run([](Hands& hands) { take_all(*hands.in); });
  if (scenario_.in == Way::broadcast) take_all(subscriber);
  for (Receiver& sink : sinks) take_all(sink);
}

Message Scene::make(std::uint64_t number) { return numbered(source.allocate(message_size), number); }

Message Scene::make_block(std::uint64_t number) {
  if (!region_) {
    region_ = session.create_region(16 * message_size, [this](std::span<const ReleasedBlock> blocks) {
      for (const ReleasedBlock& block : blocks) blocks_returned_.push_back(block.hint);
    });
  }
  const std::uint64_t hint = blocks_made_++;
  return numbered(region_->message(hint * message_size, message_size, hint), number);
}

void Scene::feed(std::uint64_t count) { send_numbers(source, 1, count, message_size); }

void Scene::give(std::uint64_t number, std::size_t place) {
  victim.run(
      [=](Hands& hands) { hands.held.at(place) = numbered(hands.session.allocate(message_size), number); });
}

void Scene::call() {
  caller->start([](Hands& hands) {
    const Result<Message> reply = hands.out.request(numbered(hands.out.allocate(message_size), 1));
    hands.answer = reply.status() == Status::peer_lost ? 0 : number_of(reply.value());
  });
  // It stays stopped in its sleep. So the victim has to wake it, and it cannot act before the audit.
  if (!comes_to_wait(WaitReason::reply)) throw std::runtime_error("the caller does not wait");
  wait_until_quiet({caller->pid()});
  caller->pause();
}

bool Scene::serve() {
  if (!scenario_.sink_replies || served_ != 0) return false;
  const Result<Message> request = sinks[0].try_receive(0s);
  if (!request) return false;
  served_ = number_of(*request);
  return sinks[0].reply(numbered(session.allocate(message_size), 2));
}

void Scene::require_socket_was_used() {
  if (scenario_.framing != Framing::every_handle || scenario_.in == Way::none) return;
  victim.resume();
  victim.finish();
  if (victim.run(count_framed) == framed_in_rehearsals_) throw std::runtime_error("no handle came by ZeroMQ");
}

std::string Scene::audit() {
  const SessionInfo info = inspect();  // the daemon answers when it has cleaned up
  if (info.client_count != (caller ? 2U : 1U)) throw std::runtime_error("the victim is still a client");

  for (std::size_t index = 0; index < sinks.size(); ++index)
    collect(index == 0 ? "arrived" : "also", take_all(sinks[index]));
  if (scenario_.in == Way::broadcast) collect("heard", take_all(subscriber));
  std::vector<Message> again;
  if (scenario_.in == Way::queue || scenario_.in == Way::redeliver) {
    Receiver successor = session.receiver("in");
    std::vector<Message> fresh;
    for (Message& message : take_all(successor))
      (message.redeliveries() == 0 ? fresh : again).push_back(std::move(message));
    collect("requeued", std::move(fresh));
  }
  std::uint64_t redelivered = 0;
  for (const ChannelInfo& channel : info.channels) redelivered += channel.redelivered_messages;
  for (const ChannelInfo& channel : info.channels) {
    if (channel.addressed_messages !=
        channel.received_messages + channel.queued_messages + channel.discarded_messages)
      throw std::runtime_error("the channel " + channel.name + " does not balance");
  }
  if (redelivered != again.size()) throw std::runtime_error("the count of redelivered messages is wrong");
  collect("redelivered", std::move(again));
  if (caller) end_call();
  note(outcome_, "served", served_);
  note(outcome_, "lost", info.lost_messages);
  if (scenario_.counts_unsent) note(outcome_, "unsent", count_unsent());

  check_buffers();
  kept.clear();
  check_blocks();
  require_accounts_at_zero();
  return outcome_.empty() ? "nothing" : outcome_;
}

void Scene::collect(const std::string& label, std::vector<Message> messages) {
  std::string list;
  for (Message& message : messages) {
    list += (list.empty() ? "" : " ") + numbers_in(message);
    kept.push_back(std::move(message));
  }
  note(outcome_, label, list);
}

/// A successor answers the request with the number 3, if it is still there.
void Scene::end_call() {
  Receiver successor = session.receiver("in");
  if (const Result<Message> request = successor.try_receive(0s)) {
    note(outcome_, "requeued", numbers_in(*request));
    successor.reply(numbered(session.allocate(message_size), 3));
  }
  caller->resume();
  const std::uint64_t reply = caller->finish();
  reply == 0 ? note(outcome_, "no", "reply") : note(outcome_, "reply", reply);
}

void Scene::check_buffers() {
  std::set<const std::byte*> buffers;
  for (const Message& message : kept) {
    for (const auto part : message.parts()) buffers.insert(part.data());
  }
  require_in_use(kept.size(), buffers.size());
  overwrite_free_buffers(session);
  if (scenario_.in != Way::none && !caller) overwrite_free_buffers(source);
  for (const Message& message : kept) number_of(message);
}

void Scene::check_blocks() {
  if (!region_) return;
  while (blocks_returned_.size() < blocks_made_ && region_->poll(patience) != 0) {
  }
  region_->poll();
  std::ranges::sort(blocks_returned_);
  if (blocks_returned_ != numbers(0, blocks_made_))
    throw std::runtime_error("a block was not reported just once");
}

std::uint64_t Scene::count_unsent() const {
  const std::string line = daemon_.log_line("(pid " + std::to_string(victim_pid_) + ",");
  const std::string key = "messages: ";
  return std::stoull(line.substr(line.find(key) + key.size()));
}

}  // namespace stepping
