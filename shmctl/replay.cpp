#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <iostream>
#include <thread>

#include "mcap/reader.hpp"
#include "monitor/sample.hpp"
#include "progress.hpp"
#include "transfer.hpp"
#include "words.hpp"

namespace shmctl {
namespace {

using namespace shmbroker;
using namespace std::chrono_literals;
using os::Clock;

/// For a receiver that is started together with the replay. What a broadcast sends before that is gone.
constexpr auto time_to_subscribe = 2s;
constexpr std::size_t most_stand_ins = 16384;

std::optional<std::size_t> noted_number(const mcap::Channel& channel, const char* key) {
  const auto note = channel.notes.find(key);
  std::size_t number = 0;
  if (note != channel.notes.end())
    std::from_chars(note->second.data(), note->second.data() + note->second.size(), number);
  return number == 0 ? std::nullopt : std::optional(number);
}

ChannelOptions noted_options(const mcap::Channel& channel) {
  ChannelOptions options{.retain = noted_number(channel, mcap::retain_key)};
  if (channel.notes.contains(mcap::type_key)) options.type = channel.notes.at(mcap::type_key);
  for (const Pattern pattern : {Pattern::queue, Pattern::broadcast, Pattern::request}) {
    if (channel.notes.contains(mcap::pattern_key) && channel.notes.at(mcap::pattern_key) == name_of(pattern))
      options.pattern = pattern;
  }
  return options;
}

class Player {
 public:
  Player(const ReplayArguments& arguments, TransferSession& session)
      : arguments_(arguments), session_(session) {
    progress_.start();
  }

  void play(mcap::Reader& reader) {
    first_.reset();
    while (const std::optional<mcap::Item> item = reader.next()) {
      check_signals();
      const std::vector<std::string>& chosen = arguments_.channels;
      if (!chosen.empty() && std::ranges::count(chosen, item->channel->name) == 0) continue;
      Sender& out = sender_for(*item->channel);
      if (item->kind == mcap::Item::Kind::channel) continue;
      Message message =
          item->kind == mcap::Item::Kind::message ? load(out, reader, item->part_sizes) : Message();
      await_turn(item->time);
      message ? send(out, std::move(message)) : out.mark(item->mark);
    }
  }

  /// What is queued lasts as long as the session, so it waits only if that would end with it.
  void finish() {
    for (const std::string& name : arguments_.channels) {
      if (!senders_.contains(name))
        throw std::runtime_error("the recording has no channel " + quote(name) + "; correct the name");
    }
    const std::optional<std::string>& owner = arguments_.target.session_options.owner;
    const SessionInfo info =
        Node::connect().session(arguments_.target.session, owner.value_or(std::to_string(::geteuid())));
    for (auto& [name, out] : senders_) {
      if (!info.is_persistent && info.client_count == 1 && out.try_drain(0, 0s) == Status::timeout) {
        std::cerr << "shmctl: waiting for a receiver on " << quote(name) << '\n';
        out.drain();
      }
      close_whole(out);
    }
    progress_.finish();
  }

  [[nodiscard]] std::uint64_t sent() const { return sent_; }

 private:
  Sender& sender_for(const mcap::Channel& channel) {
    if (const auto known = senders_.find(channel.name); known != senders_.end()) return known->second;
    const Clock::time_point before = Clock::now();
    const ChannelOptions options = noted_options(channel);
    Sender out;
    try {
      out = session_->sender(channel.name, options);
    } catch (const Error& error) {
      if (error.errc() != Errc::conflict) throw;
      out = session_->sender(channel.name, {.type = options.type});
      std::cerr << "shmctl: warning: " << quote(channel.name)
                << " keeps its pattern and `retain`, which differ from the recorded ones\n";
    }
    // Receivers may expect as many senders as there were.
    for (std::size_t left = std::min(noted_number(channel, mcap::senders_key).value_or(1), most_stand_ins);
         left > 1; --left)
      session_->sender(channel.name).close();
    await_receivers(out, channel.name, options.retain.has_value());
    start_ += Clock::now() - before;
    return senders_[channel.name] = std::move(out);
  }

  void await_receivers(Sender& out, const std::string& name, bool retains) const {
    if (arguments_.receivers) return out.wait_for_receivers(*arguments_.receivers);
    if (out.pattern() == Pattern::broadcast && !retains &&
        out.try_wait_for_receivers(1, time_to_subscribe) == Status::timeout)
      std::cerr << "shmctl: warning: the broadcast " << quote(name)
                << " has no receiver; --receivers 1 waits for one\n";
  }

  static Message load(Sender& out, mcap::Reader& reader, const std::vector<std::uint64_t>& sizes) {
    std::vector<Message> parts;
    for (const std::uint64_t size : sizes)
      reader.read_part(parts.emplace_back(allocate(out, size)).writable());
    return Message::join(parts);
  }

  static Message allocate(Sender& out, std::uint64_t size) {
    if (Result<Message> message = out.try_allocate(size, 5s)) return std::move(*message);
    check_signals();
    std::cerr << "shmctl: waiting for memory: " << out.explain_shortage() << '\n';
    return out.allocate(size);
  }

  void await_turn(std::uint64_t time) {
    if (!first_) start_ = Clock::now();
    first_ = first_.value_or(time);
    if (!arguments_.speed || time <= *first_) return;
    const Seconds due(static_cast<double>(time - *first_) / 1e9 / *arguments_.speed);
    for (Seconds left; (left = due - (Clock::now() - start_)) > 0s; check_signals())
      std::this_thread::sleep_for(std::min<Seconds>(left, 100ms));
  }

  void send(Sender& out, Message message) {
    progress_.add(message.total_size());
    if (out.pattern() == Pattern::request) {
      static_cast<void>(
          out.request(std::move(message)));  // replies are not recorded, so there is none to compare
    } else {
      if (out.receivers() == 0 && out.try_send(message, 0s) == Status::timeout &&
          !std::exchange(has_told_of_wait_, true))
        std::cerr
            << "shmctl: waiting for a receiver on a full queue; --channel leaves the other channels out\n";
      if (message) out.send(std::move(message));
    }
    ++sent_;
  }

  const ReplayArguments& arguments_;
  TransferSession& session_;
  std::map<std::string, Sender> senders_;
  std::optional<std::uint64_t> first_;  // the recorded time of the first item of this pass
  Clock::time_point start_{};           // when that was sent, plus the waits for receivers since
  Progress progress_{"replayed", std::nullopt};
  std::uint64_t sent_ = 0;
  bool has_told_of_wait_ = false;
};

void tell_of_faults(const mcap::Reader& reader, const std::string& name, std::uint64_t sent) {
  for (const auto& [channel, count] : reader.missed()) {
    std::uint64_t missed = 0;
    std::from_chars(count.data(), count.data() + count.size(), missed);
    if (missed != 0)
      std::cerr << "shmctl: warning: the recorder missed " << counted(missed, "message") << " on "
                << quote(channel) << '\n';
  }
  if (reader.is_cut_off()) {
    std::cerr << "shmctl: warning: " << name
              << " is cut off, as by a kill or a full disk; it was replayed up to its last whole message, "
              << sent << " in all\n";
  }
}

}  // namespace

int replay(const ReplayArguments& arguments) {
  const std::string name = quote(arguments.target.file);
  const os::Fd file(::open(arguments.target.file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) fail_with_errno("read " + name);
  std::uint64_t sent = 0;
  try {
    std::optional<mcap::Reader> reader(file);
    TransferSession session(arguments.target, "replay");
    Player player(arguments, session);
    try {
      for (std::uint64_t pass = 0; pass < arguments.loops; ++pass) {
        player.play(pass == 0 ? *reader : reader.emplace(file));
        if (pass == 0) tell_of_faults(*reader, name, player.sent());
      }
    } catch (const mcap::Unreadable&) {
      sent = player.sent();
      throw;
    }
    player.finish();
    std::cerr << "shmctl: replayed " << counted(player.sent(), "message") << '\n';
  } catch (const mcap::Unreadable& error) {
    throw std::runtime_error(name + " " + error.what() +
                             (sent == 0 ? "" : " (" + counted(sent, "message") + " went out before that)"));
  }
  return 0;
}

}  // namespace shmctl
